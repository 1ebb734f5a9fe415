"""The one path from recordings to voices. Python, the command, the pipeline and the page all come through here."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from .. import audio
from ..annotations import Diarization, timeline
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE, Samples, Source
from ..model.network import PS4Network
from ..speakers import find_speakers
from .enrollment import Enrollment, Enrollments
from .inference import Inference
from .options import Options
from .people import People
from .recording import Joiner, Recording
from .rest import without_voice
from .stretches import Failure, Stretch, cut, pooled, separated
from .summary import Summary
from .targets import EXTRACTING, ExtractionPlan, Progress, Request, make_plans

logger = logging.getLogger(__name__)

SHORTEST_PAUSE, SHORTEST_SPEECH = 0.5, 0.15  # seconds, in what is reported as speech


@dataclass
class Track:
    """One speaker's result. Times are in seconds."""

    audio: Samples
    sampling_rate: int
    rest: Samples | None = None  # the recording without this voice, on request: [frames] or [frames, channels]
    speech: list[Span] = field(default_factory=list)  # when the speaker talks
    muted: list[Span] = field(default_factory=list)  # where only other people talk, so the track is silent
    notes: list[str] = field(default_factory=list)  # what a listener should know about it


def extract_tracks(
    model: PS4Network,
    recording: Source,
    enrollment: Enrollments | None = None,
    *,
    diarization: Diarization | None = None,
    speaker: str | None = None,
    progress: Progress = Request.progress,
    **options: Any,
) -> dict[str, Track]:
    """A track for each speaker: those of a dictionary of enrollments, of a diarization, or else all that are found.

    The other arguments are those of `PS4Extractor.extract`. `progress` is told the stage and its seconds done.
    """
    request = Request(recording, enrollment, diarization, speaker, progress)
    return next(extract_many(model, [request], Options(**options))).tracks()


def extract_voice(
    model: PS4Network,
    recording: Source,
    enrollment: Enrollment | None,
    diarization: Diarization | None,
    speaker: str | None,
    **options: Any,
) -> Samples:
    """See `PS4Extractor.extract`."""
    request = Request(recording, enrollment, diarization, speaker)
    if not request.is_for_one:
        raise ValueError("give an enrollment, or name the `speaker` to extract; `extract_tracks` returns everyone")
    (track,) = next(extract_many(model, [request], Options(**options), wants_speech=False)).tracks().values()
    return track.audio


def diarize(model: PS4Network, recording: Source, num_speakers: int | None = None, **options: Any) -> list[Turn]:
    """Who speaks when, overlaps included. People are speaker_1, speaker_2, ... by their first turn."""
    settings = Options(num_speakers=num_speakers, **options)
    people = People(Inference(model, settings.precision, settings.batch_size), settings)
    blocks = Recording(recording, settings).stream()
    return find_speakers(blocks, people.segmentation(), people.embed, num_speakers).turns


def extract_many(
    model: PS4Network, requests: Iterable[Request], options: Options, wants_speech: bool = True
) -> Iterator["Extraction"]:
    """Each request's extraction, in order. Read one before taking the next.

    Recordings, windows and speakers share batches, and memory doesn't grow with any of them. Without `wants_speech`,
    the tracks' `speech` may be left empty.
    """
    inference = Inference(model, options.precision, options.batch_size)
    plans = make_plans(requests, People(inference, options), wants_speech)
    work = partial(separated, inference=inference, usual_gain=inference.usual_gain, wants_speech=wants_speech)
    stretches = chain.from_iterable(inference.backend.map(work, pooled(cut(plans), inference)))
    for plan, own in groupby(stretches, key=lambda stretch: stretch.plan):
        yield Extraction(plan, own, options)
        plan.error = plan.error or ValueError("its reader has gone on to the next recording")


class Extraction:
    """One recording's tracks as they are computed: iterate over their `blocks`, or take the `tracks` whole."""

    def __init__(self, plan: ExtractionPlan, stretches: Iterator[Stretch | Failure], options: Options) -> None:
        self.plan, self.request, self.options = plan, plan.request, options
        self.seconds = 0.0  # done so far
        self._first, self._later = next(stretches), stretches
        self._summaries = {name: Summary() for name in plan.targets}

    @property
    def sampling_rate(self) -> int:
        return self.plan.recording.info.rate if self.options.keep_rate else SAMPLE_RATE

    def speakers(self) -> list[str]:
        """The tracks' names. If the recording couldn't be begun, this raises the cause."""
        if isinstance(self._first, Failure):
            raise self._first.error
        return list(self.plan.targets)

    def blocks(self) -> Iterator[dict[str, tuple[Samples, Samples | None]]]:
        """The next samples of every speaker's voice and, on request, of the rest."""
        names = self.speakers()
        recording, rate = self.plan.recording, self.sampling_rate
        joiners = {name: Joiner(recording.info if self.options.keep_rate else None) for name in names}
        channels = recording.channels(rate) if self.options.rest else None
        start = end = 0  # of the block, in frames of the output
        for stretch in chain([self._first], self._later):
            if isinstance(stretch, Failure):
                raise stretch.error
            block = {}
            for name, part in stretch.parts.items():
                voice = joiners[name].push(part.voice, stretch.window.last)
                end = start + len(voice)
                rest = without_voice(channels.read(start, end), recording.weights, voice, rate) if channels else None
                block[name] = voice, rest
                self._summaries[name].add(part.summary)
            start = end
            self.seconds = stretch.window.span[1]
            yield block
            self.request.progress(EXTRACTING, self.seconds)

    def write(self, voices: Mapping[str, Path], rests: Mapping[str, Path] | None = None) -> None:
        """Each speaker's voice to their file, a block at a time. `rests` are for `Options.rest`."""
        with ExitStack() as stack:

            def writers(files: Mapping[str, Path], channels: int) -> dict[str, Callable[[Samples], None]]:
                opening = partial(audio.writer, rate=self.sampling_rate, channels=channels)
                return {name: stack.enter_context(opening(path)) for name, path in files.items()}

            voice_writers = writers(voices, 1)
            rest_writers = writers(rests, self.plan.recording.info.channels) if rests else {}
            for block in self.blocks():
                for name, (voice, rest) in block.items():
                    voice_writers[name](voice)
                    if rest is not None:
                        rest_writers[name](rest)

    def tracks(self) -> dict[str, Track]:
        """All of it in memory. The tracks' notes are logged too."""
        blocks, tracks = list(self.blocks()), {}
        for name, target in self.plan.targets.items():
            voices, rests = zip(*(block.pop(name) for block in blocks), strict=True)
            rest = np.concatenate(rests) if self.options.rest else None
            notes = self.notes(name)
            tracks[name] = Track(
                np.concatenate(voices), self.sampling_rate, rest, self.speech(name), target.muted, notes
            )
            for note in notes:
                logger.warning("%s: %s", self.plan.recording.name, note)
        return tracks

    def speech(self, name: str) -> list[Span]:
        """When a speaker talks, once the blocks have been read."""
        turns = self.plan.targets[name].turns
        if turns is not None:
            return timeline.clip(turns, 0, self.seconds)
        joined = timeline.merge(self._summaries[name].speech, SHORTEST_PAUSE)
        return [(start, end) for start, end in joined if end - start >= SHORTEST_SPEECH]

    def notes(self, name: str) -> list[str]:
        """What a listener should know about a speaker's track, once the blocks have been read."""
        return self._summaries[name].notes(name, is_enrolled=self.plan.targets[name].person is not None)
