"""The scores: what each is called, which way is better, and what a pair without an output gets."""

from collections.abc import Iterable
from dataclasses import dataclass

from .signals import SI_SDR_FLOOR_DB


@dataclass(frozen=True)
class Column:
    metric: str  # the name that selects it
    title: str
    failure: float  # the score of a missing or failed output
    higher_is_better: bool = True
    decimals: int = 3

    def show(self, value: float) -> str:
        return f"{value:z.{self.decimals}f}"


COLUMNS = {
    "ter": Column("ter", "TER", 1.0, higher_is_better=False),
    "sim": Column("sim", "SIM", 0.0),
    "sig": Column("dnsmos", "SIG", 1.0, decimals=2),
    "bak": Column("dnsmos", "BAK", 1.0, decimals=2),
    "ovrl": Column("dnsmos", "OVRL", 1.0, decimals=2),
    "p808": Column("dnsmos", "P808", 1.0, decimals=2),
    "precision": Column("timing", "Precision", 0.0),
    "recall": Column("timing", "Recall", 0.0),
    "f1": Column("timing", "F1", 0.0),
    "si_sdr": Column("si_sdr", "SI-SDR (dB)", SI_SDR_FLOOR_DB, decimals=1),
    "sim2": Column("sim2", "SIM2", 0.0),
    "leak": Column("leak", "Leak (dB)", 0.0, higher_is_better=False, decimals=1),
}
METRICS = tuple(dict.fromkeys(column.metric for column in COLUMNS.values()))


def chosen_metrics(names: str | Iterable[str]) -> list[str]:
    """Checked names in their usual order, from a list or from text with commas."""
    parts = names.replace(",", " ").split() if isinstance(names, str) else names
    wanted = {part.lower().replace("-", "_") for part in parts}
    if unknown := sorted(wanted - set(METRICS)):
        raise ValueError(f"there is no metric {unknown[0]!r}: choose from {', '.join(METRICS)}")
    if not wanted:
        raise ValueError(f"no metric is chosen: choose from {', '.join(METRICS)}")
    return [name for name in METRICS if name in wanted]
