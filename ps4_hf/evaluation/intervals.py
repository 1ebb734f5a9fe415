"""Means and paired differences with their confidence intervals, for `ps4 evaluate` and `ps4 ablate`.

The pairs of one recording share a room, a microphone and their speakers, so their scores rise and fall together. The
variance of a mean therefore comes from a jackknife that leaves out one group of pairs at a time, and the interval is
Student's. With groups of equal size, that is the t-test on the groups' means. A percentile bootstrap would be too
narrow, since most tests have few recordings.

Scores are arrays of [pairs], or of [seeds, pairs] for a recipe that was trained several times. NaN is no score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..data.layout import recording_of

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the interval's width; one group of pairs gives no interval
    pairs: int

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies above or below zero, and otherwise 0."""
        if self.margin is None or abs(self.mean) <= self.margin:
            return 0
        return 1 if self.mean > 0 else -1

    def to_dict(self) -> dict[str, Any]:
        if self.margin is None:
            return {"mean": self.mean, "low": None, "high": None, "pairs": self.pairs}
        return {"mean": self.mean, "low": self.mean - self.margin, "high": self.mean + self.margin, "pairs": self.pairs}


class Groups(NamedTuple):
    """The sets of pairs that count as independent of each other."""

    unit: str  # "recordings" or "mixtures"
    labels: np.ndarray  # each pair's group, counted from 0

    @property
    def size(self) -> int:
        return int(self.labels.max()) + 1


class Variance(NamedTuple):
    """Of a mean, from one source of chance."""

    value: float
    degrees_of_freedom: float


def independent_groups(mixtures: Sequence[tuple[str, str]]) -> Groups:
    """Group pairs, each given as its corpus and mixture id, by recording. A lone recording is split by mixture."""
    recordings = [(corpus, recording_of(mixture)) for corpus, mixture in mixtures]
    unit, names = ("recordings", recordings) if len(set(recordings)) > 1 else ("mixtures", mixtures)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return Groups(unit, np.array([numbers[name] for name in names]))


def mean_score(scores: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """The mean over the pairs that have a score, if any has. `groups` labels the pairs."""
    return paired_difference(scores, np.zeros(len(groups)), groups)


def paired_difference(scores: np.ndarray, baseline: np.ndarray, groups: np.ndarray) -> Estimate | None:
    """The mean of `scores` minus `baseline` over the pairs that have a score in both, if any has.

    Each side's own variance between seeds joins that of the test, as in Welch's t-test.
    """
    scores, baseline = np.atleast_2d(scores, baseline)
    differences = scores.mean(0) - baseline.mean(0)
    shared = np.isfinite(differences)
    if not shared.any():
        return None
    differences, groups = differences[shared], groups[shared]
    margin = None
    if np.ptp(groups):
        seeds = [_between_seeds(side[:, shared]) for side in (scores, baseline) if len(side) > 1]
        margin = _margin([_between_groups(differences, groups), *seeds])
    return Estimate(float(differences.mean()), margin, len(differences))


def _between_groups(values: np.ndarray, groups: np.ndarray) -> Variance:
    _, labels, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shifts = np.bincount(labels, values - values.mean()) / (len(values) - sizes)  # of the mean, without each group
    variance = (len(sizes) - 1) * np.mean(shifts**2)
    effective_groups = sizes.sum() ** 2 / np.sum(sizes**2)  # Kish's: fewer, when a few large groups decide the mean
    return Variance(variance, max(1.0, effective_groups - 1))


def _between_seeds(scores: np.ndarray) -> Variance:
    means = scores.mean(1)
    return Variance(means.var(ddof=1) / len(means), len(means) - 1)


def _margin(variances: Sequence[Variance]) -> float:
    total = sum(variance.value for variance in variances)
    if not total:
        return 0.0
    satterthwaite = 1 / sum((value / total) ** 2 / freedom for value, freedom in variances)
    return float(stdtrit(satterthwaite, (1 + CONFIDENCE) / 2)) * math.sqrt(total)
