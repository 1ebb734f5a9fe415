"""Let models find the turns and transcripts that recordings lack. Each recording's are kept, so it is labelled once."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub.utils import tqdm

from .. import audio
from ..annotations import NoSpeakers, read_annotation
from ..annotations.diarization import check_fit
from ..annotations.entries import read_json
from ..annotations.timeline import Turn
from ..annotations.writing import segment_of
from ..io.tables import write_text
from ..pretrained import DEFAULT_MODEL
from .sources import Annotation, SourceRecording
from .tidy import is_transcribed

if TYPE_CHECKING:
    from .labeller import Labeller


@dataclass(frozen=True)
class AutoLabel:
    """The models that label. Each is a Hub id or a path."""

    model: str = DEFAULT_MODEL
    whisper_model: str = "openai/whisper-large-v3"
    verifier: str | None = None  # a speaker encoder that tells people apart; by default the model's own
    speakers: int | None = None  # in each recording that has no turns; by default the number is found
    device: str = "auto"


class LabelStore:
    """A folder of labels. A file's name holds a hash of all that its labels depend on."""

    def __init__(self, folder: Path, models: AutoLabel, language: str | None, transcripts: bool) -> None:
        self.folder, self.models, self.language, self.transcripts = folder, models, language, transcripts

    def completed(self, recordings: Sequence[SourceRecording], failures: list[str]) -> Iterator[SourceRecording]:
        """The recordings, each with a whole annotation. One that can't be labelled goes into `failures`."""
        for recording in tqdm(recordings, desc="Labelling", unit="recording", delay=2, disable=None):
            try:
                given = _given(recording)
                if given and (is_transcribed(given.turns) or not self.transcripts):
                    yield recording
                    continue
                turns = given.turns if given else None
                path = self._path(recording, turns)
            except (ValueError, OSError) as error:
                failures.append(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error))
                continue
            if not path.is_file():
                labeller = self._labeller  # a model that can't be loaded is no fault of one recording
                try:
                    turns, facts = labeller(recording, turns)
                except ValueError as error:
                    failures.append(str(error))
                    continue
                write_text(path, json.dumps({**facts, "segments": list(map(segment_of, turns))}, ensure_ascii=False))
            yield replace(recording, annotate=partial(_stored, path, given.genders if given else {}))

    @cached_property
    def _labeller(self) -> "Labeller":
        from .labeller import Labeller  # which takes seconds, for torch

        return Labeller(self.models, self.language, self.transcripts)

    def _path(self, recording: SourceRecording, turns: list[Turn] | None) -> Path:
        with recording.audio.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        models = self.models
        for_turns = turns or (models.verifier, models.speakers)
        for_text = (models.whisper_model, self.language) if self.transcripts else None
        digest.update(repr((recording.channel, models.model, for_turns, for_text)).encode())
        return self.folder / f"{recording.file_name}.{digest.hexdigest()[:12]}.json"


def _given(recording: SourceRecording) -> Annotation | None:
    """A malformed annotation is an error, and is never replaced."""
    try:
        given = recording.annotate()
    except NoSpeakers:
        return None
    if not is_transcribed(given.turns):
        try:
            check_fit(given.turns, recording.audio, audio.duration(recording.audio))
        except ValueError as error:
            raise ValueError(f"{given.path}: {error}") from error
    return given


def _stored(path: Path, genders: dict[str, str]) -> Annotation:
    facts = read_json(path)
    return Annotation(path, read_annotation(path), genders, facts["languages"], facts["model_labelled"])
