"""Timed text for a track. Whisper invents words from silence, so it hears only the stretches with speech."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch

from .. import audio
from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE, Samples, Source
from ..teachers.recognizers import WhisperRecognizer, load_recognizer
from .spans import widened
from .targets import Progress
from .tracks import Track

PASSAGE_SECONDS = 30.0  # what Whisper hears at once
LONGEST_PAUSE = 3.0  # seconds of silence inside a passage
MARGIN = 0.2  # seconds around the speech
TRANSCRIBING = "Transcribing"


class Transcriber:
    """Any Whisper on the Hub or in a folder. Without `language`, it detects each passage's."""

    def __init__(self, source: str, language: str | None = None, device: str | torch.device = "cpu") -> None:
        recognizer = load_recognizer(source, device)
        if not isinstance(recognizer, WhisperRecognizer):
            raise ValueError(f"{source}: timed text needs a Whisper model")
        self.model, self.processor = recognizer.model, recognizer.processor
        self.prompt = recognizer.prompt(language.lower()) if language else {}

    def __call__(
        self, voice: Source, speech: Sequence[Span], speaker: str = "", sampling_rate: int | None = None
    ) -> list[Turn]:
        """What is said in the `speech` spans of a track's audio, as a file or an array."""
        return list(self._turns(voice, speech, speaker, sampling_rate))

    def conversation(
        self, tracks: Mapping[str, Track], recording: Source | None = None, progress: Progress | None = None
    ) -> list[Turn]:
        """Everyone's turns in order. `progress` is told the stage and the seconds done, and may raise to cancel."""
        turns = []
        for number, (name, track) in enumerate(tracks.items()):
            for turn in self._turns(track.audio, track.speech, name, track.sampling_rate):
                turns.append(turn)
                if progress:
                    progress(TRANSCRIBING, (number * len(track.audio) / track.sampling_rate + turn.end) / len(tracks))
        return sorted(turns)

    def _turns(self, voice: Source, speech: Sequence[Span], speaker: str, rate: int | None) -> Iterator[Turn]:
        for start, end in _passages(timeline.clip(widened(list(speech), MARGIN), 0, np.inf)):
            for first, last, text in self._segments(audio.read(voice, rate, start=start, end=end)):
                closed = min(end, start + last) if last > first else end  # Whisper may leave the last one open
                if text and (spoken := timeline.clip(speech, start + first, closed)):
                    times = np.linspace(spoken[0][0], spoken[-1][1], len(text.split()) + 1).tolist()
                    words = tuple(Turn(*times[at : at + 2], speaker, word) for at, word in enumerate(text.split()))
                    yield Turn(times[0], times[-1], speaker, text, words=words)

    @torch.inference_mode()
    def _segments(self, clip: Samples) -> list[tuple[float, float, str]]:
        if not clip.any():
            return []
        inputs = self.processor.feature_extractor(
            clip / np.abs(clip).max(),
            sampling_rate=SAMPLE_RATE,
            truncation=False,
            padding="max_length",
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self.model.device)
        result = self.model.generate(**inputs, **self.prompt, return_timestamps=True, return_segments=True)
        decode = partial(self.processor.decode, skip_special_tokens=True)
        return [(float(s["start"]), float(s["end"]), decode(s["tokens"]).strip()) for s in result["segments"][0]]


def _passages(spans: Sequence[Span]) -> Iterator[Span]:
    """Spans gathered, and cut only at pauses. One that is longer than a passage is left to Whisper's own windows."""
    current = None
    for start, end in spans:
        if current and start - current[1] <= LONGEST_PAUSE and end - current[0] <= PASSAGE_SECONDS:
            current = (current[0], end)
        else:
            if current:
                yield current
            current = (start, end)
    if current:
        yield current
