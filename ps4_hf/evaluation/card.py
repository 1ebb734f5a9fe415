"""Scores as a model card's `model-index`."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, metadata_load, metadata_save
from huggingface_hub.repocard_data import eval_results_to_model_index

from ..io.files import atomic, check_parent
from .columns import COLUMNS

TASK: dict[str, Any] = {"task_type": "audio-to-audio", "task_name": "Target speaker extraction"}


def model_index(summary: Mapping[str, Any], system: str) -> dict[str, Any]:
    """A system's entry: a result for each corpus, after one for them all if there are several."""
    dataset, scores = summary["dataset"], summary["systems"][system]
    groups = dict(scores["corpora"])
    if len(groups) > 1:
        groups = {"+".join(groups): scores["overall"], **groups}
    results = []
    for config, group in groups.items():
        where = {
            "dataset_type": dataset["source"],
            "dataset_name": f"{dataset['source']} ({config})",
            "dataset_config": config,
            "dataset_split": dataset["split"],
            "dataset_revision": dataset["revision"],
            "dataset_args": {"pairs": group["pairs"]},
        }
        for name, score in group["scores"].items():
            column = COLUMNS[name]
            models = [model["source"] for model in summary["scoring_models"] if model["metric"] == column.metric]
            what: dict[str, Any] = {
                "metric_type": name,
                "metric_name": column.title,
                "metric_config": ", ".join(models) or None,
            }
            results.append(EvalResult(**TASK, **where, **what, metric_value=round(score["mean"], column.decimals + 1)))
        lost = group["missing"] + group["failed"]
        if lost:
            what = {"metric_type": "failed_pairs", "metric_name": "Missing or failed outputs"}
            results.append(EvalResult(**TASK, **where, **what, metric_value=lost))
    return eval_results_to_model_index(system, results)[0]


def card_path(card: str | os.PathLike[str]) -> Path:
    """The Markdown file that `card` means, checked to be one that can be updated. A folder means its README.md."""
    path = Path(card).expanduser().resolve()
    path = path / "README.md" if path.is_dir() else path
    if path.suffix.lower() != ".md":
        raise ValueError(f"{card}: a model card is a Markdown file, or a model's folder")
    check_parent(path)
    _metadata(path)
    return path


def update_card(card: str | os.PathLike[str], entry: Mapping[str, Any]) -> None:
    """Put an entry's results into a card, replacing only those for the same dataset, subset and split."""
    path = card_path(card)
    metadata = _metadata(path)
    index = metadata["model-index"] = metadata.get("model-index") or [{"name": entry["name"]}]
    replaced = [_subject(result) for result in entry["results"]]
    kept = [result for result in index[0].get("results") or [] if _subject(result) not in replaced]
    index[0]["results"] = kept + entry["results"]
    with atomic(path) as partial:
        if path.exists():
            shutil.copy(path, partial)
        metadata_save(partial, metadata)


def _subject(result: Mapping[str, Any]) -> list[Any]:
    dataset = result.get("dataset") or {}
    return [(result.get("task") or {}).get("type"), *(dataset.get(key) for key in ("type", "config", "split"))]


def _metadata(path: Path) -> dict[str, Any]:
    try:
        metadata = (metadata_load(path) if path.exists() else None) or {}
        for entry in metadata.get("model-index") or []:
            for result in entry.get("results") or []:
                _subject(result)
    except (ValueError, yaml.YAMLError, AttributeError, TypeError) as error:
        raise ValueError(f"{path}: its metadata is not a model card's YAML in UTF-8 ({error})") from error
    return metadata
