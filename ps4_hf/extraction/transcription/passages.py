"""What Whisper hears of a speaker: their speech alone, packed into passages of up to 30 s."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ... import audio
from ...annotations import timeline
from ...annotations.timeline import Span
from ...audio import SAMPLE_RATE, Samples, Source
from ..reader import BlockReader
from ..recording import Recording
from ..spans import FRAME, frames_of, gathered, scattered, widened

PASSAGE = 30 * SAMPLE_RATE  # samples that Whisper hears at once
GAP = SAMPLE_RATE  # samples of silence between two pieces
MARGIN = 0.2  # seconds around the speech
QUIET_FRAMES = 5  # a cut goes into the middle of so many


@dataclass(frozen=True)
class Voice:
    """A speaker's track, as a file or an array. Times are in seconds."""

    audio: Source
    speech: Sequence[Span]
    sampling_rate: int | None = None  # of an array
    alone: Sequence[Span] = ()  # the speech in which nobody else is known to talk


@dataclass(frozen=True)
class Piece:
    start: int  # samples into the recording
    samples: Samples

    @property
    def span(self) -> Span:
        return self.start / SAMPLE_RATE, (self.start + len(self.samples)) / SAMPLE_RATE

    def cut(self, earliest: int, latest: int) -> tuple["Piece", "Piece"]:
        """In two, at the quietest moment between two of its samples."""
        energies = np.square(frames_of(self.samples[earliest:latest])).sum(1)
        quietest = int(np.convolve(energies, np.ones(QUIET_FRAMES), "valid").argmin())
        at = earliest + FRAME * (quietest + QUIET_FRAMES // 2)
        return Piece(self.start, self.samples[:at]), Piece(self.start + at, self.samples[at:])


@dataclass(frozen=True)
class Passage:
    speaker: str
    pieces: list[Piece]

    @property
    def key(self) -> tuple[str, int]:
        return self.speaker, self.pieces[0].start

    @property
    def seconds(self) -> float:
        return sum(len(piece.samples) for piece in self.pieces) / SAMPLE_RATE

    def samples(self) -> Samples:
        gap = np.zeros(GAP, np.float32)
        return np.concatenate([part for piece in self.pieces for part in (piece.samples, gap)][:-1])

    def places(self) -> list[Span]:
        """Where each piece is in `samples`, in seconds."""
        lengths = np.array([len(piece.samples) for piece in self.pieces])
        ends = np.cumsum(lengths + GAP) - GAP
        return list(zip(((ends - lengths) / SAMPLE_RATE).tolist(), (ends / SAMPLE_RATE).tolist(), strict=True))

    def after(self, seconds: float) -> "Passage":
        """What follows a time in `samples`."""
        pieces = []
        for piece, (start, end) in zip(self.pieces, self.places(), strict=True):
            if end - seconds > 2 * MARGIN:
                skipped = round(max(0.0, seconds - start) * SAMPLE_RATE)
                pieces.append(Piece(piece.start + skipped, piece.samples[skipped:]))
        return Passage(self.speaker, pieces)

    def halves(self) -> list["Passage"]:
        pieces, length = self.pieces, len(self.pieces[0].samples)
        if len(pieces) == 1:
            pieces = list(pieces[0].cut(length // 3, 2 * length // 3))
        middle = len(pieces) // 2
        return [Passage(self.speaker, pieces[:middle]), Passage(self.speaker, pieces[middle:])]


def passages(speaker: str, voice: Voice, recording: Recording | None) -> Iterator[Passage]:
    """The track is read once, from start to end. Where the speaker is alone, the recording takes its place."""
    pieces: list[Piece] = []
    for piece in _pieces(voice, recording):
        if sum(len(held.samples) + GAP for held in pieces) + len(piece.samples) > PASSAGE:
            yield Passage(speaker, pieces)
            pieces = []
        if len(piece.samples) and np.ptp(piece.samples):
            pieces.append(piece)
    if pieces:
        yield Passage(speaker, pieces)


def _pieces(voice: Voice, recording: Recording | None) -> Iterator[Piece]:
    track = BlockReader(audio.stream(voice.audio, voice.sampling_rate))
    mixture = BlockReader(recording.stream()) if recording and voice.alone else None
    shared = np.array(widened(timeline.subtract(voice.speech, voice.alone), MARGIN)).reshape(-1, 2)
    for span in widened(list(voice.speech), MARGIN):
        start, end = (max(0, round(time * SAMPLE_RATE)) for time in span)
        while True:
            piece = Piece(start, track.read(start, min(end, start + PASSAGE + 1)))
            if mixture:
                piece = _with_recording(piece, mixture, shared)
            if len(piece.samples) <= PASSAGE:
                yield piece
                break
            piece, rest = piece.cut(2 * PASSAGE // 3, PASSAGE)
            yield piece
            start = rest.start


def _with_recording(piece: Piece, mixture: BlockReader, shared: np.ndarray) -> Piece:
    """The recording, fading to the track in the `shared` spans."""
    start, end = piece.span
    recorded = mixture.read(piece.start, piece.start + len(piece.samples))
    near = shared[shared[:, 1].searchsorted(start) : shared[:, 0].searchsorted(end)]
    spans = timeline.clip(near.tolist(), start, end, relative=True)
    change = piece.samples[: len(recorded)] - recorded
    return Piece(piece.start, recorded + scattered(gathered(change, spans), spans, len(recorded)))
