"""The separator's input, and the ways in which the enrollment reaches it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from .config import PS4Config
from .features import without_autocast


@dataclass(frozen=True)
class EncodedSpeaker:
    """All that the network takes from a batch of enrollments. What a model doesn't use is None.

    Attributes:
        embedding: [batch, embedding].
        context: The encoder's frames, [batch, frames, channels], for the "context" cue.
        magnitudes: The enrollment's spectrum, [batch, frames, bins], for the TF map.
        context_mask, magnitudes_mask: [batch, frames], true for a row's own frames.
    """

    embedding: Tensor
    context: Tensor | None = None
    context_mask: Tensor | None = None
    magnitudes: Tensor | None = None
    magnitudes_mask: Tensor | None = None

    def rows(self) -> list[Self]:
        """Each row as a batch of one."""
        parts = {name: part for name, part in vars(self).items() if part is not None}
        return [
            type(self)(**{name: part[row, None] for name, part in parts.items()}) for row in range(len(self.embedding))
        ]

    @classmethod
    def join(cls, speakers: Sequence[Self]) -> Self:
        """Several batches as one."""
        joined = {}
        for name, part in vars(speakers[0]).items():
            if part is not None:
                rows = [row for speaker in speakers for row in getattr(speaker, name)]
                joined[name] = pad_sequence(rows, batch_first=True)
        return cls(**joined)


def input_channels(spectrum: Tensor, speaker: EncodedSpeaker, config: PS4Config) -> Tensor:
    """What the separator sees: a spectrum, [batch, frames, bins], to [batch, frames, channels, bins]."""
    magnitudes = spectrum.abs()
    gain = (magnitudes + 1e-8) ** (config.compression - 1) if config.compression != 1 else 1.0
    channels = {
        "real": lambda: spectrum.real * gain,
        "imag": lambda: spectrum.imag * gain,
        "magnitude": lambda: magnitudes * gain,
        "tf_map": lambda: tf_map(magnitudes, speaker, config) ** config.compression,
    }
    return torch.stack([channels[name]() for name in config.input_channels], dim=2)


def tf_map(mixture: Tensor, speaker: EncodedSpeaker, config: PS4Config) -> Tensor:
    """Each frame of the mixture's magnitudes, [batch, frames, bins], explained by the enrollment's nearest frames."""
    if speaker.magnitudes is None or speaker.magnitudes_mask is None:
        raise ValueError("the speaker was encoded by another model: it lacks what the TF map needs")
    mixture = mixture**config.tf_map_power
    queries = F.normalize(mixture, dim=-1)[:, None]
    atoms = F.normalize(speaker.magnitudes**config.tf_map_power, dim=-1)[:, None]
    own = speaker.magnitudes_mask[:, None, None]
    with without_autocast(mixture):
        blend = F.scaled_dot_product_attention(queries, atoms, atoms, own, scale=config.tf_map_sharpness)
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

    def forward(self, x: Tensor, speaker: EncodedSpeaker) -> Tensor:
        """[batch, bands, frames, features] to the same."""
        embedding = speaker.embedding.to(x)
        if self.normalize:
            embedding = F.normalize(embedding)
        return x * self.gain(embedding).to(x.dtype)[:, None, None]


class ContextFusion(nn.Module):
    """Multiplies every band and frame by what it finds among the enrollment's frames."""

    def __init__(self, config: PS4Config) -> None:
        super().__init__()
        self.bands = nn.ModuleList(nn.Linear(config.speaker_channels, config.hidden_size) for _ in config.band_widths)
        self.attention = nn.MultiheadAttention(config.hidden_size, config.context_heads, batch_first=True)
        self.gain = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor, speaker: EncodedSpeaker) -> Tensor:
        """[batch, bands, frames, features] to the same."""
        if speaker.context is None or speaker.context_mask is None:
            raise ValueError("the speaker was encoded by another model: it lacks the encoder's frames")
        context, padding = speaker.context.to(x), ~speaker.context_mask.to(x.device)
        fused = []
        for project, band in zip(self.bands, x.unbind(1), strict=True):
            memory = project(context)
            found, _ = self.attention(band, memory, memory, key_padding_mask=padding, need_weights=False)
            fused.append(band * self.gain(found))
        return torch.stack(fused, dim=1)
