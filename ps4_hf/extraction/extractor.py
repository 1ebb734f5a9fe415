"""`PS4Extractor`: the whole network, as a transformers model."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.utils import ModelOutput

from ..audio import Samples, Source
from ..backends.precision import resolve_precision, running_in
from ..io.extras import require
from ..loading.released import read_released
from ..loading.sources import adapters_base, exact_mini, is_adapter, locate
from ..model import features
from ..model.config import PS4Config
from ..model.cues import input_channels
from ..model.ecapa import Ecapa
from ..model.padding import Lengths, in_groups, row_lengths
from ..model.separator import Separator
from ..pretrained import MINI_FOLDER

if TYPE_CHECKING:
    from ..teachers.speaker import SpeakerEncoder
    from .enrollment import Enrollment
    from .targets import Diarization


@dataclass
class PS4Output(ModelOutput):
    """`waveform` is [batch, samples], at an arbitrary gain, and zero past each row's length."""

    waveform: Tensor


class PS4Extractor(PreTrainedModel):
    """Returns the enrolled speaker's voice from a mixture.

    ```python
    model = PS4Extractor.from_pretrained("TaurenMountain/PS4")
    voice = model.extract("meeting.m4a", "alice.wav")
    ```
    """

    config: PS4Config
    main_input_name = "mixture"
    input_modalities = "audio"
    supports_gradient_checkpointing = True
    _no_split_modules = ["Separator", "Ecapa"]  # noqa: RUF012

    def __init__(self, config: PS4Config) -> None:
        super().__init__(config)
        self.speaker_encoder = Ecapa(config)
        self.separator = Separator(config)
        self.post_init()
        self._reset_trainable()

    def _init_weights(self, module: nn.Module) -> None:
        """The layers initialise themselves, and loading refuses a checkpoint that leaves any weight out."""

    def _reset_trainable(self) -> None:
        self.separator.requires_grad_(True)
        self.speaker_encoder.requires_grad_(not self.config.freeze_speaker_encoder)
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.speaker_encoder.train(mode and not self.config.freeze_speaker_encoder)
        return self

    def forward(
        self,
        mixture: Tensor,
        enrollment: Tensor,
        mixture_lengths: Lengths = None,
        enrollment_lengths: Lengths = None,
        speaker: Tensor | None = None,
    ) -> PS4Output:
        """The raw network. The released model was trained on inputs at peak 1.

        Args:
            mixture, enrollment: [batch, samples] at 16 kHz, padded on the right.
            mixture_lengths, enrollment_lengths: [batch], each row's samples before padding.
            speaker: What `encode_speaker` gave for these enrollments, to save computing it again.
        """
        lengths = row_lengths(mixture, mixture_lengths, "mixture", self.config.n_fft)
        enrolled = row_lengths(enrollment, enrollment_lengths, "enrollment", 2 * self.config.n_fft)
        if len(lengths) != len(enrolled):
            raise ValueError(f"there are {len(lengths)} mixtures, but {len(enrolled)} enrollments")
        if mixture_lengths is None and enrollment_lengths is None:
            return PS4Output(self._unpadded(mixture, enrollment, speaker))

        def run(samples: tuple[int, int], rows: list[int]) -> Tensor:
            cue = None if speaker is None else speaker[rows]
            waveform = self._unpadded(mixture[rows, : samples[0]], enrollment[rows, : samples[1]], cue)
            return F.pad(waveform, (0, mixture.shape[1] - samples[0]))

        return PS4Output(torch.stack(in_groups(run, zip(lengths, enrolled, strict=True))))

    def _unpadded(self, mixture: Tensor, enrollment: Tensor, speaker: Tensor | None) -> Tensor:
        config, dtype = self.config, torch.promote_types(self.dtype, torch.float32)
        spectrum = features.stft(mixture.to(dtype), config.n_fft, config.hop_length)
        channels = input_channels(spectrum, enrollment.to(dtype), config)
        mask = self.separator(channels, self.encode_speaker(enrollment) if speaker is None else speaker)
        masked = spectrum * torch.complex(*mask.to(spectrum.device).unbind(2))  # a device_map may span GPUs
        return features.istft(masked, config.n_fft, config.hop_length, mixture.shape[1])

    def encode_speaker(self, enrollment: Tensor) -> Tensor:
        """Unpadded [batch, samples] to the cue: [batch, embedding], or [batch, frames, channels] for "context"."""
        return self.speaker_encoder(self._speaker_features(enrollment), pool=self.config.speaker_cue == "embedding")

    def _speaker_features(self, waveform: Tensor) -> Tensor:
        config, waveform = self.config, waveform.to(torch.promote_types(self.dtype, torch.float32))
        if config.speaker_features == "kaldi":
            return features.kaldi_fbank(waveform, config.speaker_mels)
        return features.log_mel(waveform, config.n_fft, config.hop_length, config.speaker_mels)

    def extract(
        self,
        recording: Source,
        enrollment: "Enrollment | None" = None,
        *,
        diarization: "Diarization | None" = None,
        speaker: str | None = None,
        sampling_rate: int | None = None,
        precision: str = "auto",
        mute: bool = True,
        verifier: "SpeakerEncoder | None" = None,
        keep_rate: bool = False,
    ) -> Samples:
        """One person's voice: float32 at 16 kHz, as long as the recording, at the level that it has there.

        Args:
            recording: A path, bytes, a binary file, an array or a tensor, of any rate and channel count.
            enrollment: The person alone: audio as above, a span of the recording ("12:03-12:15" or `(723, 735)`),
                or a list of those.
            diarization, speaker: An annotation file or its turns, and the person's name in it. Only their turns
                are processed, and without an enrollment their longest solo stretches serve as one.
            sampling_rate: The rate of the arrays and tensors given, if it isn't 16 kHz.
            precision: "auto" (the fastest float that the hardware has), "float32", "bfloat16", "float16" or "int8".
            mute: Whether to mute output that sounds like someone else. The seconds muted are logged.
            verifier: The speaker encoder that decides it, in place of the model's own.
            keep_rate: Whether to return the recording's sample rate instead of 16 kHz.

        Raises:
            ValueError: The audio is bad, or the enrollment silent or too short. The message names it and the cause.
        """
        from .tracks import extract_tracks  # which builds on this module

        if diarization is not None and speaker is None:
            raise ValueError("name the `speaker` to extract, or call `extract_tracks` for everyone in the diarization")
        options = {"precision": precision, "mute": mute, "verifier": verifier, "keep_rate": keep_rate}
        who = {"diarization": diarization, "speaker": speaker, "sampling_rate": sampling_rate}
        (track,) = extract_tracks(self, recording, enrollment, **who, **options).values()  # type: ignore[arg-type]
        return track.audio

    def separate(
        self, mixture: Samples, enrollment: Samples, precision: str = "auto", speaker: Tensor | None = None
    ) -> Samples:
        """The raw output for a whole clip, as the authors compute it: each input at peak 1, and nothing else done.

        `mixture` is [samples] or [clips, samples] at 16 kHz, and the result has its shape.
        `speaker` is what `enroll` gave, to save computing it again.
        """
        samples = mixture.shape[-1]
        cue = self.enroll(enrollment, precision) if speaker is None else speaker
        with self._inference(precision):
            clips = F.pad(self._at_peak_one(mixture), (0, max(0, self.config.n_fft - samples)))
            enrollments = self._at_peak_one(enrollment).expand(len(clips), -1)
            output = self(clips, enrollments, speaker=cue.expand(len(clips), *cue.shape[1:])).waveform
        return output[:, :samples].float().numpy(force=True).reshape(mixture.shape)

    def enroll(self, enrollment: Samples, precision: str = "auto") -> Tensor:
        """`encode_speaker` for inference, on one clip at any level."""
        with self._inference(precision, encoder=True):
            return self.encode_speaker(self._at_peak_one(enrollment))

    def embed(self, clips: Samples, precision: str = "auto") -> Tensor:
        """The speaker encoder's embeddings, for comparing voices: [clips, samples] to [clips, embedding]."""
        with self._inference(precision, encoder=True):
            return self.speaker_encoder(self._speaker_features(self._at_peak_one(clips)))

    @contextmanager
    def _inference(self, precision: str, encoder: bool = False) -> Iterator[None]:
        dtype, training = resolve_precision(precision, self.device), self.speaker_encoder.training
        if encoder and dtype == torch.float16:  # the encoder's activations are unbounded, and could leave its range
            dtype = torch.float32
        if training:  # its batch statistics must neither count nor change
            self.speaker_encoder.eval()
        try:
            with torch.inference_mode(), running_in(dtype, self.device):
                yield
        finally:
            if training:
                self.speaker_encoder.train()

    def _at_peak_one(self, clips: Samples) -> Tensor:
        """On the model's device, and in float32: NumPy's usual float64 doesn't exist on MPS."""
        return features.at_peak(torch.from_numpy(np.array(clips, np.float32, ndmin=2))).to(self.device)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **options: Any) -> Any:  # type: ignore[override]
        """Load a Hub repository, a folder, a released `.pt` file, a LoRA adapter (merged) or the bundled "mini".

        The options are transformers' own, such as `revision`, `token`, `cache_dir`, `dtype` and `device_map`.
        A weight that is missing, unknown or of another shape is an error, and no pickled code is ever run.
        """
        name = os.fspath(pretrained_model_name_or_path)
        path = locate(name, options)
        options.pop("subfolder", None)  # the path has it
        wants_info = options.pop("output_loading_info", False)
        if is_adapter(path):
            model, info = cls._from_adapter(path, name, options)
        else:
            if path.is_file():
                config, state = read_released(path)
                options = {"config": config, **options, "state_dict": state}
                for key in options.keys() & config.to_dict().keys() - {"dtype"}:
                    setattr(config, key, options.pop(key))
            try:
                # Mismatches are let through here, to be refused below in one line with the other faults.
                options |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
                model, info = super().from_pretrained(None if path.is_file() else path, **options)  # type: ignore[misc]
            except SafetensorError as error:
                raise ValueError(f"{name}: the weights file is damaged ({error})") from error
            for kind in ("missing", "unexpected", "mismatched"):
                if keys := sorted(key if isinstance(key, str) else key[0] for key in info[f"{kind}_keys"]):
                    raise ValueError(f"{name}: does not fit the network: {len(keys)} {kind} weights, first {keys[0]}")
        model.name_or_path, model.config.name_or_path = exact_mini() if path == MINI_FOLDER else name, name
        model._reset_trainable()
        return (model, info) if wants_info else model

    @classmethod
    def _from_adapter(cls, folder: Path, name: str, options: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        peft = require("peft", "train")
        adapter = peft.PeftConfig.from_pretrained(str(folder))
        if not adapter.base_model_name_or_path:
            raise ValueError(f"{name}: the adapter does not name its base model")
        base_options = {**options, "revision": adapter.revision or "main", "output_loading_info": True}
        base_options.pop("adapter_kwargs", None)
        base, info = cls.from_pretrained(adapters_base(adapter.base_model_name_or_path, name), **base_options)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Found missing adapter keys")
            try:
                adapted = peft.PeftModel.from_pretrained(base, folder, config=adapter)
            except (UserWarning, RuntimeError) as error:
                raise ValueError(f"{name}: the adapter does not fit {base.name_or_path}") from error
        return adapted.merge_and_unload(), info


AutoConfig.register(PS4Config.model_type, PS4Config)
AutoModel.register(PS4Config, PS4Extractor)
