"""Each variant against the configured recipe, with an interval that covers both the test's mixtures and the seeds."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ...evaluation.summary import CONFIDENCE, estimate


@dataclass(frozen=True)
class Effect:
    mean: float
    change: float  # from the base's mean
    margin: float | None  # half the width of the change's interval, or for the base of its mean's

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and abs(self.change) > self.margin


def compare(scores: Mapping[str, np.ndarray], mixtures: Sequence[Hashable], base: str) -> dict[str, Effect]:
    """Compare one score. Each system has [seeds, pairs] of it, or [pairs] if it involves no training.

    Two errors add in quadrature. That of the test comes from resampling whole mixtures of the paired differences.
    That of training is Student's, on the variance between seeds, pooled over variants since each has so few.
    """
    trained = {name: own.mean(1) for name, own in scores.items() if own.ndim == 2}
    freedom = sum(len(means) - 1 for means in trained.values())
    spread = 0.0  # the margin of one run
    if freedom:
        variance = sum(means.var() * len(means) for means in trained.values()) / freedom
        spread = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * math.sqrt(variance)
    by_pair = {name: np.atleast_2d(own).mean(0) for name, own in scores.items()}
    effects = {}
    for name, own in by_pair.items():
        clusters = defaultdict(list)
        for mixture, value in zip(mixtures, own if name == base else own - by_pair[base], strict=True):
            clusters[mixture].append(value)
        interval, margin = estimate(list(clusters.values())), None
        if interval["low"] is not None:
            seeds = spread * math.sqrt(sum(1 / len(trained[one]) for one in {name, base} if one in trained))
            margin = math.hypot((interval["high"] - interval["low"]) / 2, seeds)
        effects[name] = Effect(float(own.mean()), float(own.mean() - by_pair[base].mean()), margin)
    return effects
