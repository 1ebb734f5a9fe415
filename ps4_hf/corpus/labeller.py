"""The models that label one recording: its turns, and its transcripts from each speaker's track."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..annotations.names import unify_speakers
from ..annotations.timeline import Turn
from ..backends.precision import resolve_device
from ..extraction.extractor import PS4Extractor
from ..extraction.options import Options
from ..extraction.targets import Request
from ..extraction.tracks import diarize, extract_many
from ..extraction.transcription import Transcriber, Transcript
from ..teachers import segmentation
from ..teachers.speaker import SpeakerEncoder
from .labelling import AutoLabel
from .sources import SourceRecording
from .sources.recordings import with_words


class Labeller:
    def __init__(self, models: AutoLabel, language: str | None, transcripts: bool) -> None:
        self.models, device = models, resolve_device(models.device)
        self.model = PS4Extractor.from_pretrained(models.model).to(device)
        self.verifier = SpeakerEncoder.from_pretrained(models.verifier).to(device) if models.verifier else None
        self.transcriber = Transcriber(models.whisper_model, language, device) if transcripts else None

    def __call__(self, recording: SourceRecording, turns: list[Turn] | None) -> tuple[list[Turn], dict[str, Any]]:
        """The turns with their words; and each speaker's language, and which models made what."""
        models = self.models
        credits = []
        languages: dict[str, str] = {}
        channel = None if recording.channel is None else recording.channel + 1
        if turns is None:
            found = diarize(self.model, recording.audio, models.speakers, channel=channel, verifier=self.verifier)
            if not found:
                raise ValueError(f"{recording.audio}: no speech was found in it")
            turns = [Turn(round(turn.start, 2), round(turn.end, 2), turn.speaker) for turn in found]
            encoder = _public(models.verifier or models.model)
            credits.append(f"turns by {segmentation.DEFAULT_SOURCE} and {encoder}")
        if self.transcriber:
            turns = unify_speakers(turns)
            transcript = self._transcript(self.transcriber, Request(recording.audio, diarization=turns), channel)
            words = [word for turn in transcript.turns for word in turn.words]
            transcribed = with_words([replace(turn, text="", words=()) for turn in turns], words)
            pairs = zip(turns, transcribed, strict=True)
            turns = [given if given.text or not given.speaker else new for given, new in pairs]
            languages = transcript.languages
            credits.append(f"transcripts by {_public(models.whisper_model)} and {_public(models.model)}")
        return turns, {"model_labelled": ", ".join(credits), "languages": languages}

    def _transcript(self, transcriber: Transcriber, request: Request, channel: int | None) -> Transcript:
        extraction = next(extract_many(self.model, [request], Options(channel=channel)))
        with TemporaryDirectory() as folder:
            files = {name: Path(folder, f"{number}.flac") for number, name in enumerate(extraction.speakers())}
            extraction.write(files)
            return transcriber.of_extraction(extraction, files)


def _public(source: str) -> str:
    """A model's name for rows that may be published: of a path, only its end."""
    path = Path(source).expanduser()
    return path.resolve().name if path.exists() else source
