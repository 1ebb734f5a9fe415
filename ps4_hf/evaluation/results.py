"""The folder of results: claiming it, and the files that a finished run leaves there."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from .. import __version__
from ..io.files import atomic
from ..io.provenance import digest
from ..io.tables import write_table, write_text
from . import published, report, summary
from .card import model_index
from .columns import COLUMNS
from .judges import Panel
from .pairs import Benchmark
from .scoring import Row, Scorer
from .systems import MIXTURE, System

CACHE = ".cache"
SCORES, MIXTURE_SCORES, SUMMARY = "scores.csv", "mixture_scores.csv", "summary.json"
REPORT, MODEL_INDEX = "report.html", "model-index.yaml"
CSV_COLUMNS = (
    *("system", "corpus", "language", "mixture", "enrollment", "speaker", "status"),
    *COLUMNS,
    *("sim_mixture", "si_sdr_gain", "peak", "reference", "hypothesis", "note"),
)
LIBRARIES = ("torch", "transformers", "whisper-normalizer", "sherpa-onnx")


def check_folder(folder: Path, dataset: str, sources: Mapping[str, str], models: Sequence[str]) -> None:
    """Refuse to replace anything but the results of this same evaluation, or of a part of it."""
    plan = _plan(folder)
    earlier: Any = json.loads(plan.read_text()) if plan.is_file() else {"dataset": dataset, "systems": {}}
    remedy = "choose another folder, or pass --overwrite"
    if earlier["dataset"] != dataset:
        raise FileExistsError(f"{folder}: it holds results on {earlier['dataset']}; {remedy}")
    for name, source in earlier["systems"].items():
        if sources.get(name) != source:
            raise FileExistsError(f"{folder}: it holds results of {source}; name that system too, {remedy}")
    files = [] if plan.is_file() else [SCORES, MIXTURE_SCORES, SUMMARY, REPORT, MODEL_INDEX]
    for name in [*files, *(name for name in models if name not in earlier["systems"])]:
        if (folder / name).exists():
            raise FileExistsError(f"{folder / name}: it exists already; {remedy}")


def claim_folder(folder: Path, dataset: str, sources: Mapping[str, str]) -> None:
    write_text(_plan(folder), json.dumps({"dataset": dataset, "systems": sources}))


def describe(
    benchmark: Benchmark,
    metrics: Sequence[str],
    scorer: Scorer,
    systems: Sequence[System],
    rows: Mapping[str, list[Row]],
) -> dict[str, Any]:
    """Everything that summary.json holds."""
    pairs = benchmark.pairs
    results = {system.name: {**system.record, **summary.summarize(rows[system.name])} for system in systems}
    columns = list(results[MIXTURE]["overall"]["scores"])
    means = {
        name: {column: score["mean"] for column, score in result["overall"]["scores"].items()}
        for name, result in results.items()
        if name != MIXTURE
    }
    judges = {metric: {code: j.source for (m, code), j in scorer.panel.items() if m == metric} for metric in metrics}
    counts = Counter(pair.corpus for pair in pairs)
    quoted = (
        published.comparable(counts, judges, columns, scorer.rule)
        if benchmark.is_real_t and benchmark.split == "dev"
        else []
    )
    content = digest(
        [
            [
                pair.corpus,
                pair.name,
                pair.language,
                pair.transcript,
                pair.segments,
                [scorer.clips[p] for p in pair.files],
            ]
            for pair in pairs
        ]
    )
    return {
        "dataset": {
            "source": benchmark.source,
            "split": benchmark.split,
            "revision": benchmark.revision or content,
            "digest": content,
            "pairs": len(pairs),
            "mixtures": len({(pair.corpus, pair.mixture_id) for pair in pairs}),
        },
        "protocol": {
            "columns": columns,
            "text_rule": scorer.rule,
            "confidence": summary.CONFIDENCE,
            "resamples": summary.RESAMPLES,
            "failure_scores": {name: COLUMNS[name].failure for name in columns},
        },
        "scoring_models": _scoring_models(scorer.panel),
        "versions": {"ps4-hf": __version__, **_versions()},
        "systems": results,
        "ranks": summary.composite_ranks(means),
        "published": quoted,
        "notes": _notes(benchmark, metrics, scorer, bool(quoted)),
    }


def write_results(
    folder: Path,
    result: Mapping[str, Any],
    benchmark: Benchmark,
    systems: Sequence[System],
    rows: Mapping[str, list[Row]],
) -> None:
    page = report.render(result, benchmark.pairs, systems, rows)
    names = [name for name in rows if name != MIXTURE]
    index = {"model-index": [model_index(result, name) for name in names]}
    texts = {
        SUMMARY: json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False) + "\n",
        MODEL_INDEX: yaml.safe_dump(json.loads(json.dumps(index)), sort_keys=False, allow_unicode=True),
        REPORT: page,
    }
    with ExitStack() as written:  # none replaces an earlier run's until all are whole
        for file, chosen in ((SCORES, names), (MIXTURE_SCORES, [MIXTURE])):
            cells = (_cells(*both) for name in chosen for both in zip(rows[name], rows[MIXTURE], strict=True))
            write_table(written.enter_context(atomic(folder / file)), CSV_COLUMNS, cells)
        for file, text in texts.items():
            write_text(written.enter_context(atomic(folder / file)), text)


def _cells(row: Row, unprocessed: Row) -> Row:
    gain = None if unprocessed.get("si_sdr") is None else row["si_sdr"] - unprocessed["si_sdr"]
    cells = {**row, "sim_mixture": unprocessed.get("sim"), "si_sdr_gain": gain}
    return {name: round(cell, 6) if isinstance(cell, float) else cell for name, cell in cells.items()}


def _scoring_models(panel: Panel) -> list[dict[str, Any]]:
    languages: dict[tuple[str, str, str], list[str]] = {}
    for (metric, language), judge in panel.items():
        languages.setdefault((metric, judge.source, judge.weights), []).append(language)
    return [
        {"metric": metric, "languages": codes, "source": source, "weights": weights}
        for (metric, source, weights), codes in languages.items()
    ]


def _notes(benchmark: Benchmark, metrics: Sequence[str], scorer: Scorer, is_quoted: bool) -> list[str]:
    lacking = {
        "ter": "a transcript",
        "timing": "activity labels",
        "si_sdr": "a clean target",
        "sim2": "another clip of the speaker",
        "leak": "labelled stretches both with and without the target",
    }
    notes, total = [], len(scorer.pairs)
    if benchmark.left_out:
        notes.append(f"Left out, as they have no split {benchmark.split}: {', '.join(benchmark.left_out)}.")
    for metric in metrics:
        if left_out := sum(metric not in own for own in scorer.metrics):
            notes.append(f"{metric} needs {lacking[metric]}, which {left_out} of {total} pairs lack.")
    first = {(code, judge.weights) for (metric, code), judge in scorer.panel.items() if metric == "sim"}
    if any((code, judge.weights) in first for (metric, code), judge in scorer.panel.items() if metric == "sim2"):
        notes.append("sim2 has the same encoder as sim here, so only its clip is independent.")
    if is_quoted:
        notes.append(
            "Published figures appear only for whole corpora and matching scoring models. The paper doesn't name its "
            "recognizers; they are inferred. The data has had an erratum, so compare revisions too."
        )
    elif benchmark.is_real_t:
        notes.append(
            "No published figure is comparable: that takes whole corpora of DEV and the official scoring models."
        )
    return notes


def _versions() -> dict[str, str]:
    return {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}


def _plan(folder: Path) -> Path:
    return folder / CACHE / "evaluation.json"
