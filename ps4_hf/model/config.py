"""The one network's settings. The defaults are the released PS4 model."""

import os
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from .feature_extractor import PS4FeatureExtractor
from .features import FLOAT32_EPS
from .standalone import AUTO_MAP, SavedWithCode

INPUT_CHANNELS = ("real", "imag", "magnitude", "tf_map")
SPEAKER_FEATURES = ("log_mel", "kaldi")
SPEAKER_CUES = ("embedding", "context")
RES2_GROUPS = 8


@strict
class PS4Config(SavedWithCode, PreTrainedConfig):
    """A band-split RNN conditioned on an ECAPA-TDNN's view of the enrollment.

    Attributes:
        n_fft, hop_length: The transform's frame and step, in samples.
        band_widths: Frequency bins per band, from low to high. They sum to `n_fft // 2 + 1`.
        input_channels: What the separator sees of each bin, from `INPUT_CHANNELS`.
        compression: The power to which the magnitudes of those channels are raised.
        tf_map_power, tf_map_sharpness: The TF map compares magnitudes raised to this power, and multiplies
            the similarities by this sharpness before its softmax.
        hidden_size, lstm_size, num_blocks: Features per band, LSTM units each way, and pairs of LSTMs.
        block_norm_eps: Epsilon of the norms before the LSTMs.
        mask_sizes: The hidden layers of each band's mask network.
        speaker_features: The encoder's input: PS4's "log_mel", on the transform's frames, or "kaldi".
        speaker_channels, speaker_embedding_size: The encoder's width, and its embedding's.
        speaker_cue: What multiplies the features: the pooled "embedding", or attention over the
            encoder's frames ("context") with `context_heads` heads.
        normalize_embedding: Whether the embedding is scaled to length 1 before it is projected.
        fused_blocks: How many blocks, from the first, have the cue multiplied in before them.
        freeze_speaker_encoder: Whether the encoder keeps its weights and statistics in training.
    """

    model_type = "ps4"

    n_fft: int = 512
    hop_length: int = 128
    band_widths: list[int] | tuple[int, ...] = (3,) * 15 + (6,) * 10 + (16,) * 5 + (64, 8)
    input_channels: list[str] | tuple[str, ...] = ("real", "imag")
    compression: float | int = 1.0
    tf_map_power: float | int = 1.0
    tf_map_sharpness: float | int = 1.0
    hidden_size: int = 128
    lstm_size: int = 256
    num_blocks: int = 6
    block_norm_eps: float = FLOAT32_EPS
    mask_sizes: list[int] | tuple[int, ...] = (512, 512)
    speaker_features: str = "log_mel"
    speaker_mels: int = 80
    speaker_channels: int = 512
    speaker_embedding_size: int = 192
    speaker_cue: str = "embedding"
    context_heads: int = 2
    normalize_embedding: bool = False
    fused_blocks: int = 1
    freeze_speaker_encoder: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        self.band_widths = list(self.band_widths)
        self.mask_sizes = list(self.mask_sizes)
        self.input_channels = list(self.input_channels)
        bins = self.n_fft // 2 + 1
        rules = {
            "band_widths": (sum(self.band_widths) == bins, f"sum to the {bins} bins of n_fft={self.n_fft}"),
            "hop_length": (0 < self.hop_length <= self.n_fft // 2, "be between 1 and half of n_fft"),
            "input_channels": (set(self.input_channels) <= set(INPUT_CHANNELS), f"be among {INPUT_CHANNELS}"),
            "speaker_features": (self.speaker_features in SPEAKER_FEATURES, f"be one of {SPEAKER_FEATURES}"),
            "speaker_cue": (self.speaker_cue in SPEAKER_CUES, f"be one of {SPEAKER_CUES}"),
            "speaker_channels": (self.speaker_channels % RES2_GROUPS == 0, f"be a multiple of {RES2_GROUPS}"),
            "fused_blocks": (1 <= self.fused_blocks <= self.num_blocks, "be between 1 and num_blocks"),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise ValueError(f"{name} is {getattr(self, name)!r}, but must {rule}")
        super().__post_init__(**kwargs)

    def to_diff_dict(self) -> dict[str, Any]:
        """What config.json holds. `auto_map` describes the folder, so it stays out of the model's own settings."""
        return super().to_diff_dict() | {"auto_map": dict(AUTO_MAP)}

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], push_to_hub: bool = False, **options: Any
    ) -> None:
        """Write config.json and what its `auto_map` names: the code and the feature extractor.

        Every way of saving or pushing a model calls this, in the main process and before the weights are written.
        """
        PS4FeatureExtractor().save_pretrained(save_directory)
        super().save_pretrained(save_directory, push_to_hub, **options)
