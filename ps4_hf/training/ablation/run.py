"""A whole study. Training and scoring each resume by themselves."""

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
from ...io.provenance import digest
from ...io.tables import write_text
from ..arguments import TrainingArguments
from ..loop import train
from ..parsing import naming
from .plan import BASE, START, UNPROCESSED, Study
from .report import CHART, RESULTS, TABLE, write_report
from .scores import Outcome, read_outcome

RUNS, TESTS = "runs", "tests"
MARKER = ".study"
FINISHED = ".finished"  # in a run's folder: the digest of the arguments that it was trained to the end with


def ablate(study: Study, output: str | os.PathLike[str], progress: bool = False) -> dict[str, Outcome]:
    """Train and score every variant, seed after seed, and rewrite the report after each seed.

    Under `accelerate launch`, call this in every process. Only the first gets the outcomes.
    """
    folder, workers = Path(output).expanduser(), Workers(progress=progress)
    _claim(folder)
    runs = {(name, seed): study.run(name, seed, folder / RUNS) for seed in study.seeds for name in study.variants}
    begun_seeds = [seed for seed in study.seeds if os.path.exists(runs[BASE, seed].output_dir)]
    finished = [run for run, args in runs.items() if _is_finished(args)]
    begun_seeds, finished = workers.gathered((begun_seeds, finished))[0]  # all go by what the first process saw
    # Only `train` notices that a run's data or starting model has changed, and it loads the teachers to do so. So of
    # the finished runs, it gets only the study's first, and the first of each variant that has more to train.
    checked = {(BASE, study.seeds[0])} | {(name, study.seeds[0]) for name, _ in runs.keys() - finished}
    skipped = set(finished) - checked

    start = [study.start] if study.start else []
    ready = [*start, *(runs[run].output_dir for run in finished)]
    if ready and len(finished) < len(runs):  # first, so that a wrong test shows before hours of training
        _score(study.tests, ready, folder, progress)
    models: dict[str, list[str]] = {variant: [] for variant in study.variants}
    outcomes = {}
    for count, seed in enumerate(study.seeds, 1):
        for variant in study.variants:
            models[variant].append(runs[variant, seed].output_dir)
            if (variant, seed) not in skipped:
                workers.console.out(f"Training {variant}, seed {count} of {len(study.seeds)}", highlight=False)
                with naming(f"the variant {variant!r}"):
                    _train(runs[variant, seed], workers)
        if seed + 1 not in begun_seeds:  # a resumed study must not fall back to a report of fewer seeds
            outcomes = _compare(study, models, folder, workers, progress)
            if workers.is_main:
                write_report(folder, outcomes, count)
    return outcomes


def _claim(folder: Path) -> None:
    if (folder / MARKER).exists():
        return
    for name in (RUNS, TESTS, TABLE, CHART, RESULTS):
        if (folder / name).exists():
            raise FileExistsError(f"{folder / name}: it exists already, and is no study's; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()


def _is_finished(args: TrainingArguments) -> bool:
    marker = Path(args.output_dir, FINISHED)
    return marker.is_file() and marker.read_text() == digest(repr(args))


def _train(args: TrainingArguments, workers: Workers) -> None:
    marker = Path(args.output_dir, FINISHED)
    if workers.is_main and not _is_finished(args):  # with more steps, a finished run goes on
        marker.unlink(missing_ok=True)
    train(args)
    gc.collect()  # its teachers must leave the GPU before the next run's arrive
    with workers.main_first():  # which has then written the model
        if workers.is_main:
            write_text(marker, digest(repr(args)))


def _compare(
    study: Study, models: Mapping[str, Sequence[str]], folder: Path, workers: Workers, progress: bool
) -> dict[str, Outcome]:
    """Score each variant's models and the starting model. Only the first process gets the outcomes."""
    if study.start:
        models = {**models, START: [study.start]}
    # The starting model leads, so that the tests' own reports compare the runs with it.
    sources = [*models.get(START, ()), *(model for variant in study.variants for model in models[variant])]
    _score(study.tests, sources, folder, progress)
    if not workers.is_main:
        return {}
    names = dict(zip(sources, system_names(sources), strict=True))
    systems = {variant: [names[model] for model in own] for variant, own in models.items()}
    systems[UNPROCESSED] = [MIXTURE]
    return {test: read_outcome(_results_of(test, folder), systems) for test in study.tests}


def _score(tests: Mapping[str, Mapping[str, Any]], models: Sequence[str], folder: Path, progress: bool) -> None:
    for test, options in tests.items():
        with naming(f"the test {test!r}"):
            results = _results_of(test, folder)
            summary = evaluate(output=results, models=models, overwrite=True, progress=progress, **options)
            failures = terminal.failures(summary)
            if failures:
                raise ValueError(f"{failures}; see {results}")


def _results_of(test: str, folder: Path) -> Path:
    return folder / TESTS / safe_name(test)
