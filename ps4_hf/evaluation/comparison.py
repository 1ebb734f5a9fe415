"""Which of two systems is better, from their scores on the same pairs."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .columns import COLUMNS
from .intervals import paired_difference
from .scoring import PairScores, column_values
from .systems import MIXTURE

MAX_CROSS_COMPARED = 5  # systems, which make ten comparisons


def compared_systems(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each baseline and system: every two of a few systems, many against the first, and one against the mixture."""
    if len(names) == 1:
        return [(MIXTURE, names[0])]
    if len(names) <= MAX_CROSS_COMPARED:
        return list(combinations(names, 2))
    return [(names[0], name) for name in names[1:]]


def compare(system: Sequence[PairScores], baseline: Sequence[PairScores], groups: np.ndarray) -> dict[str, Any]:
    """Each score's difference, `system` minus `baseline`, and the name of the clearly better one, if either is.

    Only the pairs for which both have an output count, since a failure's score is a penalty and not a measurement.
    Leaving out its worst outputs could then make a system win, so a win must also hold with the winner's penalties.
    """
    in_system, in_baseline = (np.array([pair["status"] == "ok" for pair in side]) for side in (system, baseline))
    shared = in_system & in_baseline
    scores = {}
    for name, column in COLUMNS.items():
        ours, theirs = column_values(system, name), column_values(baseline, name)
        difference = paired_difference(ours[shared], theirs[shared], groups[shared])
        if difference is None:
            continue
        system_leads = (difference.mean > 0) == column.higher_is_better
        leader, in_other = (system, in_baseline) if system_leads else (baseline, in_system)
        penalized = paired_difference(ours[in_other], theirs[in_other], groups[in_other])
        is_clear = difference.sign and penalized and penalized.sign == difference.sign
        scores[name] = difference.to_dict() | {"better": leader[0]["system"] if is_clear else None}
    return {"pairs": int(shared.sum()), "left_out": int((~shared).sum()), "scores": scores}
