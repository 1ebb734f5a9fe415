"""The folder of results: claiming it, and the files that a finished run leaves there."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from ..io.files import atomic
from ..io.tables import write_table, write_text
from .card import model_index
from .columns import COLUMNS
from .scoring import PairScores
from .systems import MIXTURE

CACHE = ".cache"
CLAIM = Path(CACHE, "evaluation.json")  # the dataset and the systems that the folder is for
SCORES, MIXTURE_SCORES, SUMMARY = "scores.csv", "mixture_scores.csv", "summary.json"
REPORT, MODEL_INDEX = "report.html", "model-index.yaml"
CSV_COLUMNS = (
    *("system", "corpus", "language", "mixture", "enrollment", "speaker", "status"),
    *COLUMNS,
    *("sim_mixture", "si_sdr_gain", "peak", "reference", "hypothesis", "note"),
)


def check_folder(folder: Path, dataset: str, sources: Mapping[str, str], models: Sequence[str]) -> None:
    """Refuse to replace anything but the results of this same evaluation, or of a part of it."""
    remedy = "choose another folder, or pass --overwrite"
    if (folder / CLAIM).is_file():
        earlier = json.loads((folder / CLAIM).read_text())
        if earlier["dataset"] != dataset:
            raise FileExistsError(f"{folder}: it holds results on {earlier['dataset']}; {remedy}")
        for name, source in earlier["systems"].items():
            if sources.get(name) != source:
                raise FileExistsError(f"{folder}: it holds results of {source}; name that system too, {remedy}")
        new_names = [name for name in models if name not in earlier["systems"]]
    else:
        new_names = [SCORES, MIXTURE_SCORES, SUMMARY, REPORT, MODEL_INDEX, *models]
    for name in new_names:
        if (folder / name).exists():
            raise FileExistsError(f"{folder / name}: it exists already; {remedy}")


def claim_folder(folder: Path, dataset: str, sources: Mapping[str, str]) -> None:
    write_text(folder / CLAIM, json.dumps({"dataset": dataset, "systems": sources}))


def write_results(
    folder: Path, summary: Mapping[str, Any], scores: Mapping[str, Sequence[PairScores]], report: str
) -> None:
    """No file replaces an earlier run's until all are whole."""
    names = [name for name in scores if name != MIXTURE]
    index = {"model-index": [model_index(summary, name) for name in names]}
    index = json.loads(json.dumps(index))  # without shared objects, for which YAML would write aliases
    texts = {
        SUMMARY: json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n",
        MODEL_INDEX: yaml.safe_dump(index, sort_keys=False, allow_unicode=True),
        REPORT: report,
    }
    with ExitStack() as written:
        for file, systems in ((SCORES, names), (MIXTURE_SCORES, [MIXTURE])):
            lines = [line for name in systems for line in map(_csv_line, scores[name], scores[MIXTURE])]
            write_table(written.enter_context(atomic(folder / file)), CSV_COLUMNS, lines)
        for file, text in texts.items():
            write_text(written.enter_context(atomic(folder / file)), text)


def _csv_line(scores: PairScores, unprocessed: PairScores) -> PairScores:
    gain = None if unprocessed.get("si_sdr") is None else scores["si_sdr"] - unprocessed["si_sdr"]
    cells = {**scores, "sim_mixture": unprocessed.get("sim"), "si_sdr_gain": gain}
    return {name: round(cell, 6) if isinstance(cell, float) else cell for name, cell in cells.items()}
