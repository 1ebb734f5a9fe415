"""The scores: what each is called and means, which way is better, and what a pair without an output gets."""

from collections.abc import Iterable
from dataclasses import dataclass

from .signals import SI_SDR_FLOOR_DB


@dataclass(frozen=True)
class Column:
    metric: str  # the name that selects it
    title: str
    meaning: str
    failure: float  # the score of a missing or failed output
    higher_is_better: bool = True
    decimals: int = 3

    @property
    def heading(self) -> str:
        return f"{self.title} {'↑' if self.higher_is_better else '↓'}"

    def show(self, value: float, margin: float | None = None, signed: bool = False) -> str:
        text = f"{value:{'+' if signed else '-'}z.{self.decimals}f}"
        return text if margin is None else f"{text} ± {self.show(margin)}"


COLUMNS = {
    "ter": Column(
        "ter",
        "TER",
        "Token error rate: a speech recognizer's errors on the output, per word that the target said (per character "
        "in Chinese). 0 is perfect, and extra words can take it above 1.",
        failure=1.0,
        higher_is_better=False,
    ),
    "sim": Column(
        "sim",
        "SIM",
        "Speaker similarity: how much the output sounds like the voice in the enrollment, as the cosine between their "
        "speaker embeddings. It is at most 1.",
        failure=0.0,
    ),
    "sig": Column(
        "dnsmos",
        "SIG",
        "How undistorted the speech sounds, from 1 to 5, as the model DNSMOS predicts that listeners would rate it.",
        failure=1.0,
        decimals=2,
    ),
    "bak": Column(
        "dnsmos", "BAK", "How little the background intrudes, from 1 to 5, by DNSMOS.", failure=1.0, decimals=2
    ),
    "ovrl": Column(
        "dnsmos",
        "OVRL",
        "Overall quality, from 1 to 5, by DNSMOS. It doesn't know whose voice is wanted.",
        failure=1.0,
        decimals=2,
    ),
    "p808": Column(
        "dnsmos",
        "P808",
        "Overall quality, from 1 to 5, by a second DNSMOS model that learned from ITU-T P.808 listening tests.",
        failure=1.0,
        decimals=2,
    ),
    "precision": Column(
        "timing",
        "Precision",
        "The share of the speech detected in the output that falls within the target's turns, from 0 to 1.",
        failure=0.0,
    ),
    "recall": Column(
        "timing",
        "Recall",
        "The share of the target's turns in which speech is detected in the output, from 0 to 1.",
        failure=0.0,
    ),
    "f1": Column(
        "timing",
        "F1",
        "Whether the output speaks when the target does, and only then: the harmonic mean of precision and recall.",
        failure=0.0,
    ),
    "si_sdr": Column(
        "si_sdr",
        "SI-SDR (dB)",
        "Scale-invariant signal-to-distortion ratio: how far the target's clean waveform stands above everything else "
        "in the output. It is low for a model that shifts the phase, however good that sounds.",
        failure=SI_SDR_FLOOR_DB,
        decimals=1,
    ),
    "sim2": Column(
        "sim2",
        "SIM2",
        "Speaker similarity by a second encoder, to another clip of the target than the one that the system was given.",
        failure=0.0,
    ),
    "leak": Column(
        "leak",
        "Leak (dB)",
        "How loud the output is while the target is silent, relative to its level while the target speaks. At 0 it is "
        "just as loud.",
        failure=0.0,
        higher_is_better=False,
        decimals=1,
    ),
}
METRICS = tuple(dict.fromkeys(column.metric for column in COLUMNS.values()))


def chosen_metrics(names: str | Iterable[str]) -> list[str]:
    """Checked names in their usual order, from a list or from text with commas."""
    parts = names.replace(",", " ").split() if isinstance(names, str) else names
    chosen = {part.lower().replace("-", "_") for part in parts}
    unknown = chosen - set(METRICS)
    if unknown:
        raise ValueError(f"there is no metric {min(unknown)!r}: choose from {', '.join(METRICS)}")
    if not chosen:
        raise ValueError(f"no metric is chosen: choose from {', '.join(METRICS)}")
    return [name for name in METRICS if name in chosen]
