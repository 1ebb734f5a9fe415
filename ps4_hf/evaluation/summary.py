"""Means with bootstrap intervals, and the challenge's composite rank."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np

from .columns import COLUMNS
from .scoring import Row

RESAMPLES = 2000
CONFIDENCE = 0.95
RANKED = ("ter", "f1", "sim", "p808")


def summarize(rows: Sequence[Row]) -> dict[str, Any]:
    """One system's scores over everything, by corpus and by language."""
    groups: dict[str, dict[str, list[Row]]] = {"corpora": defaultdict(list), "languages": defaultdict(list)}
    for row in rows:
        groups["corpora"][row["corpus"]].append(row)
        groups["languages"][row["language"]].append(row)
    peaks = [row["peak"] for row in rows if row["peak"] is not None]
    return {
        "median_peak": round(median(peaks), 3) if peaks else None,
        "overall": _group(rows),
        **{kind: {name: _group(own) for name, own in members.items()} for kind, members in groups.items()},
    }


def _group(rows: Sequence[Row]) -> dict[str, Any]:
    statuses = Counter(row["status"] for row in rows)
    scores = {}
    for name in COLUMNS:
        by_mixture = defaultdict(list)
        for row in rows:
            if row.get(name) is not None:
                by_mixture[row["corpus"], row["mixture"]].append(row[name])
        if by_mixture:
            scores[name] = estimate(list(by_mixture.values()))
    return {"pairs": len(rows), "missing": statuses["missing"], "failed": statuses["failed"], "scores": scores}


def estimate(clusters: Sequence[Sequence[float]]) -> dict[str, Any]:
    """The mean over all values, and its percentile interval.

    The pairs of one mixture rise and fall together, so whole mixtures are resampled. One mixture gives no interval.
    """
    sums, counts = np.array([sum(values) for values in clusters]), np.array([len(values) for values in clusters])
    low = high = None
    if len(clusters) > 1:
        random, means = np.random.default_rng(0), []
        for _ in range(20):  # in parts, to bound the memory
            drawn = random.integers(len(clusters), size=(RESAMPLES // 20, len(clusters)))
            means.append(sums[drawn].sum(1) / counts[drawn].sum(1))
        low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return {"mean": float(sums.sum() / counts.sum()), "low": low, "high": high, "pairs": int(counts.sum())}


def composite_ranks(means: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    """Each system's dense rank on the four `RANKED` scores, and their mean, best first. Empty if a score is lacking."""
    if not all(name in scores for scores in means.values() for name in RANKED):
        return {}
    ranks: dict[str, dict[str, float]] = {system: {} for system in means}
    for name in RANKED:
        values = {system: round(scores[name], 9) for system, scores in means.items()}  # so that equal sums tie
        order = sorted(set(values.values()), reverse=COLUMNS[name].higher_is_better)
        for system, value in values.items():
            ranks[system][name] = order.index(value) + 1
    for own in ranks.values():
        own["composite"] = fmean(own.values())
    return dict(sorted(ranks.items(), key=lambda item: item[1]["composite"]))
