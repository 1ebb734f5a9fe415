"""When each token is said, from where Whisper's decoder attends. This is the method of Whisper's own word times."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import median_filter
from torch import Tensor

FRAME_SECONDS = 0.02  # of the encoder's output


class Attention:
    """The cross-attention of the heads that follow the time. Asked for it, transformers would keep every head's."""

    def __init__(self, model: Any) -> None:
        self.layers = [layer.encoder_attn for layer in model.get_decoder().layers]
        self.smoothing = model.config.median_filter_width
        self.heads: dict[int, list[int]] = {}
        for layer, head in getattr(model.generation_config, "alignment_heads", None) or []:
            self.heads.setdefault(layer, []).append(head)
        if not self.heads or max(self.heads) >= len(self.layers):  # a distilled model may list its teacher's
            upper = range(len(self.layers) // 2, len(self.layers))
            self.heads = {layer: list(range(model.config.decoder_attention_heads)) for layer in upper}
        self.kept: dict[tuple[int, str], Tensor] = {}

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Keep the queries and keys of a pass over one row."""
        with ExitStack() as hooks:
            for layer in self.heads:
                for name in ("q_proj", "k_proj"):
                    keep = partial(self._keep, layer, name)
                    hooks.enter_context(getattr(self.layers[layer], name).register_forward_hook(keep))
            yield

    def _keep(self, layer: int, name: str, module: object, inputs: object, output: Tensor) -> None:
        by_head = output[0].unflatten(-1, (self.layers[layer].num_heads, -1)).transpose(0, 1)
        self.kept[layer, name] = by_head[self.heads[layer]].float()

    def starts(self, first: int, seconds: float) -> list[float]:
        """When the token that each position predicts begins, for the positions from `first`."""
        frames, total = max(1, round(seconds / FRAME_SECONDS)), np.zeros(())
        for layer in self.heads:
            scores = self.kept[layer, "q_proj"] @ self.kept[layer, "k_proj"][:, :frames].mT
            weights = (scores * self.layers[layer].scaling).softmax(-1)
            weights = (weights - weights.mean(1, keepdim=True)) / weights.std(1, keepdim=True).clamp(min=1e-12)
            total = total + median_filter(weights[:, first:].cpu().numpy(), (1, 1, self.smoothing)).sum(0)
        return [FRAME_SECONDS * frame for frame in first_frames(total)]


def first_frames(scores: np.ndarray) -> list[int]:
    """Dynamic time warping: where the best path through [tokens, frames], corner to corner, enters each token."""
    sums = scores.cumsum(1, dtype=np.float64)
    best, entries = sums[0], []
    for own, summed in zip(scores[1:], sums[1:], strict=True):
        before = np.append(-np.inf, best[:-1])  # the previous token ends a frame earlier, or else in this frame
        entries.append((np.maximum(best, before) + own - summed, before >= best))
        best = np.maximum.accumulate(entries[-1][0]) + summed
    frames, last = [], scores.shape[1] - 1
    for gains, is_diagonal in reversed(entries):
        frames.append(int(gains[: last + 1].argmax()))
        last = frames[-1] - int(is_diagonal[frames[-1]])
    return [0, *reversed(frames)]
