"""`PS4Extractor`: the whole network, as a transformers model."""

import os
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.utils import ModelOutput

from .. import features
from ..audio import Samples
from ..extras import require
from .config import PS4Config
from .cues import input_channels
from .ecapa import Ecapa
from .precision import resolve_precision, running_in
from .released import read_released
from .separator import Separator
from .sources import ModelSource, locate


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
        mixture_lengths: Tensor | None = None,
        enrollment_lengths: Tensor | None = None,
        speaker: Tensor | None = None,
    ) -> PS4Output:
        """The raw network. The released model was trained on inputs at peak 1.

        Args:
            mixture, enrollment: [batch, samples] at 16 kHz, padded on the right.
            mixture_lengths, enrollment_lengths: [batch], each row's samples before padding.
            speaker: What `encode_speaker` gave for these enrollments, to save computing it again.
        """
        if mixture.ndim != 2 or enrollment.ndim != 2 or len(mixture) != len(enrollment):
            shapes = f"{tuple(mixture.shape)} and {tuple(enrollment.shape)}"
            raise ValueError(f"mixture and enrollment must be [batch, samples] with one batch size, not {shapes}")
        lengths = [
            _lengths("mixture", mixture, mixture_lengths, self.config.n_fft),
            _lengths("enrollment", enrollment, enrollment_lengths, 2 * self.config.n_fft),
        ]
        if mixture_lengths is None and enrollment_lengths is None:
            return PS4Output(self._unpadded(mixture, enrollment, speaker))
        # Norms and LSTMs span all of time, so only rows of the same lengths can share a call.
        groups: dict[tuple[int, int], list[int]] = {}
        for row, (samples, enrolled) in enumerate(zip(*lengths, strict=True)):
            groups.setdefault((samples, enrolled), []).append(row)
        outputs: dict[int, Tensor] = {}
        for (samples, enrolled), rows in groups.items():
            cue = None if speaker is None else speaker[rows]
            waveform = self._unpadded(mixture[rows, :samples], enrollment[rows, :enrolled], cue)
            outputs.update(zip(rows, F.pad(waveform, (0, mixture.shape[1] - samples)), strict=True))
        return PS4Output(torch.stack([outputs[row] for row in range(len(mixture))]))

    def _unpadded(self, mixture: Tensor, enrollment: Tensor, speaker: Tensor | None) -> Tensor:
        config, dtype = self.config, torch.promote_types(self.dtype, torch.float32)
        spectrum = features.stft(mixture.to(dtype), config.n_fft, config.hop_length)
        channels = input_channels(spectrum, enrollment.to(dtype), config)
        mask = self.separator(channels, self.encode_speaker(enrollment) if speaker is None else speaker)
        masked = spectrum * torch.complex(*mask.unbind(2))
        return features.istft(masked, config.n_fft, config.hop_length, mixture.shape[1])

    def encode_speaker(self, enrollment: Tensor) -> Tensor:
        """Unpadded [batch, samples] to the cue: [batch, embedding], or [batch, frames, channels] for "context"."""
        config, enrollment = self.config, enrollment.to(torch.promote_types(self.dtype, torch.float32))
        if config.speaker_features == "kaldi":
            mels = features.kaldi_fbank(enrollment, config.speaker_mels)
        else:
            mels = features.log_mel(enrollment, config.n_fft, config.hop_length, config.speaker_mels)
        return self.speaker_encoder(mels, pool=config.speaker_cue == "embedding")

    @torch.inference_mode()
    def separate(
        self, mixture: Samples, enrollment: Samples, precision: str = "auto", speaker: Tensor | None = None
    ) -> Samples:
        """The raw output for a whole clip, as the authors compute it: each input at peak 1, and nothing else done.

        `mixture` is [samples] or [clips, samples] at 16 kHz, and the result has its shape.
        """
        samples = mixture.shape[-1]
        clips = F.pad(self._at_peak_one(mixture), (0, max(0, self.config.n_fft - samples)))
        enrollments = self._at_peak_one(enrollment).expand(len(clips), -1)
        cue = self.enroll(enrollment, precision) if speaker is None else speaker
        with running_in(resolve_precision(precision, self.device), self.device):
            output = self(clips, enrollments, speaker=cue.expand(len(clips), *cue.shape[1:])).waveform
        return output[:, :samples].float().numpy(force=True).reshape(mixture.shape)

    @torch.inference_mode()
    def enroll(self, enrollment: Samples, precision: str = "auto") -> Tensor:
        """The `speaker` that `separate` computes from an enrollment, for reuse over many clips."""
        dtype = resolve_precision(precision, self.device)
        training = self.speaker_encoder.training
        try:
            # The encoder's activations are unbounded, so float16's range is not safe for it.
            with running_in(torch.float32 if dtype == torch.float16 else dtype, self.device):
                self.speaker_encoder.eval()
                return self.encode_speaker(self._at_peak_one(enrollment))
        finally:
            self.speaker_encoder.train(training)

    def _at_peak_one(self, clips: Samples) -> Tensor:
        peaks = np.abs(clips).max(-1, keepdims=True)
        return torch.from_numpy(np.atleast_2d(clips / np.where(peaks > 0, peaks, 1))).to(self.device)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **options: Any) -> Any:  # type: ignore[override]
        """Load a Hub repository, a folder, a released `.pt` file, a LoRA adapter (merged) or the bundled "mini".

        The options are transformers' own, such as `revision`, `token`, `cache_dir`, `dtype` and `device_map`.
        A weight that is missing, unknown or of another shape is an error, and no pickled code is ever run.
        """
        name = os.fspath(pretrained_model_name_or_path)
        source = locate(name, options)
        wants_info = options.pop("output_loading_info", False)
        if source.is_adapter:
            model, info = cls._from_adapter(source, options)
        else:
            location = source.location if source.is_ours else None
            if not source.is_ours:
                config, state = read_released(source.released_checkpoint())
                options = {"config": config, **options, "state_dict": state}
                for key in options.keys() & config.to_dict().keys() - {"dtype"}:
                    setattr(config, key, options.pop(key))
            try:
                model, info = super().from_pretrained(
                    location, **{**options, "output_loading_info": True, "ignore_mismatched_sizes": True}
                )
            except SafetensorError as error:
                raise ValueError(f"{name}: the weights file is damaged ({error})") from error
            for kind in ("missing", "unexpected", "mismatched"):
                if keys := sorted(key if isinstance(key, str) else key[0] for key in info[f"{kind}_keys"]):
                    raise ValueError(f"{name}: does not fit the network: {len(keys)} {kind} weights, first {keys[0]}")
        model.name_or_path = model.config.name_or_path = name
        model._reset_trainable()
        return (model, info) if wants_info else model

    @classmethod
    def _from_adapter(cls, source: ModelSource, options: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        peft = require("peft", "train")
        adapter = peft.PeftConfig.from_pretrained(source.location, **source.hub_options)
        if not adapter.base_model_name_or_path:
            raise ValueError(f"{source.location}: the adapter does not name its base model")
        base_options = {**options, "revision": adapter.revision or "main", "subfolder": "", "output_loading_info": True}
        base_options.pop("adapter_kwargs", None)
        base, info = cls.from_pretrained(adapter.base_model_name_or_path, **base_options)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Found missing adapter keys")
            try:
                adapted = peft.PeftModel.from_pretrained(base, source.location, config=adapter, **source.hub_options)
            except (UserWarning, RuntimeError) as error:
                raise ValueError(f"{source.location}: the adapter does not fit {base.name_or_path}") from error
        return adapted.merge_and_unload(), info


def _lengths(name: str, batch: Tensor, lengths: Tensor | None, shortest: int) -> list[int]:
    values = [batch.shape[1]] * len(batch) if lengths is None else torch.as_tensor(lengths).tolist()
    if len(values) != len(batch) or not all(shortest <= value <= batch.shape[1] for value in values):
        raise ValueError(f"each {name} needs {shortest} samples or more within {tuple(batch.shape)}; got {values}")
    return values


AutoConfig.register(PS4Config.model_type, PS4Config)
AutoModel.register(PS4Config, PS4Extractor)
