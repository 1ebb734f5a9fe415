"""Random numbers for a batch of scenes that are the same on any device, and however a step is divided."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

NOISE_SAMPLES = 1 << 22  # four minutes, from which all white noise is cut


class Draws:
    """Each call draws for all `total` scenes of a step, and returns those of the `own` range: [scenes, *shape]."""

    def __init__(self, seed: Sequence[int], total: int, own: range, device: torch.device) -> None:
        self.seed, self.total, self.own, self.device = seed, total, own, device
        self._rng = np.random.default_rng(seed)

    def uniform(self, bounds: tuple[float, float], *shape: int) -> Tensor:
        return self._own(self._rng.uniform(*bounds, (self.total, *shape)).astype(np.float32))

    def normal(self, *shape: int) -> Tensor:
        return self._own(self._rng.standard_normal((self.total, *shape), np.float32))

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self._own(self._rng.random((self.total, *shape)) < probability)

    def white_noise(self, *shape: int) -> Tensor:
        """Like `normal`, for a last dimension of many samples: only where each row starts is sent to the device."""
        *rows, samples = shape
        starts = self._own(self._rng.integers(NOISE_SAMPLES, size=(self.total, *rows, 1)))
        return _noise(self.device)[(starts + torch.arange(samples, device=self.device)) % NOISE_SAMPLES]

    def _own(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values[self.own.start : self.own.stop]).to(self.device, non_blocking=True)


@cache
def _noise(device: torch.device) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal(NOISE_SAMPLES, np.float32)).to(device)
