"""`ps4 ablate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from .startup import importing

PASSING_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def ablate(
    context: Context,
    config: Annotated[Path, Argument(help="A training config, with or without a `study` section.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="For everything. A second run resumes.")],
    seeds: Annotated[int | None, Option(metavar="N", help="Runs of each variant. [default: 2]")] = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B", help="Try these values instead of leaving losses out. Repeatable.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="DATASET", help="To score on. Repeatable. [default: REAL-TSE/REAL-T]")
    ] = None,
) -> None:
    """Train with each loss left out, or over a sweep of settings, and compare the scores.

    After CONFIG, any training flag applies to every run, such as --max_steps 5000. FOLDER gets table.md, chart.png and
    results.csv, a training folder for each run in runs/, and the results of each test in tests/. Run the command again
    to resume, or to add a seed or a variant. A study has at most 200 runs.
    """
    from ..training.ablation.plan import Study
    from ..training.parsing import parse_flags

    values: dict[str, list[str]] = {}
    for entry in sweep or ():
        key, _, listed = entry.partition("=")
        if not listed:
            raise ValueError(f"--sweep {entry}: write a setting and its values, as in vad_weight=0.1,2")
        values.setdefault(key.strip().replace("-", "_"), []).extend(listed.split(","))
    study = Study.read(config, parse_flags(context.args), seeds, values, test or ())

    with importing():
        import datasets

        from ..training.ablation import report, run

    datasets.disable_progress_bars()
    outcomes = run.ablate(study, output, progress=True)
    if outcomes:  # in the first process alone
        print(report.table(outcomes, len(study.seeds)))
        print(f"Table: {output / report.TABLE}\nChart: {output / report.CHART}")
