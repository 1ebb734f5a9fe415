"""Whom to extract, with everything about them that is computed once."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import torch

from ..annotations import read_annotation, timeline, turns_of
from ..annotations.timeline import Span, Turn
from ..audio import SAMPLE_RATE, Samples
from ..backends.precision import resolve_precision
from ..model.features import at_peak
from ..teachers.speaker import SpeakerEncoder
from . import level
from .enrollment import Enrollment, clean, read_enrollment, read_spans, solo_spans, speakers_named
from .recording import Recording
from .verification import Verifier

if TYPE_CHECKING:
    from .extractor import PS4Extractor

ENROLLED = "target"  # the name of a speaker who is known only by an enrollment
PROBE = SAMPLE_RATE // 2  # samples of the enrollment that show the network's gain

Diarization: TypeAlias = str | os.PathLike[str] | Sequence[Turn]


@dataclass(frozen=True)
class Options:
    """How to extract.

    Attributes:
        precision: "auto", "float32", "bfloat16", "float16" or "int8".
        mute: Whether to mute output that sounds like someone else. A diarization's turns are never muted.
        verifier: The speaker encoder that decides it. By default, the model's own.
        keep_rate: Whether the output has the recording's sample rate instead of 16 kHz.
        rest: Whether to compute the recording without the voice too.
    """

    precision: str = "auto"
    mute: bool = True
    verifier: SpeakerEncoder | None = None
    keep_rate: bool = False
    rest: bool = False


class Target:
    """One person, as one model knows them. `turns` is when they talk, if a diarization says."""

    def __init__(
        self, model: "PS4Extractor", enrollment: Samples, options: Options, turns: list[Span] | None = None
    ) -> None:
        resolve_precision(options.precision, model.device)  # so that a wrong one is refused on silence too
        self.model, self.enrollment, self.options, self.turns = model, enrollment, options, turns

    @cached_property
    def cue(self) -> torch.Tensor:
        return self.model.enroll(self.enrollment, self.options.precision)

    @cached_property
    def usual_gain(self) -> float:
        """The gain that the output needs when the voice is alone: measured, since training doesn't fix it."""
        energy = np.cumsum(np.square(self.enrollment, dtype=np.float64))
        start = int(np.argmax(energy[PROBE - 1 :] - energy[: len(energy) - PROBE + 1]))
        probe = self.enrollment[start : start + PROBE]
        output = self.separate(probe)
        return level.matching_gain(output, probe / np.abs(probe).max()) if np.isfinite(output).all() else 0.0

    @cached_property
    def verifier(self) -> Verifier:
        if (encoder := self.options.verifier) is not None:
            device = next(encoder.parameters()).device
            return Verifier(lambda clips: encoder(at_peak(torch.from_numpy(clips)).to(device)), self.enrollment)
        embedding = self.cue if self.model.config.speaker_cue == "embedding" else None
        return Verifier(lambda clips: self.model.embed(clips, self.options.precision), self.enrollment, embedding)

    def separate(self, mixture: Samples) -> Samples:
        return self.model.separate(mixture, self.enrollment, self.options.precision, self.cue)

    def verified(self, voice: Samples, mixture: Samples) -> tuple[Samples, list[Span]]:
        """The voice with other people muted, and where they were."""
        if not self.options.mute or self.turns is not None or not voice.any():
            return voice, []
        return self.verifier.mute_strangers(voice, mixture)


def find_targets(
    model: "PS4Extractor",
    recording: Recording,
    enrollment: Enrollment | None,
    diarization: Diarization | None,
    speaker: str | None,
    options: Options,
    on_error: Callable[[ValueError], None] | None = None,
) -> dict[str, Target]:
    """The targets by name. With `on_error`, a speaker who can't be enrolled is reported and the others go on."""
    if diarization is None:
        if enrollment is None or speaker is not None:
            raise ValueError("give an enrollment, or a diarization (--rttm) in which to look up speakers")
        return {ENROLLED: Target(model, read_enrollment(enrollment, recording, recording.sampling_rate), options)}
    if isinstance(diarization, str | os.PathLike):
        origin, turns = str(diarization), turns_of(read_annotation(diarization), recording.name, diarization)
    else:
        origin, turns = "diarization", list(diarization)
    activity = {name: spans for name, spans in timeline.activity(turns).items() if name}
    names = speakers_named([turn for turn in turns if turn.speaker in activity], speaker, origin)
    if enrollment is not None:
        if speaker is None:
            raise ValueError(f"{origin}: with an enrollment too, name its speaker: one of {', '.join(activity)}")
        samples = read_enrollment(enrollment, recording, recording.sampling_rate)
        return {names[0]: Target(model, samples, options, activity[names[0]])}
    targets = {}
    solos = read_spans(recording, {name: solo_spans(turns, name, recording.info.seconds) for name in names})
    for name, samples in solos.items():
        try:
            if not len(samples):
                raise ValueError(f"{origin}: {name} never talks alone in {recording.name}; give an enrollment too")
            samples = clean(samples, f"{recording.name}, where {name} talks alone")
            targets[name] = Target(model, samples, options, activity[name])
        except ValueError as error:
            if on_error is None:
                raise
            on_error(error)
    return targets
