"""The separator's input, and the ways in which the enrollment reaches it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backends.tiling import Whole
from .config import PS4Config
from .features import stft


def input_channels(spectrum: Tensor, enrollment: Tensor, config: PS4Config) -> Tensor:
    """What the separator sees: a spectrum and the enrollment's waveform to [batch, frames, channels, bins]."""
    magnitudes = spectrum.abs()
    gain = (magnitudes + 1e-8) ** (config.compression - 1) if config.compression != 1 else 1.0
    channels = {
        "real": lambda: spectrum.real * gain,
        "imag": lambda: spectrum.imag * gain,
        "magnitude": lambda: magnitudes * gain,
        "tf_map": lambda: tf_map(magnitudes, enrollment, config) ** config.compression,
    }
    return torch.stack([channels[name]() for name in config.input_channels], dim=2)


def tf_map(mixture: Tensor, enrollment: Tensor, config: PS4Config) -> Tensor:
    """Each frame of the mixture, explained by the enrollment's most similar frames.

    Takes the mixture's magnitudes, [batch, frames, bins], and the enrollment's waveform. Returns magnitudes.
    """
    enrollment = stft(enrollment, config.n_fft, config.hop_length).abs()
    mixture = mixture**config.tf_map_power
    queries, atoms = (F.normalize(x, dim=-1)[:, None] for x in (mixture, enrollment**config.tf_map_power))
    with torch.autocast(mixture.device.type, enabled=False):
        blend = F.scaled_dot_product_attention(queries, atoms, atoms, scale=config.tf_map_sharpness)
    shape = F.normalize(blend[:, 0], dim=-1)
    return (shape * (shape * mixture).sum(-1, keepdim=True)) ** (1 / config.tf_map_power)


class EmbeddingFusion(nn.Module):
    """Multiplies every band and frame by a projection of the speaker embedding."""

    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.normalize = config.normalize_embedding
        self.gain = nn.Linear(config.speaker_embedding_size, config.hidden_size)
        nn.init.zeros_(self.gain.weight)  # a new model starts by leaving the features as they are
        nn.init.ones_(self.gain.bias)

    def forward(self, x: Tensor, speaker: Tensor, tiling: Whole) -> Tensor:
        """[batch, bands, frames, features] and [batch, embedding] to the shape of the first."""
        return x * self.gain(F.normalize(speaker) if self.normalize else speaker)[:, None, None]


class ContextFusion(nn.Module):
    """Multiplies every band and frame by what it finds among the enrollment's frames."""

    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.bands = nn.ModuleList(nn.Linear(config.speaker_channels, config.hidden_size) for _ in config.band_widths)
        self.attention = nn.MultiheadAttention(config.hidden_size, config.context_heads, batch_first=True)
        self.gain = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor, speaker: Tensor, tiling: Whole) -> Tensor:
        """[batch, bands, frames, features] and [batch, enrollment frames, channels] to the shape of the first."""

        def fuse(project: nn.Module, band: Tensor) -> Tensor:
            memory = project(speaker)
            return band * self.gain(self.attention(band, memory, memory, need_weights=False)[0])

        return torch.stack(tiling.map(fuse, self.bands, x.unbind(1)), dim=1)
