"""A whole evaluation: a dataset and systems in, a folder of results out."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ..backends.workers import Workers
from ..io.files import check_parent
from ..io.provenance import location
from . import results, systems, text
from .card import card_path, model_index, update_card
from .columns import METRICS, chosen_metrics
from .journal import Journal
from .judges import Sources, load_panel
from .pairs import load_benchmark
from .scoring import JUDGED, Scorer, applies, clip_digests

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
    models, outputs = ([given] if isinstance(given, str | os.PathLike) else list(given) for given in (models, outputs))
    folder, metrics = Path(output).expanduser(), chosen_metrics(metrics)
    if not models and not outputs:
        raise ValueError("there is nothing to evaluate: give a --model or a folder of --outputs")
    if text_rule:
        text.check_rule(text_rule)
    check_parent(folder / results.SCORES)
    names = systems.system_names([*models, *outputs])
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
        results.check_folder(folder, identity, sources, names[: len(models)])
    pairs, rule = benchmark.pairs, text_rule or ("final" if benchmark.is_real_t else "both")
    applicable = [[metric for metric in metrics if applies(metric, pair, rule)] for pair in pairs]
    if not any(applicable):
        raise ValueError(f"{dataset}: no pair has the labels or clean targets for {', '.join(metrics)}")

    entrants = [systems.unprocessed(pairs)]
    for name, source in zip(names, models, strict=False):
        entrants.append(systems.from_model(name, source, pairs, folder / name, workers.device, precision))
    for name, source in zip(names[len(models) :], outputs, strict=True):
        entrants.append(systems.from_folder(name, source, pairs))
    needs = {(metric, pair.language) for pair, own in zip(pairs, applicable, strict=True) for metric in own}
    panel = load_panel(
        [need for metric in JUDGED for need in sorted(needs) if need[0] == metric],
        {"ter": asr_model, "sim": speaker_model, "sim2": second_speaker_model, "timing": vad_model},
        workers.device,
    )

    # All processes read the folder before they meet in `clip_digests`, and none writes to it until they have met.
    journal = Journal(folder / results.CACHE)
    clips = clip_digests(pairs, workers)
    results.claim_folder(folder, identity, sources)
    for system in entrants:
        if system.model:
            systems.separate(system, pairs, clips, journal, workers)
    scorer = Scorer(pairs, applicable, rule, clips, panel, journal, workers)
    rows = scorer(entrants)
    summary = results.describe(benchmark, metrics, scorer, entrants, rows)
    if workers.is_main:
        results.write_results(folder, summary, benchmark, entrants, rows)
        if card:
            update_card(card, model_index(summary, names[0]))
    return summary
