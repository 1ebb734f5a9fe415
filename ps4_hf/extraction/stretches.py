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
from .summary import Summary
from .targets import ExtractionPlan, Target


@dataclass(eq=False)
class Part:
    """One target's share of a window. The network sees only the spans that need it, joined up."""

    target: Target
    needed: list[Span]  # from the window's start
    clip: Samples
    voice: Samples = field(init=False)  # as long as the window
    summary: Summary = field(default_factory=Summary)


@dataclass
class Stretch:
    """A window of a recording, with its parts by the targets' names."""

    plan: ExtractionPlan
    window: Window
    parts: dict[str, Part]


@dataclass
class Failure:
    """Stands in the place of a recording's next stretch, so that the recordings after it go on."""

    plan: ExtractionPlan
    error: Exception


def cut(plans: Iterable[ExtractionPlan]) -> Iterator[Stretch | Failure]:
    for plan in plans:
        if not plan.error:
            with plan.keeping_errors():
                yield from _stretches(plan)
        if plan.error:
            yield Failure(plan, plan.error)


def _stretches(plan: ExtractionPlan) -> Iterator[Stretch]:
    for window in plan.recording.windows():
        if plan.error:  # its reader has given up
            return
        is_whole = window.last and window.start == 0  # which goes through uncut, as in the authors' code
        silent = [] if is_whole else spans.silences(window.samples)
        yield Stretch(plan, window, {name: _part(target, window, silent) for name, target in plan.targets.items()})


def _part(target: Target, window: Window, silent: list[Span]) -> Part:
    needed = timeline.subtract(_within(target.processed, window), silent)
    clip = spans.gathered(window.samples, needed)
    if len(clip) and np.ptp(clip):
        return Part(target, needed, spans.without_offset(clip))
    return Part(target, [], clip[:0])


def pooled(stretches: Iterable[Stretch | Failure], inference: Inference) -> Iterator[list[Stretch | Failure]]:
    """As many at a time as fill the device's batches."""
    room = inference.batch_samples * inference.backend.pooled_batches
    pool: list[Stretch | Failure] = []
    filled = 0
    for stretch in stretches:
        samples = _room_taken(stretch)
        if pool and filled + samples > room:
            yield pool
            pool, filled = [], 0
        pool.append(stretch)
        filled += samples
    if pool:
        yield pool


def _room_taken(stretch: Stretch | Failure) -> int:
    """In samples. A stretch with little to compute still takes up memory."""
    if isinstance(stretch, Failure):
        return SAMPLE_RATE
    computed = sum(len(part.clip) for part in stretch.parts.values())
    return max(computed, len(stretch.window.samples) // 4)


def separated(
    pool: list[Stretch | Failure], inference: Inference, usual_gain: float, wants_speech: bool
) -> list[Stretch | Failure]:
    """The pool, with each part's voice filled in."""
    parts = [part for stretch in pool if isinstance(stretch, Stretch) for part in stretch.parts.values()]
    encoded = {}
    for part in parts:
        person = part.target.person
        if len(part.clip) and person and person.encoded:
            encoded[part] = person.encoded
    results = inference.separate([part.clip for part in encoded], list(encoded.values()))
    outputs = dict(zip(encoded, results, strict=True))

    def finish(stretch: Stretch | Failure) -> Stretch | Failure:
        if isinstance(stretch, Failure):
            return stretch
        for part in stretch.parts.values():
            output = outputs.get(part)
            if output is not None and not np.isfinite(output).all():
                cause = "the model's output is not finite; check its weights, or use float32"
                return Failure(stretch.plan, ValueError(f"{stretch.plan.recording.name}: {cause}"))
            voice = part.clip if output is None else level.at_own_level(output, part.clip, usual_gain)
            part.voice = spans.scattered(voice, part.needed, len(stretch.window.samples))
            if output is not None:
                _review(part, stretch.window, wants_speech)
            part.summary.input_energy = float(np.square(part.clip).sum())
            part.summary.voice_energy = float(np.square(part.voice).sum())
        return stretch

    return list(side_by_side(finish, pool))


def _review(part: Part, window: Window, wants_speech: bool) -> None:
    """Compare the network's output with the recording, and with what is known of who talks."""
    target = part.target
    alone = timeline.intersect(_within(target.alone, window), part.needed)
    others = timeline.intersect(_within(target.others, window), part.needed)
    finds_speech = wants_speech and target.turns is None
    if not (alone or others or finds_speech):
        return
    mixture = spans.without_offset(window.samples)
    comparison = level.Comparison(part.voice, mixture)
    part.summary.change = comparison.change(others)
    lost = comparison.lost(alone)
    if lost:  # where a person talks alone, the recording is their voice
        missing = spans.gathered(mixture - part.voice, lost)
        part.voice += spans.scattered(missing, lost, len(mixture))
        part.summary.restored_seconds = timeline.length(_absolute(lost, window))
    if finds_speech:
        speech = timeline.intersect(_within(target.may_talk, window), comparison.kept() + lost)
        part.summary.speech = _absolute(speech, window)


def _within(ordered: Sequence[Span], window: Window) -> list[Span]:
    """Spans of the recording in a window's time."""
    start, end = window.span
    first = bisect_right(ordered, start, key=lambda span: span[1])
    last = bisect_left(ordered, end, key=lambda span: span[0])
    return timeline.clip(ordered[first:last], start, end, relative=True)


def _absolute(own: list[Span], window: Window) -> list[Span]:
    """A window's spans in the recording's time. Each shared second belongs half to either window."""
    start, end = window.span
    shifted = [(start + first, start + last) for first, last in own]
    half = OVERLAP / SAMPLE_RATE / 2
    return timeline.clip(shifted, start + half if window.start else start, end if window.last else end - half)
