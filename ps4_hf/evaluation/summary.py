"""What summary.json holds: means, differences between systems, ranks, and how it was all measured."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from statistics import fmean, median
from typing import Any

import numpy as np

from .. import __version__
from ..io.provenance import digest
from . import published
from .columns import COLUMNS
from .comparison import compare, compared_systems
from .intervals import CONFIDENCE, Groups, independent_groups, mean_score
from .pairs import Benchmark, Pair
from .scoring import NEEDED_LABELS, PairScores, Scorer, column_values
from .scoring_models import ScoringModels
from .systems import MIXTURE, System

RANKED = ("ter", "f1", "sim", "p808")
LIBRARIES = ("torch", "transformers", "whisper-normalizer", "sherpa-onnx")


def summarize(
    benchmark: Benchmark,
    metrics: Sequence[str],
    scorer: Scorer,
    systems: Sequence[System],
    scores: Mapping[str, Sequence[PairScores]],
) -> dict[str, Any]:
    pairs = benchmark.pairs
    mixtures = [(pair.corpus, pair.mixture_id) for pair in pairs]
    groups = independent_groups(mixtures)
    results = {
        system.name: {
            **system.record,
            "median_peak": _median_peak(scores[system.name]),
            **_broken_down(_means, [scores[system.name]], pairs, groups),
        }
        for system in systems
    }
    names = [name for name in results if name != MIXTURE]
    differences = [
        {"system": name, "baseline": baseline, **_broken_down(compare, [scores[name], scores[baseline]], pairs, groups)}
        for baseline, name in compared_systems(names)
    ]
    columns = list(results[MIXTURE]["overall"]["scores"])
    means = {name: {column: results[name]["overall"]["scores"][column]["mean"] for column in columns} for name in names}
    quoted = _published(benchmark, scorer, columns)
    content = _dataset_digest(scorer)
    return {
        "dataset": {
            "source": benchmark.source,
            "split": benchmark.split,
            "revision": benchmark.revision or content,
            "digest": content,
            "pairs": len(pairs),
            "mixtures": len(set(mixtures)),
        },
        "protocol": {
            "columns": columns,
            "text_rule": scorer.text_rule,
            "confidence": CONFIDENCE,
            "independent_unit": groups.unit,
            "independent_groups": groups.size,
            "failure_scores": {name: COLUMNS[name].failure for name in columns},
        },
        "scoring_models": _scoring_models(scorer.models),
        "versions": {"ps4-hf": __version__, **_library_versions()},
        "systems": results,
        "differences": differences,
        "ranks": composite_ranks(means),
        "published": quoted,
        "notes": _notes(benchmark, metrics, scorer, bool(quoted)),
    }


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


def _broken_down(
    statistic: Callable[..., dict[str, Any]],
    systems: Sequence[Sequence[PairScores]],
    pairs: Sequence[Pair],
    groups: Groups,
) -> dict[str, Any]:
    """`statistic(*systems, groups)` over all pairs, by corpus and by language."""

    def over(indices: list[int]) -> dict[str, Any]:
        selected = ([scores[index] for index in indices] for scores in systems)
        return statistic(*selected, groups.labels[indices])

    corpora, languages = defaultdict(list), defaultdict(list)
    for index, pair in enumerate(pairs):
        corpora[pair.corpus].append(index)
        languages[pair.language].append(index)
    return {
        "overall": statistic(*systems, groups.labels),
        "corpora": {name: over(indices) for name, indices in corpora.items()},
        "languages": {name: over(indices) for name, indices in languages.items()},
    }


def _means(scores: Sequence[PairScores], groups: np.ndarray) -> dict[str, Any]:
    statuses = Counter(pair["status"] for pair in scores)
    estimates = {name: mean_score(column_values(scores, name), groups) for name in COLUMNS}
    means = {name: estimate.to_dict() for name, estimate in estimates.items() if estimate}
    return {"pairs": len(scores), "missing": statuses["missing"], "failed": statuses["failed"], "scores": means}


def _median_peak(scores: Sequence[PairScores]) -> float | None:
    peaks = [pair["peak"] for pair in scores if pair["peak"] is not None]
    return round(median(peaks), 3) if peaks else None


def _dataset_digest(scorer: Scorer) -> str:
    contents = []
    for pair in scorer.pairs:
        clips = [scorer.digests[path] for path in pair.files]
        contents.append([pair.corpus, pair.name, pair.language, pair.transcript, pair.segments, clips])
    return digest(contents)


def _published(benchmark: Benchmark, scorer: Scorer, columns: list[str]) -> list[dict[str, Any]]:
    if not benchmark.is_real_t or benchmark.split != "dev":
        return []
    sources: dict[str, dict[str, str]] = defaultdict(dict)
    for (metric, language), model in scorer.models.items():
        sources[metric][language] = model.source
    return published.comparable(Counter(pair.corpus for pair in benchmark.pairs), sources, columns, scorer.text_rule)


def _scoring_models(models: ScoringModels) -> list[dict[str, Any]]:
    languages = defaultdict(list)
    for (metric, language), model in models.items():
        languages[metric, model.source, model.weights].append(language)
    return [
        {"metric": metric, "languages": codes, "source": source, "weights": weights}
        for (metric, source, weights), codes in languages.items()
    ]


def _notes(benchmark: Benchmark, metrics: Sequence[str], scorer: Scorer, is_quoted: bool) -> list[str]:
    notes = []
    if benchmark.left_out:
        notes.append(f"Left out, as they have no split {benchmark.split}: {', '.join(benchmark.left_out)}.")
    for metric in metrics:
        lacking = sum(metric not in own for own in scorer.metrics)
        if lacking:
            notes.append(f"{metric} needs {NEEDED_LABELS[metric]}, which {lacking} of {len(scorer.pairs)} pairs lack.")
    weights = {need: model.weights for need, model in scorer.models.items()}
    if any(weights.get(("sim", language)) == own for (metric, language), own in weights.items() if metric == "sim2"):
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


def _library_versions() -> dict[str, str]:
    return {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}
