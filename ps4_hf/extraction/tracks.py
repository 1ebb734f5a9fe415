"""The one path from a recording to voices. Python, the command, the pipeline and the page all come through here."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..annotations import timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Samples, Source
from ..backends.threads import side_by_side
from ..model.padding import in_groups
from . import level, silence
from .enrollment import Enrollment
from .recording import OVERLAP, WINDOW, Joiner, Recording, Window, batched
from .targets import Diarization, Options, Target, find_targets

if TYPE_CHECKING:
    from .extractor import PS4Extractor

logger = logging.getLogger(__name__)

MARGIN = 0.25  # seconds processed on each side of a turn or a sound, for the faint edges of words
CUDA_WINDOWS = 4  # in one batch. MPS gets one: its LSTM always keeps every gate, 1.5 GB a window at the released size
THREADED_WINDOWS = 8  # the most that a CPU begins beyond the one that is due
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


@dataclass(frozen=True)
class _Heard:
    """A window, its frames' levels, and the loud level of the recording up to its end."""

    window: Window
    levels: np.ndarray
    loud: float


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
    model = next(iter(targets.values())).model
    batches = _measured(batched(recording.windows(), CUDA_WINDOWS if model.device.type == "cuda" else 1))
    first = next(batches)
    threads = not first[0].window.last and _takes_a_window_to_a_thread(model)
    each = partial(side_by_side, ahead=min(torch.get_num_threads(), THREADED_WINDOWS)) if threads else map
    work = partial(_stretches, targets, options.rest, recording.name)
    for window, stretch in chain.from_iterable(each(work, chain([first], batches))):
        for name, track in stretch.items():
            voice_joiner, rest_joiner = joiners[name]
            track.audio = voice_joiner.push(track.audio, window.last)
            track.rest = None if track.rest is None else rest_joiner.push(track.rest, window.last)
            track.sampling_rate = like.rate if like else SAMPLE_RATE
        yield stretch
        if progress:
            progress((window.start + len(window.samples)) / SAMPLE_RATE)


def joined_speech(spans: Sequence[Span]) -> list[Span]:
    """The stretches' `speech` as turns."""
    return [span for span in timeline.merge(spans, SHORTEST_PAUSE) if span[1] - span[0] >= SHORTEST_SPEECH]


def _takes_a_window_to_a_thread(model: "PS4Extractor") -> bool:
    """A larger model shares each window between the threads. An encoder in training changes its mode in each call."""
    light = model.separator.is_light(WINDOW // model.config.hop_length)
    return light and model.separator.suits_threads() and not model.speaker_encoder.training


def _measured(batches: Iterable[list[Window]]) -> Iterator[list[_Heard]]:
    loud = -np.inf
    for windows in batches:
        batch = []
        for window in windows:
            levels = silence.levels(window.samples)
            loud = max(loud, silence.loud_level(levels))
            batch.append(_Heard(window, levels, loud))
        yield batch


def _stretches(
    targets: Mapping[str, Target], rest: bool, origin: str, batch: Sequence[_Heard]
) -> list[tuple[Window, dict[str, Track]]]:
    """Each window with every target's track in it. No batch depends on another."""
    stretches: list[tuple[Window, dict[str, Track]]] = [(heard.window, {}) for heard in batch]
    for name, target in targets.items():
        for heard, (window, stretch), voice in zip(batch, stretches, _voices(target, batch, origin), strict=True):
            kept, muted = target.verified(voice, window.samples)
            stretch[name] = Track(
                audio=kept,
                sampling_rate=SAMPLE_RATE,
                rest=level.remainder(window.samples, kept) if rest else None,
                speech=_absolute(_speech(kept, heard), window),
                muted=_absolute(muted, window),
            )
    return stretches


def _voices(target: Target, batch: Sequence[_Heard], origin: str) -> Iterator[Samples]:
    """Each window's voice. The network sees only what needs it, joined up."""
    needed = [_needed(target, heard) for heard in batch]
    clips = [
        np.concatenate([np.zeros(0, np.float32), *(heard.window.samples[part] for part in silence.slices(spans))])
        for heard, spans in zip(batch, needed, strict=True)
    ]

    def separate(samples: int, rows: list[int]) -> Iterable[Samples]:
        return target.separate(np.stack([clips[row] for row in rows])) if samples else [clips[row] for row in rows]

    outputs = in_groups(separate, [len(clip) if clip.any() else 0 for clip in clips])
    for heard, spans, clip, output in zip(batch, needed, clips, outputs, strict=True):
        if not np.isfinite(output).all():
            raise ValueError(f"{origin}: the model's output is not finite; check its weights, or use float32")
        voice = np.zeros_like(heard.window.samples)
        if output.any():
            left = level.at_own_level(output, clip, target.usual_gain)
            for part in silence.slices(spans):
                inside = voice[part]
                inside[:], left = left[: len(inside)], left[len(inside) :]
            voice *= silence.envelope(spans, len(voice))
        yield voice


def _needed(target: Target, heard: _Heard) -> list[Span]:
    window = heard.window
    start, seconds = window.start / SAMPLE_RATE, len(window.samples) / SAMPLE_RATE
    if not np.ptp(window.samples):
        return []
    whole = window.last and not window.start  # a clip of one window goes through whole, as in the authors' code
    spans = [(0.0, seconds)] if whole else silence.widened(silence.sounding(heard.levels, heard.loud), MARGIN)
    if target.turns is not None:
        turns = timeline.clip(silence.widened(target.turns, MARGIN), start, start + seconds, relative=True)
        spans = timeline.subtract(spans, timeline.subtract(spans, turns))
    return timeline.clip(spans, 0, seconds)


def _speech(voice: Samples, heard: _Heard) -> list[Span]:
    own = silence.levels(voice)
    return silence.spans_of((own > silence.noise_ceiling(heard.levels, heard.loud)) & (own > heard.levels - AUDIBLE_DB))


def _absolute(spans: list[Span], window: Window) -> list[Span]:
    """A window's spans in the recording's time. Each shared second belongs half to either window."""
    start, half = window.start / SAMPLE_RATE, OVERLAP / SAMPLE_RATE / 2
    end = start + len(window.samples) / SAMPLE_RATE
    shifted = ((start + first, start + last) for first, last in spans)
    return timeline.clip(shifted, start + half * bool(window.start), end - half * (not window.last))
