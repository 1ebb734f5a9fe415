"""Published figures on REAL-T DEV, and the conditions under which ours may stand beside them.

SIM needs the official ResNet34s. TER needs the Zipformers and the `final` text rule; or, for the paper's English
corpora, whisper-large-v2 and `early`. The paper's Chinese recognizer, FireRedASR, isn't supported.
"""

from collections.abc import Mapping
from typing import Any

DEV_PAIRS = {"AISHELL-4": 240, "AliMeeting": 481, "AMI": 592, "CHiME6": 545, "DipCo": 133}
DEV_LANGUAGES = {"AISHELL-4": "zh", "AliMeeting": "zh", "AMI": "en", "CHiME6": "en", "DipCo": "en"}
OVERALL = None
# The ends of the official scoring models' names, in lower case.
ENCODERS = {"en": "voxceleb-resnet34-lm", "zh": "cnceleb-resnet34-lm"}
RECOGNIZERS = {
    "final": {"en": "zipformer-gigaspeech-2023-12-12", "zh": "zipformer-multi-zh-hans-2023-9-2"},
    "early": {"en": "whisper-large-v2", "zh": "fireredasr-aed-l"},
}

CHALLENGE = "the REAL-TSE challenge"
CHALLENGE_COLUMNS = ("ter final", "ter early", "sim", "sig", "bak", "ovrl", "p808", "precision", "recall", "f1")
CHALLENGE_ROWS = {
    "BSRNN_EMB": (0.693, 0.770, 0.501, 2.15, 1.90, 1.66, 2.82, 0.780, 0.946, 0.841),
    "BSRNN_EMB_CAUSAL": (0.705, 0.788, 0.492, 2.09, 1.92, 1.63, 2.69, 0.781, 0.920, 0.829),
    "BSRNN_TFMAP": (0.703, 0.766, 0.521, 1.90, 1.66, 1.50, 2.72, 0.776, 0.946, 0.838),
    "BSRNN_TFMAP_CAUSAL": (0.652, 0.744, 0.535, 1.99, 1.72, 1.56, 2.76, 0.779, 0.952, 0.844),
}
PAPER = "arXiv 2607.08111, Table I"
PAPER_COLUMNS = ("ter early", "sim", "ovrl", "f1")  # its recognizers are inferred from its baselines' figures
PAPER_ROWS = {
    "AISHELL-4": (0.567, 0.575, 3.156, 0.900),
    "AliMeeting": (0.440, 0.633, 3.369, 0.861),
    "AMI": (0.388, 0.714, 3.549, 0.902),
    "CHiME6": (0.552, 0.567, 3.305, 0.891),
    "DipCo": (0.476, 0.622, 3.340, 0.897),
    OVERALL: (0.473, 0.631, 3.377, 0.888),
}


def comparable(
    pairs: Mapping[str, int], metrics: Mapping[str, Mapping[str, str]], columns: list[str], rule: str
) -> list[dict[str, Any]]:
    """The published rows for a run on REAL-T DEV, each with only the scores that were measured as ours were.

    Args:
        pairs: The number of pairs by corpus. A corpus counts only when it is whole.
        metrics: The scoring models' names, by metric and language.
        columns: The scores that the run has.
    """

    def is_official(metric: str, names: Mapping[str, str], languages: set[str]) -> bool:
        used = metrics.get(metric, {})
        return all(used.get(code, "").lower().replace("_", "-").endswith(names[code]) for code in languages)

    def agrees(column: str, languages: set[str]) -> bool:
        name, _, their_rule = column.partition(" ")
        if name == "ter":
            return their_rule == rule and is_official("ter", RECOGNIZERS[rule], languages)
        return is_official("sim", ENCODERS, languages) if name == "sim" else name in columns

    entries = [("PS4", PAPER, corpus, PAPER_COLUMNS, values) for corpus, values in PAPER_ROWS.items()]
    baselines = [(name, CHALLENGE, OVERALL, CHALLENGE_COLUMNS, values) for name, values in CHALLENGE_ROWS.items()]
    rows = []
    for system, source, corpus, names, values in [*entries, *baselines]:
        is_whole = pairs.get(corpus) == DEV_PAIRS[corpus] if corpus else pairs == DEV_PAIRS
        languages = {DEV_LANGUAGES[corpus]} if corpus else set(DEV_LANGUAGES.values())
        figures = zip(names, values, strict=True)
        scores = {name.split()[0]: value for name, value in figures if agrees(name, languages)}
        if is_whole and scores:
            rows.append({"system": system, "source": source, "corpus": corpus, "scores": scores})
    return rows
