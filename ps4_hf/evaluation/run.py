"""A whole evaluation: a dataset and systems in, a folder of results out."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ..backends.workers import Workers
from ..io.files import check_parent
from ..io.provenance import location
from . import report, results, text
from .card import card_path, model_index, update_card
from .columns import METRICS, chosen_metrics
from .journal import Journal
from .pairs import load_benchmark
from .scoring import MODEL_METRICS, Scorer, applies, clip_digests
from .scoring_models import Sources, load_scoring_models
from .summary import summarize
from .systems import from_folder, from_model, separate, system_names, unprocessed

Source: TypeAlias = str | os.PathLike[str]


def evaluate(
    dataset: Source,
    output: Source,
    *,
    models: Source | Sequence[Source] = (),
    outputs: Source | Sequence[Source] = (),
    subsets: str | Sequence[str] = (),
    split: str | None = None,
    revision: str | None = None,
    metrics: str | Iterable[str] = METRICS,
    asr_model: Sources = None,
    speaker_model: Sources = None,
    second_speaker_model: Sources = None,
    vad_model: Source | None = None,
    text_rule: str | None = None,
    precision: str = "auto",
    device: str = "auto",
    card: Source | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Score models and folders of outputs, write the results into `output`, and return what summary.json holds.

    The arguments are the options of `ps4 evaluate`. A scoring model is one source, or a source by language code.
    A missing or failed output is no error here: the summary counts it. Under `accelerate launch`, call this in every
    process.
    """
    models, outputs = _listed(models), _listed(outputs)
    folder, metrics = Path(output).expanduser(), chosen_metrics(metrics)
    if not models and not outputs:
        raise ValueError("there is nothing to evaluate: give a --model or a folder of --outputs")
    if text_rule:
        text.check_rule(text_rule)
    check_parent(folder / results.SCORES)
    names = system_names([*models, *outputs])
    model_names, output_names = names[: len(models)], names[len(models) :]
    if card:
        card = card_path(card)
        if len(names) > 1:
            raise ValueError(f"a card takes one system's scores; {results.MODEL_INDEX} will have them all")
    sources = dict(zip(names, map(location, [*models, *outputs]), strict=True))

    workers = Workers(device, progress)
    with workers.main_first():
        benchmark = load_benchmark(dataset, subsets, split, revision)
    identity = f"{location(dataset)} ({benchmark.split.partition('[')[0]})"
    if not overwrite:
        results.check_folder(folder, identity, sources, model_names)
    pairs = benchmark.pairs
    text_rule = text_rule or ("final" if benchmark.is_real_t else "both")
    applicable = [[metric for metric in metrics if applies(metric, pair, text_rule)] for pair in pairs]
    if not any(applicable):
        raise ValueError(f"{dataset}: no pair has the labels or clean targets for {', '.join(metrics)}")

    systems = [unprocessed(pairs)]
    for name, source in zip(model_names, models, strict=True):
        systems.append(from_model(name, source, pairs, folder / name, workers.device, precision))
    for name, source in zip(output_names, outputs, strict=True):
        systems.append(from_folder(name, source, pairs))
    needs = {(metric, pair.language) for pair, own in zip(pairs, applicable, strict=True) for metric in own}
    scoring_models = load_scoring_models(
        [need for metric in MODEL_METRICS for need in sorted(needs) if need[0] == metric],
        {"ter": asr_model, "sim": speaker_model, "sim2": second_speaker_model, "timing": vad_model},
        workers.device,
    )

    # All processes read the folder before they meet in `clip_digests`, and none writes to it until they have met.
    journal = Journal(folder / results.CACHE)
    digests = clip_digests(pairs, workers)
    results.claim_folder(folder, identity, sources)
    for system in systems:
        separate(system, pairs, digests, journal, workers)
    scorer = Scorer(pairs, applicable, text_rule, digests, scoring_models, journal, workers)
    scores = scorer.score(systems)
    summary = summarize(benchmark, metrics, scorer, systems, scores)
    if workers.is_main:
        results.write_results(folder, summary, scores, report.render(summary, pairs, systems, scores))
        if card:
            update_card(card, model_index(summary, names[0]))
    return summary


def _listed(sources: Source | Sequence[Source]) -> list[Source]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)
