"""A test's scores, from the files that `evaluate` wrote, grouped by variant and compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...evaluation.columns import COLUMNS
from ...evaluation.results import MIXTURE_SCORES, SCORES
from ...io.tables import read_table
from .comparison import Effect, compare
from .plan import BASE

# One transcript in which a recognizer repeats itself can outweigh all the others.
CAPPED = "ter_capped"
SHOWN = {"ter": COLUMNS["ter"], CAPPED: replace(COLUMNS["ter"], title="Capped TER")} | COLUMNS


@dataclass(frozen=True)
class Outcome:
    pairs: int
    mixtures: int
    effects: dict[str, dict[str, Effect]]  # by column, then by variant


def read_outcome(folder: Path, systems: Mapping[str, str | Sequence[str]]) -> Outcome:
    """`systems` gives each variant's name in the files: one if it involves no training, else a list by seed."""
    rows = defaultdict(list)
    for file in (SCORES, MIXTURE_SCORES):
        for _, row in read_table(folder / file, ["system", "mixture"]):
            rows[row["system"]].append(row | {CAPPED: row["ter"] and str(min(1.0, float(row["ter"])))})
    pairs = rows[systems[BASE][0]]
    mixtures, effects = [(row["corpus"], row["mixture"]) for row in pairs], {}
    for column in SHOWN:
        values = {name: np.array([float(row[column] or "nan") for row in own]) for name, own in rows.items()}
        if (kept := np.flatnonzero(np.isfinite(list(values.values())).all(0))).size:
            scores = {
                variant: values[own][kept] if isinstance(own, str) else np.stack([values[one][kept] for one in own])
                for variant, own in systems.items()
            }
            effects[column] = compare(scores, [mixtures[index] for index in kept], BASE)
    return Outcome(len(pairs), len(set(mixtures)), effects)
