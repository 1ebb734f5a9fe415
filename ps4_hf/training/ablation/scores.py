"""A test's scores, from the files that `evaluate` wrote, grouped by variant and compared with the configured recipe."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...evaluation.columns import COLUMNS
from ...evaluation.intervals import Groups, independent_groups, mean_score, paired_difference
from ...evaluation.results import MIXTURE_SCORES, SCORES
from ...io.tables import read_table
from .plan import BASE

# One transcript in which a recognizer repeats itself can outweigh all the others.
CAPPED_TER = "ter_capped"
SHOWN = {"ter": COLUMNS["ter"], CAPPED_TER: replace(COLUMNS["ter"], title="Capped TER")} | COLUMNS


@dataclass(frozen=True)
class Effect:
    """A variant's result in one score."""

    mean: float
    change: float  # from the base's mean
    margin: float | None  # half the width of the change's interval, or for the base of its mean's

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and abs(self.change) > self.margin


@dataclass(frozen=True)
class Outcome:
    """The results of one test."""

    groups: Groups
    variants: list[str]
    effects: dict[str, dict[str, Effect]]  # by column, then by variant


def read_outcome(folder: Path, systems: Mapping[str, Sequence[str]]) -> Outcome:
    """`systems` gives each variant's names in the files, one for each seed."""
    rows = defaultdict(list)
    for file in (SCORES, MIXTURE_SCORES):
        for _, row in read_table(folder / file, ["system", "mixture"]):
            rows[row["system"]].append(row)
    groups = independent_groups([(row["corpus"], row["mixture"]) for row in rows[systems[BASE][0]]])

    def scores(variant: str, column: str) -> np.ndarray:
        """[seeds, pairs]"""
        if column == CAPPED_TER:
            return np.minimum(scores(variant, "ter"), 1.0)
        return np.array([[float(row[column] or "nan") for row in rows[name]] for name in systems[variant]])

    effects: dict[str, dict[str, Effect]] = defaultdict(dict)
    for column in SHOWN:
        base = scores(BASE, column)
        for variant in systems:
            own = scores(variant, column)
            mean, change = mean_score(own, groups.labels), paired_difference(own, base, groups.labels)
            if mean and change:
                margin = mean.margin if variant == BASE else change.margin
                effects[column][variant] = Effect(mean.mean, change.mean, margin)
    return Outcome(groups, list(systems), dict(effects))
