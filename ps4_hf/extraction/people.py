"""Enrolled people as one model knows them, and the models that tell people apart."""

import logging
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from ..audio import SAMPLE_RATE, Samples
from ..io.provenance import bytes_digest
from ..model.cues import EncodedSpeaker
from ..speakers import Embed, Voiceprint
from ..speakers.matching import CLEARLY, PROBABLY, difference
from ..teachers.segmentation import Segmentation
from .enrollment import Enrollment, pieces_of, read_enrollment
from .inference import Inference
from .options import Options
from .recording import Recording

logger = logging.getLogger(__name__)

REMEMBERED = 256  # people; a folder or a dataset brings the same ones again and again


@dataclass(eq=False)
class Person:
    """An enrollment, and what `People.encode` makes of it."""

    enrollment: Samples
    speaker: EncodedSpeaker | None = None
    voiceprint: Voiceprint | None = None


class People:
    def __init__(self, inference: Inference, options: Options) -> None:
        self.inference, self.options = inference, options
        self.embed: Embed = partial(inference.embed, encoder=options.verifier)
        self._known: dict[str, Person] = {}

    def read(self, enrollment: Enrollment, recording: Recording, is_named: bool) -> Person:
        """Clips that a user gave one name are one person. Others may be a mistake, and are compared."""
        clips = read_enrollment(enrollment, recording, self._sampling_rate(enrollment, recording))
        key = bytes_digest(clip.data for clip in clips.values())
        if key not in self._known:
            if len(clips) > 1 and not is_named:
                self._check_is_one(clips)
            if len(self._known) == REMEMBERED:
                del self._known[next(iter(self._known))]
            self._known[key] = Person(np.concatenate(list(clips.values())))
        return self._known[key]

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

    def encode(self, people: list[Person]) -> None:
        """Encode, in shared batches, those who haven't been."""
        new = [person for person in dict.fromkeys(people) if person.speaker is None]
        for person, speaker in zip(new, self.inference.enroll([person.enrollment for person in new]), strict=True):
            person.speaker = speaker
            embed = self.embed if self.options.verifier else partial(_own_embedding, speaker)
            person.voiceprint = Voiceprint(person.enrollment, embed)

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

    def _sampling_rate(self, enrollment: Enrollment, recording: Recording) -> int | None:
        """An enrollment array's rate. Without one of its own, it has that of the recording's array."""
        own, shared = self.options.enrollment_sampling_rate, self.options.sampling_rate
        is_bare = any(isinstance(piece, np.ndarray | torch.Tensor) for piece in pieces_of(enrollment))
        could_differ = isinstance(recording.source, np.ndarray | torch.Tensor) and shared not in (None, SAMPLE_RATE)
        if own is None and is_bare and could_differ:
            logger.warning(
                "The enrollment array is taken to be at %d Hz too; state its own rate as enrollment_sampling_rate",
                shared,
            )
        return own or shared


def _own_embedding(speaker: EncodedSpeaker, _clips: object) -> np.ndarray:
    return speaker.embedding.float().numpy(force=True)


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
