"""`ps4 dataset check` and `ps4 dataset publish`."""

import os
from typing import Annotated

import typer

app = typer.Typer(help="Check or publish a corpus in the REAL-PS4 layout.", no_args_is_help=True)

Dataset = Annotated[str, typer.Argument(metavar="DATASET", help="A corpus's folder, or its repository on the Hub.")]


@app.command()
def check(
    dataset: Dataset,
    subset: Annotated[list[str] | None, typer.Option(help="Check only this subset. May be repeated.")] = None,
    revision: Annotated[str | None, typer.Option(help="A branch, tag or commit on the Hub.")] = None,
) -> None:
    """Print a corpus's statistics and every problem in it. The status is 1 if there is a problem.

    It finds audio that is missing, truncated, not 16 kHz mono, or more than 0.1 s off its row's duration; missing
    columns, bad cells and repeated rows; missing or misplaced activity labels; an outdated metadata.parquet; and
    recordings that are in the training split and in another. From the Hub, only audio that is too small for its
    duration is downloaded.
    """
    from ..data import checking

    findings = checking.check(dataset, subset, revision=revision)
    count = len(findings.problems)
    if count:
        print(*findings.problems, "", sep="\n")
    print(findings.statistics, "", *findings.notes, sep="\n")
    print({0: "No problems.", 1: "1 problem."}.get(count, f"{count:,} problems."))
    raise typer.Exit(1 if count else 0)


@app.command()
def publish(
    dataset: Dataset,
    repo: Annotated[str | None, typer.Argument(metavar="[REPO]", help="Where to push it, as in you/meetings.")] = None,
    pull_request: Annotated[
        bool, typer.Option("--pull-request", help="Offer an existing repository only the metadata and the card.")
    ] = False,
    public: Annotated[bool, typer.Option("--public", help="Let anyone see it. By default it is private.")] = False,
    license: Annotated[str | None, typer.Option(help="The card's licence, such as cc-by-4.0. [default: none]")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace subsets that the repository has.")] = False,
) -> None:
    """Write the metadata and card with which plain datasets.load_dataset reads a corpus, and push it to REPO.

    Without REPO, nothing is uploaded. A push takes only the corpus's own files, and resumes if it is interrupted.
    The repository keeps its other subsets, and its card's text unless you have written your own into the folder's.

    With --pull-request, DATASET may be the repository itself. No audio is downloaded, and of the card only the YAML
    changes.
    """
    from ..data import publishing, stock

    if pull_request:
        if repo is None and os.path.isdir(dataset):
            raise ValueError(f"{dataset}: name the repository for the pull request after the folder")
        print("Opened", publishing.propose(repo or dataset, dataset if repo else None, license=license))
    elif repo:
        print("Pushed to", publishing.push(dataset, repo, public=public, license=license, overwrite=overwrite))
    else:
        print(f"Wrote {', '.join(stock.write_stock_files(dataset, license=license))} in {dataset}")
