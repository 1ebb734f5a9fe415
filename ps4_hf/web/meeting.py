"""What the page knows of one recording: its people, their names, and what they say."""

import secrets
import unicodedata
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..annotations.timeline import Span, Turn
from ..io.names import safe_name
from .jobs import BackgroundJob

MAX_NAME = 60  # characters


def new_id() -> str:
    """Nobody can guess it, so a recording is open only to the browser that brought it."""
    return secrets.token_hex(16)


@dataclass
class Speaker:
    id: str
    label: str  # what the notes call them
    name: str
    origin: str | None  # the marks or the clip that they were taken by; None if they were found
    speech: list[Span]
    muted: list[Span]
    notes: list[str]
    outline: list[float]


@dataclass
class Meeting:
    name: str  # the upload's
    folder: Path
    seconds: float = 0.0  # until it has been read
    outline: list[float] = field(default_factory=list)
    note: str | None = None
    speakers: list[Speaker] = field(default_factory=list)
    transcript: list[Turn] | None = None  # by the speakers' ids
    job: BackgroundJob | None = None  # the latest

    @property
    def upload(self) -> Path:
        return self.folder / "upload"

    @property
    def sound(self) -> Path:
        """The recording as every browser can play it."""
        return self.folder / "recording.wav"

    @property
    def found(self) -> list[Speaker]:
        return [speaker for speaker in self.speakers if speaker.origin is None]

    @property
    def to_transcribe(self) -> list[Speaker]:
        """Those in the transcript. A marked person is also among the found ones, and would say everything twice."""
        return self.found or self.speakers

    def voice(self, speaker_id: str) -> Path:
        return self.folder / f"{speaker_id}.wav"

    def speaker(self, speaker_id: str) -> Speaker:
        for speaker in self.speakers:
            if speaker.id == speaker_id:
                return speaker
        raise ValueError("This person is no longer among the results. Reload the page.")

    def set_speakers(self, speakers: list[Speaker]) -> None:
        """The tracks of those who are left out are deleted, and so is a transcript of other people."""
        before, transcribed = self.speakers, self.to_transcribe
        self.speakers = speakers
        if self.to_transcribe != transcribed:
            self.transcript = None
        for speaker in before:
            if speaker not in speakers:
                self.voice(speaker.id).unlink()

    def rename(self, speaker: Speaker, name: str) -> None:
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not 0 < len(name) <= MAX_NAME:
            raise ValueError(f"A name needs 1 to {MAX_NAME} characters.")
        if is_taken(name, [other for other in self.speakers if other is not speaker]):
            raise ValueError(f"Someone else is called {name} already. Each person's file needs a name of its own.")
        speaker.name = name

    def named_transcript(self) -> list[Turn]:
        names = {speaker.id: speaker.name for speaker in self.speakers}
        return [replace(turn, speaker=names[turn.speaker]) for turn in self.transcript or []]

    def state(self) -> dict[str, Any]:
        """All that the browser draws."""
        speakers = [
            asdict(speaker) | {"notes": [note.replace(speaker.label, speaker.name) for note in speaker.notes]}
            for speaker in self.speakers
        ]
        lines = [{"start": turn.start, "speaker": turn.speaker, "text": turn.text} for turn in self.transcript or []]
        return {
            "name": self.name,
            "seconds": self.seconds,
            "outline": self.outline,
            "note": self.note,
            "speakers": speakers,
            "transcript": None if self.transcript is None else lines,
        }


def in_file_name(name: str) -> str:
    return safe_name(name.replace(" ", "_"))


def is_taken(name: str, speakers: list[Speaker]) -> bool:
    """Whether its file would be one of theirs, on a disk that ignores case."""
    return in_file_name(name).casefold() in {in_file_name(speaker.name).casefold() for speaker in speakers}
