"""The whole network, as a transformers model: waveforms in, a waveform out."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from . import features
from .config import PS4Config
from .cues import EncodedSpeaker, input_channels
from .ecapa import Ecapa
from .padding import Lengths, fill_padding, lengths_if_padded, own_steps
from .separator import Separator


@dataclass
class PS4Output(ModelOutput):
    """`waveform` is [batch, samples], at an arbitrary gain, and zero past each row's length."""

    waveform: Tensor


class PS4Network(PreTrainedModel):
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
        self.reset_trainable()

    def _init_weights(self, module: nn.Module) -> None:
        """The layers initialise themselves, and loading refuses a checkpoint that leaves any weight out."""

    def reset_trainable(self) -> None:
        """Let the separator learn, and the speaker encoder too unless the config freezes it."""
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
        enrollment: Tensor | None = None,
        mixture_lengths: Lengths = None,
        enrollment_lengths: Lengths = None,
        speaker: EncodedSpeaker | None = None,
    ) -> PS4Output:
        """The raw network. The released model was trained on inputs at peak 1.

        Args:
            mixture, enrollment: [batch, samples] at 16 kHz, padded on the right.
            mixture_lengths, enrollment_lengths: [batch], each row's samples before padding.
            speaker: What `encode_speaker` gave, in place of the enrollment.
        """
        n_fft, hop = self.config.n_fft, self.config.hop_length
        lengths = lengths_if_padded(mixture, mixture_lengths, "mixture", shortest=n_fft)
        if speaker is None:
            if enrollment is None:
                raise ValueError("give an `enrollment`, or the `speaker` that `encode_speaker` made of one")
            speaker = self.encode_speaker(enrollment, enrollment_lengths)
        if len(mixture) != len(speaker.embedding):
            raise ValueError(f"there are {len(mixture)} mixtures, but {len(speaker.embedding)} enrollments")
        spectrum = features.stft(self._for_transforms(mixture), n_fft, hop, lengths)
        channels = input_channels(spectrum, speaker, self.config)
        mask = self.separator(channels, speaker, features.stft_frames(lengths, hop))
        masked = spectrum * torch.complex(*mask.to(spectrum.device).unbind(2))  # a device_map may span GPUs
        return PS4Output(features.istft(masked, n_fft, hop, mixture.shape[1], lengths))

    def encode_speaker(self, enrollment: Tensor, enrollment_lengths: Lengths = None) -> EncodedSpeaker:
        """[batch, samples] to all that `forward` needs of them, which can be kept and used again."""
        config = self.config
        lengths = lengths_if_padded(enrollment, enrollment_lengths, "enrollment", shortest=2 * config.n_fft)
        waveform = fill_padding(self._for_transforms(enrollment), lengths)
        stft_frames = features.stft_frames(lengths, config.hop_length)
        if config.speaker_features == "kaldi":
            mels, mel_frames = features.kaldi_fbank(waveform, config.speaker_mels), features.kaldi_frames(lengths)
        else:
            mels = features.log_mel(waveform, config.n_fft, config.hop_length, config.speaker_mels, lengths)
            mel_frames = stft_frames
        embedding, context = self.speaker_encoder(mels, mel_frames)
        parts: dict[str, Tensor] = {}
        if config.speaker_cue == "context":
            parts.update(context=context, context_mask=_mask(context, mel_frames))
        if "tf_map" in config.input_channels:
            magnitudes = features.stft(waveform, config.n_fft, config.hop_length, lengths).abs()
            parts.update(magnitudes=magnitudes, magnitudes_mask=_mask(magnitudes, stft_frames))
        return EncodedSpeaker(embedding, **parts)

    def _for_transforms(self, waveform: Tensor) -> Tensor:
        """Spectra are computed in float32 at least, whatever the weights are stored in."""
        return waveform.to(torch.promote_types(self.dtype, torch.float32))


def _mask(frames: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return torch.ones_like(frames[..., 0], dtype=torch.bool)
    return own_steps(lengths, frames.shape[1])
