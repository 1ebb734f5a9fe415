"""`PS4Extractor`: the network, with the library's ways of loading and using it."""

import os
from typing import Any

from transformers import AutoConfig, AutoFeatureExtractor, AutoModel

from ..annotations import Diarization
from ..audio import Samples, Source
from ..loading.models import load_model
from ..model.config import PS4Config
from ..model.feature_extractor import PS4FeatureExtractor
from ..model.network import PS4Network
from ..teachers.speaker import SpeakerEncoder
from .enrolled import EnrolledSpeaker
from .enrollment import Enrollment
from .inference import Inference, separate
from .latency import DEFAULT_LATENCY
from .live import VoiceStream
from .options import Options
from .people import People
from .tracks import extract_voice


class PS4Extractor(PS4Network):
    """Returns the enrolled speaker's voice from a mixture.

    ```python
    model = PS4Extractor.from_pretrained("TaurenMountain/PS4")
    voice = model.extract("meeting.m4a", "alice.wav")
    ```
    """

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **options: Any) -> Any:  # type: ignore[override]
        """Load a Hub repository, a folder, a released `.pt` file, a LoRA adapter (merged) or the bundled "mini".

        The options are transformers' own, such as `revision`, `token`, `cache_dir`, `dtype` and `device_map`.
        A weight that is missing, unknown or of another shape is an error, and no pickled code is ever run.
        """
        return load_model(cls, os.fspath(pretrained_model_name_or_path), options)

    def extract(
        self,
        recording: Source,
        enrollment: Enrollment | None = None,
        *,
        diarization: Diarization | None = None,
        speaker: str | None = None,
        **options: Any,
    ) -> Samples:
        """One person's voice: float32 at 16 kHz, as long as the recording, at the level that it has there.

        Args:
            recording: A path, bytes, a binary file, an array or a tensor, of any rate and channel count.
            enrollment: The person alone: audio as above, a span of the recording ("12:03-12:15" or `(723, 735)`),
                or a list of those; or else what `enroll` returned, or its file.
            diarization, speaker: An annotation file or its turns, and the person's name in it. Only their turns
                are processed, and without an enrollment their longest solo stretches serve as one.
            options: The fields of `ps4_hf.Options`, such as `sampling_rate`, `precision` and `mute`.

        Raises:
            ValueError: The audio is bad, or the enrollment silent or too short. The message names it and the cause.
        """
        return extract_voice(self, recording, enrollment, diarization, speaker, **options)

    def enroll(
        self,
        enrollment: Enrollment,
        *,
        sampling_rate: int | None = None,
        precision: str = "auto",
        verifier: SpeakerEncoder | None = None,
    ) -> EnrolledSpeaker:
        """Encode a person once. The result, and the file that its `save` writes, then serve as their enrollment.

        Any model with this speaker encoder takes them.

        Args:
            enrollment: The person alone: audio in any form that `extract` takes, or a list of clips.
            sampling_rate, precision, verifier: As in `ps4_hf.Options`.
        """
        options = Options(sampling_rate=sampling_rate, verifier=verifier)
        return People(Inference(self, precision), options).enroll(enrollment)

    def stream(
        self,
        enrollment: Enrollment,
        *,
        sampling_rate: int | None = None,
        latency: float = DEFAULT_LATENCY,
        channels_first: bool | None = None,
        **options: Any,
    ) -> VoiceStream:
        """Extract one person live: `push` returns the voice so far, and `flush` the remainder.

        Args:
            enrollment: The person alone, as `extract` takes it, but not a span.
            sampling_rate: The chunks' rate, if it isn't 16 kHz.
            latency: The most seconds of input whose voice has not been returned yet.
            channels_first: Whether chunks are [channels, frames]. By default the first one tells.
            options: `channel`, `keep_rate`, `precision` and `enrollment_sampling_rate`, as in `ps4_hf.Options`.
        """
        return VoiceStream(self, enrollment, latency, channels_first, Options(sampling_rate=sampling_rate, **options))

    def separate(self, mixture: Samples, enrollment: Samples, precision: str = "auto") -> Samples:
        """The raw output for a whole clip, as the authors compute it: each input at peak 1, and nothing else done.

        `mixture` is [samples] or [clips, samples] at 16 kHz, and the result has its shape.
        """
        return separate(self, mixture, enrollment, precision)


AutoConfig.register(PS4Config.model_type, PS4Config)
AutoFeatureExtractor.register(PS4Config, PS4FeatureExtractor)
AutoModel.register(PS4Config, PS4Extractor)
