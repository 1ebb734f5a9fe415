"""Recordings cut into windows, gathered into batches, and run through the network."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples
from ..backends.threads import side_by_side
from . import level, spans
from .inference import Inference
from .recording import OVERLAP, Window
from .targets import Plan, Target


@dataclass(eq=False)
class Part:
    """One target's share of a window. The network sees only the spans that need it, joined up."""

    target: Target
    needed: list[Span]  # from the window's start
    clip: Samples
    voice: Samples = field(init=False)  # as long as the window
    speech: list[Span] = field(default_factory=list)  # in the recording's time
    change: level.Change = field(default_factory=level.Change)  # while someone else talks
    energies: tuple[float, float] = (0.0, 0.0)  # of the clip, and of the voice
    restored: float = 0.0  # seconds of the target alone that the network removed, and that were put back


@dataclass
class Stretch:
    """A window of a recording with its parts by name, or the error that ends the recording."""

    plan: Plan
    window: Window | None = None
    parts: dict[str, Part] = field(default_factory=dict)
    error: Exception | None = None


def cut(plans: Iterable[Plan]) -> Iterator[Stretch]:
    for plan in plans:
        if not plan.error:
            with plan.keeping_errors():
                yield from _stretches(plan)
        if plan.error:
            yield Stretch(plan, error=plan.error)


def _stretches(plan: Plan) -> Iterator[Stretch]:
    for window in plan.recording.windows():
        if plan.error:  # its reader has given up
            return
        seconds = len(window.samples) / SAMPLE_RATE
        whole = window.last and not window.start  # a clip of one window goes through whole, as in the authors' code
        silent = [] if whole else spans.silences(window.samples)
        parts = {}
        for name, target in plan.targets.items():
            needed = timeline.subtract(_within(target.processed, window), silent)
            clip = spans.gathered(window.samples, timeline.clip(needed, 0, seconds))
            has_sound = len(clip) and np.ptp(clip)
            parts[name] = Part(target, needed, spans.without_offset(clip)) if has_sound else Part(target, [], clip[:0])
        yield Stretch(plan, window, parts)


def pooled(stretches: Iterable[Stretch], inference: Inference) -> Iterator[list[Stretch]]:
    """As many at a time as fill the device's batches. One with little to compute still takes up memory."""
    room = inference.batch_samples * inference.backend.pooled_batches
    pool: list[Stretch] = []
    filled = 0
    for stretch in stretches:
        held = len(stretch.window.samples) // 4 if stretch.window else SAMPLE_RATE
        samples = max(held, sum(len(part.clip) for part in stretch.parts.values()))
        if pool and filled + samples > room:
            yield pool
            pool, filled = [], 0
        pool.append(stretch)
        filled += samples
    if pool:
        yield pool


def separated(pool: list[Stretch], inference: Inference, usual_gain: float, wants_speech: bool) -> list[Stretch]:
    """The pool, with each part's voice filled in."""
    parts = [part for stretch in pool for part in stretch.parts.values()]
    speakers = {
        part: part.target.person.encoded
        for part in parts
        if len(part.clip) and part.target.person and part.target.person.encoded
    }
    clips = [part.clip for part in speakers]
    outputs = dict(zip(speakers, inference.separate(clips, list(speakers.values())), strict=True))

    def finish(stretch: Stretch) -> Stretch:
        for part in stretch.parts.values():
            output = outputs.get(part)
            if output is not None and not np.isfinite(output).all():
                cause = "the model's output is not finite; check its weights, or use float32"
                return Stretch(stretch.plan, error=ValueError(f"{stretch.plan.recording.name}: {cause}"))
            assert stretch.window
            voice = part.clip if output is None else level.at_own_level(output, part.clip, usual_gain)
            part.voice = spans.scattered(voice, part.needed, len(stretch.window.samples))
            if output is not None:
                _review(part, stretch.window, wants_speech)
            part.energies = float(np.square(part.clip).sum()), float(np.square(part.voice).sum())
        return stretch

    return list(side_by_side(finish, pool))


def _review(part: Part, window: Window, wants_speech: bool) -> None:
    """Set the network's output beside the recording, and beside what is known of who talks."""
    target = part.target
    alone, others = (timeline.intersect(_within(known, window), part.needed) for known in (target.alone, target.others))
    finds_speech = wants_speech and target.turns is None
    if not (alone or others or finds_speech):
        return
    mixture = spans.without_offset(window.samples)
    comparison = level.Comparison(part.voice, mixture)
    part.change = comparison.change(others)
    lost = comparison.lost(alone)
    if lost:  # where a person talks alone, the recording is their voice
        part.voice += spans.scattered(spans.gathered(mixture - part.voice, lost), lost, len(mixture))
        part.restored = timeline.length(_absolute(lost, window))
    if finds_speech:
        part.speech = _absolute(timeline.intersect(_within(target.may_talk, window), comparison.kept() + lost), window)


def _within(ordered: Sequence[Span], window: Window) -> list[Span]:
    """Spans of the recording in a window's time."""
    start, end = window.start / SAMPLE_RATE, (window.start + len(window.samples)) / SAMPLE_RATE
    first = bisect_right(ordered, start, key=lambda span: span[1])
    last = bisect_left(ordered, end, key=lambda span: span[0])
    return timeline.clip(ordered[first:last], start, end, relative=True)


def _absolute(own: list[Span], window: Window) -> list[Span]:
    """A window's spans in the recording's time. Each shared second belongs half to either window."""
    start, half = window.start / SAMPLE_RATE, OVERLAP / SAMPLE_RATE / 2
    end = start + len(window.samples) / SAMPLE_RATE
    shifted = ((start + first, start + last) for first, last in own)
    return timeline.clip(shifted, start + half * bool(window.start), end - half * (not window.last))
