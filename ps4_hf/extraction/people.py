"""From any enrollment to a person as one model knows them, and the models that tell people apart."""

import logging
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..audio import SAMPLE_RATE, Samples, name_of
from ..io.provenance import bytes_digest
from ..model.cues import EncodedSpeaker
from ..speakers import Embed, voiceprint
from ..speakers.matching import CLEARLY, PROBABLY, difference
from ..teachers.segmentation import Segmentation
from .encoding import encoder_fingerprints, fingerprints, from_arrays, to_arrays
from .enrolled import EnrolledSpeaker
from .enrollment import Enrollment, pieces_of, read_enrollment, saved_speaker, span_of
from .inference import Inference
from .options import Options
from .recording import Recording

logger = logging.getLogger(__name__)

REMEMBERED = 256  # people; a folder or a dataset brings the same ones again and again
VERIFIER_EMBEDDING = "verifier_embedding"  # among a saved speaker's arrays


@dataclass(eq=False)
class Person:
    """An enrollment, and what `People` makes of it when that is first needed. A saved speaker has no audio."""

    audio: Samples
    seconds: float
    encoded: EncodedSpeaker | None = None
    embedding: np.ndarray | None = None  # by the encoder that tells people apart


def encode_enrollment(inference: Inference, enrollment: Enrollment, options: Options) -> EncodedSpeaker:
    """Audio in any form, an `EnrolledSpeaker` or its file, as the network takes it. There is no recording for spans."""
    people = People(inference, options)
    return people.encoded([people.read(enrollment)])[0]


