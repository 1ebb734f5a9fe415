"""The one path from a recording to voices. Python, the command, the pipeline and the page all come through here."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .. import timeline
from ..audio import SAMPLE_RATE, Samples, Source
from ..timeline import Span
from . import level, silence
from .enrollment import Enrollment
from .recording import OVERLAP, Joiner, Recording, Window, batched
from .targets import Diarization, Options, Target, find_targets

if TYPE_CHECKING:
    from ..model.extractor import PS4Extractor

logger = logging.getLogger(__name__)

MARGIN = 0.25  # seconds processed on each side of a turn or a sound, for the faint edges of words
ACCELERATOR_WINDOWS = 4  # in one batch; a CPU works inside one window at a time
AUDIBLE_DB = 15.0  # a voice speaks where it is within this of the recording
SHORTEST_PAUSE, SHORTEST_SPEECH = 0.5, 0.15  # seconds, in what is reported as speech


@dataclass
class Track:
    """One speaker's result, or one stretch of it. Times count from the recording's start."""

    audio: Samples
    sampling_rate: int
    rest: Samples | None = None  # the recording without this voice, if it was asked for
    speech: list[Span] = field(default_factory=list)  # when the speaker talks
    muted: list[Span] = field(default_factory=list)  # where the output was taken for someone else


def extract_tracks(
    model: "PS4Extractor",
    recording: Source,
    enrollment: Enrollment | None = None,
    *,
    diarization: Diarization | None = None,
    speaker: str | None = None,
    sampling_rate: int | None = None,
    progress: Callable[[float], None] | None = None,
    **options: object,
) -> dict[str, Track]:
    """A track for the enrolled or named speaker, or for every speaker of a diarization.

    The arguments are those of `PS4Extractor.extract`. `progress` is told the seconds of audio done so far.
    """
    opened, settings = Recording(recording, sampling_rate), Options(**options)  # type: ignore[arg-type]
    targets = find_targets(model, opened, enrollment, diarization, speaker, settings)
    stretches = list(stream_tracks(opened, targets, settings, progress))
    tracks = {}
    for name in targets:
        own = [stretch[name] for stretch in stretches]
        tracks[name] = track = Track(
            audio=np.concatenate([part.audio for part in own]),
            sampling_rate=own[0].sampling_rate,
            rest=np.concatenate([part.rest for part in own if part.rest is not None]) if settings.rest else None,
            speech=joined_speech([span for part in own for span in part.speech]),
            muted=timeline.merge(span for part in own for span in part.muted),
        )
        if track.muted:
            logger.warning("%s: muted %.1f s that sounded like someone else", opened.name, timeline.length(track.muted))
    return tracks


def stream_tracks(
    recording: Recording,
    targets: Mapping[str, Target],
    options: Options,
    progress: Callable[[float], None] | None = None,
) -> Iterator[dict[str, Track]]:
    """Yield every target's track stretch by stretch, in one pass and in constant memory."""
    like = recording.info if options.keep_rate else None
    joiners = {name: (Joiner(like), Joiner(like)) for name in targets}
    on_cpu = next(iter(targets.values())).model.device.type == "cpu"
    loud = -np.inf
    for windows in batched(recording.windows(), 1 if on_cpu else ACCELERATOR_WINDOWS):
        levels = [silence.levels(window.samples) for window in windows]
        louds = [loud := max(loud, silence.loud_level(own)) for own in levels]
        sounds = list(map(_sound, windows, levels, louds))
        voices = {name: _voices(target, windows, sounds, recording.name) for name, target in targets.items()}
        for index, window in enumerate(windows):
            stretch = {}
            for name, (voice_joiner, rest_joiner) in joiners.items():
                voice, muted = voices[name][index]
                rest = level.remainder(window.samples, voice) if options.rest else None
                stretch[name] = Track(
                    audio=voice_joiner.push(voice, window.last),
                    sampling_rate=like.rate if like else SAMPLE_RATE,
                    rest=None if rest is None else rest_joiner.push(rest, window.last),
                    speech=_absolute(_speech(voice, levels[index], louds[index]), window),
                    muted=_absolute(muted, window),
                )
            yield stretch
            if progress:
                progress((window.start + len(window.samples)) / SAMPLE_RATE)


def joined_speech(spans: Sequence[Span]) -> list[Span]:
    """The stretches' `speech` as turns."""
    return [span for span in timeline.merge(spans, SHORTEST_PAUSE) if span[1] - span[0] >= SHORTEST_SPEECH]


def _sound(window: Window, levels: np.ndarray, loud: float) -> list[Span]:
    if not np.ptp(window.samples):
        return []
    if window.last and not window.start:  # a clip of one window goes through whole, as in the authors' code
        return [(0.0, len(window.samples) / SAMPLE_RATE)]
    return silence.sounding(levels, loud)


def _voices(
    target: Target, windows: Sequence[Window], sounds: Sequence[list[Span]], name: str
) -> list[tuple[Samples, list[Span]]]:
    """Each window's voice, and the spans of it that were muted. The network sees only what needs it, joined up."""
    spans = [_needed(target, window, sound) for window, sound in zip(windows, sounds, strict=True)]
    clips: dict[int, Samples] = {}
    by_length = defaultdict(list)
    for index, (window, own) in enumerate(zip(windows, spans, strict=True)):
        parts = [window.samples[part] for part in silence.slices(own)]
        if any(part.any() for part in parts):
            clips[index] = np.concatenate(parts)
            by_length[len(clips[index])].append(index)
    voices = [np.zeros_like(window.samples) for window in windows]
    for indices in by_length.values():
        for index, output in zip(indices, target.separate(np.stack([clips[i] for i in indices])), strict=True):
            if not np.isfinite(output).all():
                raise ValueError(f"{name}: the model's output is not finite; check its weights, or use float32")
            output = level.at_own_level(output, clips[index], target.usual_gain)
            for part in silence.slices(spans[index]):
                inside = voices[index][part]
                inside[:], output = output[: len(inside)], output[len(inside) :]
            voices[index] *= silence.envelope(spans[index], len(voices[index]))
    return [target.verified(voice, window.samples) for voice, window in zip(voices, windows, strict=True)]


def _needed(target: Target, window: Window, sound: list[Span]) -> list[Span]:
    start, seconds = window.start / SAMPLE_RATE, len(window.samples) / SAMPLE_RATE
    spans = silence.widened(sound, MARGIN)
    if target.turns is not None:
        turns = timeline.clip(silence.widened(target.turns, MARGIN), start, start + seconds, relative=True)
        spans = timeline.subtract(spans, timeline.subtract(spans, turns))
    return timeline.clip(spans, 0, seconds)


def _speech(voice: Samples, levels: np.ndarray, loud: float) -> list[Span]:
    own = silence.levels(voice)
    return silence.spans_of((own > silence.noise_ceiling(levels, loud)) & (own > levels - AUDIBLE_DB))


def _absolute(spans: list[Span], window: Window) -> list[Span]:
    """A window's spans in the recording's time. Each shared second belongs half to either window."""
    start, half = window.start / SAMPLE_RATE, OVERLAP / SAMPLE_RATE / 2
    end = start + len(window.samples) / SAMPLE_RATE
    shifted = ((start + first, start + last) for first, last in spans)
    return timeline.clip(shifted, start + half * bool(window.start), end - half * (not window.last))
