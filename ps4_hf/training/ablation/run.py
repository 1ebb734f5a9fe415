"""A whole study. Training and scoring each resume by themselves, so this keeps no state of its own."""

import gc
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...backends.workers import Workers
from ...evaluation import terminal
from ...evaluation.run import evaluate
from ...evaluation.systems import MIXTURE, system_names
from ...io.names import safe_name
from ..loop import train
from ..parsing import naming
from .plan import BASE, START, UNPROCESSED, Study
from .report import CHART, RESULTS, TABLE, write_report
from .scores import Outcome, read_outcome

RUNS, TESTS = "runs", "tests"
MARKER = ".study"


def ablate(study: Study, output: str | os.PathLike[str], progress: bool = False) -> dict[str, Outcome]:
    """Train and score every variant, seed after seed, and rewrite the report after each seed.

    Under `accelerate launch`, call this in every process. Only the first gets the outcomes.
    """
    folder, workers = Path(output).expanduser(), Workers(progress=progress)
    if not (folder / MARKER).exists():
        for name in (RUNS, TESTS, TABLE, CHART, RESULTS):
            if (folder / name).exists():
                raise FileExistsError(f"{folder / name}: it exists already, and is no study's; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARKER).touch()
    start = [study.start] if study.start else []
    if start:  # first, so that a wrong test shows before hours of training
        _score(study.tests, start, folder, progress)
    runs: dict[str, list[str]] = {variant: [] for variant in study.variants}
    begun = {seed for seed in study.seeds if os.path.exists(study.run(BASE, seed, folder / RUNS).output_dir)}
    outcomes = {}
    for count, seed in enumerate(study.seeds, 1):
        for variant, own in runs.items():
            workers.console.out(f"Training {variant}, seed {count} of {len(study.seeds)}", highlight=False)
            args = study.run(variant, seed, folder / RUNS)
            with naming(f"the variant {variant!r}"):
                train(args)
            own.append(args.output_dir)
            gc.collect()  # its teachers must leave the GPU before the next run's arrive
        with workers.main_first():  # which has then written the last model
            models = [*start, *(model for own in runs.values() for model in own)]
        if seed + 1 in begun:  # a resumed study must not fall back to a report of fewer seeds
            continue
        _score(study.tests, models, folder, progress)
        names = dict(zip(models, system_names(models), strict=True))
        systems: dict[str, str | list[str]] = {
            variant: [names[model] for model in own] for variant, own in runs.items()
        }
        systems |= ({START: names[study.start]} if study.start else {}) | {UNPROCESSED: MIXTURE}
        if workers.is_main:
            outcomes = {test: read_outcome(results_of(test, folder), systems) for test in study.tests}
            write_report(folder, outcomes, count)
    return outcomes


def results_of(test: str, folder: Path) -> Path:
    return folder / TESTS / safe_name(test)


def _score(tests: Mapping[str, Mapping[str, Any]], models: Sequence[str], folder: Path, progress: bool) -> None:
    for test, options in tests.items():
        with naming(f"the test {test!r}"):
            results = results_of(test, folder)
            summary = evaluate(output=results, models=models, overwrite=True, progress=progress, **options)
            if failures := terminal.failures(summary):
                raise ValueError(f"{failures}; see {results}")