class People:
    """Reads and encodes enrollments, each once however many recordings it serves."""

    def __init__(self, inference: Inference, options: Options) -> None:
        self.inference, self.options = inference, options
        self.embed: Embed = partial(inference.embed, encoder=options.verifier)
        self._known: dict[Hashable, Person] = {}

    def read(self, enrollment: Enrollment, recording: Recording | None = None, is_named: bool = False) -> Person:
        """Clips that a user gave one name are one person. Others may be a mistake, and are compared."""
        pieces = pieces_of(enrollment)
        self._check_is_no_embedding(pieces)
        identity = _identity(pieces)
        if identity is None:  # arrays and spans are known only by their samples
            clips = read_enrollment(enrollment, recording, self._sampling_rate(pieces, recording))
            identity = bytes_digest(clip.data for clip in clips.values())
            return self._remembered((identity, is_named), lambda: self._from_clips(clips, is_named))
        return self._remembered((identity, is_named), lambda: self._from_stored(pieces, is_named))

    def encoded(self, people: Sequence[Person]) -> list[EncodedSpeaker]:
        """Each as the network takes them. Those who are new share batches."""
        new = [person for person in dict.fromkeys(people) if person.encoded is None]
        for person, encoded in zip(new, self.inference.enroll([person.audio for person in new]), strict=True):
            # By way of a saved speaker's arrays, so that audio and its saved speaker give the same samples.
            self._set_arrays(person, to_arrays(encoded))
        return [person.encoded for person in people if person.encoded]

    def voiceprint(self, person: Person) -> np.ndarray:
        """What the people of a recording are compared with."""
        return voiceprint(self._embedding(person), person.seconds)

    def enroll(self, enrollment: Enrollment) -> EnrolledSpeaker:
        """See `PS4Extractor.enroll`."""
        person = self.read(enrollment)
        arrays = to_arrays(self.encoded([person])[0])
        if self.options.verifier:
            arrays[VERIFIER_EMBEDDING] = self._embedding(person)
        return EnrolledSpeaker(arrays, person.seconds, self._encoder_fingerprints, self._verifier_fingerprints)

    def segmentation(self) -> Segmentation:
        found = _segmentation_on(self.inference.model.device)
        if isinstance(found, OSError):
            raise OSError(f"{found}. Without it, say whom to extract: --enroll or --rttm") from found
        return found

    def segmentation_if_available(self) -> Segmentation | None:
        found = _segmentation_on(self.inference.model.device)
        if isinstance(found, OSError):
            _say_once(f"{found}; so other people's turns are kept")
            return None
        return found

    def _remembered(self, key: Hashable, make: Callable[[], Person]) -> Person:
        if key not in self._known:
            self._known[key] = make()
        if len(self._known) > REMEMBERED:
            del self._known[next(iter(self._known))]
        return self._known[key]

    def _from_stored(self, pieces: list[Any], is_named: bool) -> Person:
        saved = saved_speaker(pieces)
        if saved:
            return self._from_saved(saved, name_of(pieces[0], "enrollment"))
        return self._from_clips(read_enrollment(pieces), is_named)

    def _from_clips(self, clips: dict[str, Samples], is_named: bool) -> Person:
        if len(clips) > 1 and not is_named:
            self._check_is_one(clips)
        audio = np.concatenate(list(clips.values()))
        return Person(audio, len(audio) / SAMPLE_RATE)

    def _from_saved(self, saved: EnrolledSpeaker, name: str) -> Person:
        if set(saved.encoder).isdisjoint(self._encoder_fingerprints):
            raise ValueError(
                f"{name}: this speaker was enrolled by a model with another speaker encoder; "
                "enroll them with this model, or give their audio"
            )
        if self.options.verifier and set(saved.verifier).isdisjoint(self._verifier_fingerprints):
            raise ValueError(
                f"{name}: this speaker was enrolled without this verifier; "
                "give it to model.enroll too, or give their audio"
            )
        person = Person(np.zeros(0, np.float32), saved.seconds)
        self._set_arrays(person, saved.arrays)
        return person

    def _embedding(self, person: Person) -> np.ndarray:
        if person.embedding is None:
            person.embedding = self.embed([person.audio])[0]
        return person.embedding

    def _set_arrays(self, person: Person, arrays: Mapping[str, np.ndarray]) -> None:
        person.encoded = from_arrays(arrays, self.inference.model.device)
        person.embedding = arrays.get(VERIFIER_EMBEDDING if self.options.verifier else "embedding")

    @cached_property
    def _encoder_fingerprints(self) -> list[str]:
        return encoder_fingerprints(self.inference.original)

    @cached_property
    def _verifier_fingerprints(self) -> list[str]:
        return fingerprints(self.options.verifier) if self.options.verifier else []

    def _check_is_no_embedding(self, pieces: Sequence[object]) -> None:
        size = self.inference.model.config.speaker_embedding_size
        for piece in pieces:
            is_embedding = isinstance(piece, np.ndarray | torch.Tensor) and tuple(piece.shape) in [(size,), (1, size)]
            if is_embedding or isinstance(piece, EncodedSpeaker):
                raise ValueError(
                    "enrollment: this is the speaker encoder's raw output, which only `forward` takes; "
                    "give audio, or what model.enroll(audio) returns"
                )

    def _check_is_one(self, clips: dict[str, Samples]) -> None:
        segmentation = self.segmentation_if_available()
        apart = difference(list(clips.values()), segmentation, self.embed) if segmentation else 0.0
        advice = (
            "name each, as in --enroll ann=ann.wav --enroll bob=12:03-12:15 or a dictionary for extract_tracks; "
            "if they are one person, name them with --speaker"
        )
        if apart > CLEARLY:
            raise ValueError(f"{' and '.join(clips)} are different people, but were given as one; {advice}")
        if apart > PROBABLY:
            logger.warning("%s may be different people, but are taken as one; %s", " and ".join(clips), advice)

    def _sampling_rate(self, pieces: Sequence[object], recording: Recording | None) -> int | None:
        """An enrollment array's rate. Without one of its own, it has that of the recording's array."""
        own, shared = self.options.enrollment_sampling_rate, self.options.sampling_rate
        is_array = any(isinstance(piece, np.ndarray | torch.Tensor) for piece in pieces)
        recording_is_array = recording and isinstance(recording.source, np.ndarray | torch.Tensor)
        if own is None and is_array and recording_is_array and shared not in (None, SAMPLE_RATE):
            logger.warning(
                "The enrollment array is taken to be at %d Hz too; state its own rate as enrollment_sampling_rate",
                shared,
            )
        return own or shared


def _identity(pieces: Sequence[object]) -> Hashable:
    """What tells files and enrolled speakers apart without reading them. None if there are other pieces."""
    identities: list[Hashable] = []
    for piece in pieces:
        if isinstance(piece, EnrolledSpeaker):
            identities.append(piece)
        elif isinstance(piece, str | os.PathLike) and not span_of(piece):
            status = Path(piece).expanduser().stat()
            identities.append((os.path.abspath(piece), status.st_ino, status.st_size, status.st_mtime_ns))
        else:
            return None
    return tuple(identities)


@cache
def _segmentation_on(device: torch.device) -> Segmentation | OSError:
    """A failure is kept too, so that work offline doesn't ask the Hub again for every recording."""
    try:
        return Segmentation.from_pretrained().to(device)
    except OSError as error:
        return error


@cache
def _say_once(message: str) -> None:
    logger.warning("%s", message)
