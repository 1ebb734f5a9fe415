"""How to extract. Python, the command, the pipeline and the page all fill this one record."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..teachers.speaker import SpeakerEncoder


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `extract`, `extract_tracks`, `diarize` and the pipeline.

    Attributes:
        sampling_rate: The rate of a recording that is an array or a tensor, if it isn't 16 kHz.
        enrollment_sampling_rate: The same for enrollments. Without it they take `sampling_rate`.
        channel: The recording's one channel to use, from 1. By default they are mixed.
        track: Its sound track to use, from 1. By default it is the one that a player takes.
        num_speakers: How many people talk in it, if that is known.
        mute: Whether to silence the turns in which only other people than an enrolled one talk.
        verifier: The speaker encoder that tells people apart, in place of the model's own: a ResNet34 or CAM++ from
            `ps4_hf.teachers.speaker.SpeakerEncoder.from_pretrained`.
        keep_rate: Whether the output has the recording's sample rate instead of 16 kHz. The voice still ends at 8 kHz.
        rest: Whether to compute the recording without each voice too. Mixed down, it and the voice add up to the
            recording, if the model keeps the phase.
        precision: "auto" (the fastest float that the hardware has), "float32", "bfloat16", "float16" or "int8".
            One that the hardware lacks is an error, since emulating it is many times slower.
        batch_size: The most clips of up to 30 s in one pass. By default it follows the device and its free memory.
    """

    sampling_rate: int | None = None
    enrollment_sampling_rate: int | None = None
    channel: int | None = None
    track: int | None = None
    num_speakers: int | None = None
    mute: bool = True
    verifier: "SpeakerEncoder | None" = None
    keep_rate: bool = False
    rest: bool = False
    precision: str = "auto"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("channel", "track", "num_speakers", "batch_size"):
            value = getattr(self, name)
            if value is not None and value < 1:
                raise ValueError(f"{name} is {value}, but it counts from 1")
