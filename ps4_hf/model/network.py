"""The whole network, as a transformers model: waveforms in, a waveform out."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from . import features
from .config import PS4Config
from .cues import EncodedSpeaker, input_channels
from .ecapa import Ecapa
from .measures import si_sdr_loss
from .padding import Lengths, fill_padding, lengths_if_padded, own_steps
from .separator import Separator
from .standalone import SavedWithCode


@dataclass
class PS4Output(ModelOutput):
    """What the network returns.

    Attributes:
        loss: With `labels`, minus the mean SI-SDR in dB. Rows whose label is silent are left out.
        waveform: [batch, samples], at an arbitrary gain, and zero past each row's length.
    """

    loss: Tensor | None = None
    waveform: Tensor | None = None


class PS4Network(SavedWithCode, PreTrainedModel):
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

    @classmethod
    def from_pretrained(cls, *args: Any, **options: Any) -> Any:
        """transformers' own, except that a weight that is missing, unknown or of another shape is an error."""
        wants_report = options.get("output_loading_info")
        # Mismatches are let through here, to be refused below in one line with the other faults.
        options |= {"output_loading_info": True, "ignore_mismatched_sizes": True}
        loaded: Any = super().from_pretrained(*args, **options)
        model, report = loaded
        for fault in ("missing", "unexpected", "mismatched"):
            keys = sorted(key if isinstance(key, str) else key[0] for key in report[f"{fault}_keys"])
            if keys:
                raise ValueError(
                    f"the checkpoint doesn't fit the network: {len(keys)} {fault} weights, first {keys[0]}"
                )
        if not hasattr(model, "peft_config"):  # with an adapter, peft decides what learns
            model.reset_trainable()  # loading has unfrozen the encoder
        return (model, report) if wants_report else model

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
        labels: Tensor | None = None,
    ) -> PS4Output:
        """The raw network. It expects its inputs at peak 1, as the feature extractor gives them.

        Args:
            mixture, enrollment: [batch, samples] at 16 kHz, padded on the right.
            mixture_lengths, enrollment_lengths: [batch], each row's samples before padding.
            speaker: What `encode_speaker` gave, in place of the enrollment.
            labels: The target's clean voice, of the mixture's shape. With it, the output has a `loss`.
        """
        n_fft, hop = self.config.n_fft, self.config.hop_length
        lengths = lengths_if_padded(mixture, mixture_lengths, "mixture", shortest=n_fft)
        if speaker is None:
            if enrollment is None:
                raise ValueError("give an `enrollment`, or the `speaker` that `encode_speaker` made of one")
            speaker = self.encode_speaker(enrollment, enrollment_lengths)
        if len(mixture) != len(speaker.embedding):
            raise ValueError(f"there are {len(mixture)} mixtures, but {len(speaker.embedding)} enrollments")
        if labels is not None and labels.shape != mixture.shape:
            raise ValueError(f"the labels' shape is {tuple(labels.shape)}, but the mixture's is {tuple(mixture.shape)}")
        spectrum = features.stft(self._for_transforms(mixture), n_fft, hop, lengths)
        channels = input_channels(spectrum, speaker, self.config)
        mask = self.separator(channels, speaker, features.stft_frames(lengths, hop))
        real, imaginary = mask.to(spectrum.device).unbind(2)  # a device_map may span GPUs
        masked = spectrum * torch.complex(real, imaginary)
        waveform = features.istft(masked, n_fft, hop, mixture.shape[1], lengths)
        loss = None if labels is None else si_sdr_loss(waveform, labels.to(waveform), lengths)
        return PS4Output(loss=loss, waveform=waveform)

    def encode_speaker(self, enrollment: Tensor, enrollment_lengths: Lengths = None) -> EncodedSpeaker:
        """[batch, samples] to all that `forward` needs of them, which can be kept and used again."""
        config = self.config
        lengths = lengths_if_padded(enrollment, enrollment_lengths, "enrollment", shortest=2 * config.n_fft)
        waveform = fill_padding(self._for_transforms(enrollment), lengths)
        stft_frames = features.stft_frames(lengths, config.hop_length)
        if config.speaker_features == "kaldi":
            mels = features.kaldi_fbank(waveform, config.speaker_mels)
            mel_frames = features.kaldi_frames(lengths)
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
