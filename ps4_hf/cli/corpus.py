"""`ps4 corpus build`."""

import gc
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..pretrained import DEFAULT_MODEL
from .errors import report as print_error
from .options import Device, Model
from .startup import importing

app = typer.Typer(help="Make a corpus in the REAL-PS4 layout from meetings.", no_args_is_help=True)


@app.command()
def build(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The folder with the recordings and annotations.")],
    output: Annotated[Path, Option("--output", "-o", help="The corpus's folder. It may hold other subsets.")],
    name: Annotated[str, Option(help="The subset's name, such as AMI.")],
    format: Annotated[str, Option(help="ami, aishell4, alimeeting, chime6, dipco, lhotse or folder.")] = "folder",
    language: Annotated[str | None, Option(help="A code such as de. English and Chinese are recognised.")] = None,
    channel: Annotated[str | None, Option(help="A channel from 0, or a microphone such as Mix-Headset.")] = None,
    part: Annotated[list[str] | None, Option(help="Only this part of the source, such as train.")] = None,
    validation: Annotated[float, Option(help="The fraction, or number, of recordings to hold out.")] = 0,
    hold_out: Annotated[
        list[str] | None, Option(help="A recording to hold out: may_call for may/call.m4a. May be repeated.")
    ] = None,
    rule: Annotated[
        str | None,
        Option(
            help="runs: a mixture is a run of turns that overlap one another. overlaps: only the overlapping time, "
            "which needs word times or --no-transcripts. [default: runs]"
        ),
    ] = None,
    min_overlap: Annotated[float | None, Option(help="Least seconds of overlap in a run. [default: 5]")] = None,
    merge_gap: Annotated[float | None, Option(help="With --rule overlaps, closer ones merge. [default: 0.5]")] = None,
    min_duration: Annotated[float | None, Option(help="Least seconds in a mixture. [default: 5]")] = None,
    max_duration: Annotated[float | None, Option(help="Longer stretches are split. [default: 30]")] = None,
    max_run: Annotated[float | None, Option(help="Longer stretches are dropped, not split.")] = None,
    min_speaker_ratio: Annotated[
        float | None, Option(help="Least share of a mixture in which a target talks. [default: 0.2]")
    ] = None,
    min_words: Annotated[int | None, Option(help="Least words or Chinese characters of a target. [default: 5]")] = None,
    min_enrollment: Annotated[float | None, Option(help="Least seconds in an enrollment. [default: 5]")] = None,
    max_enrollment: Annotated[float | None, Option(help="Longer enrollments are cut. [default: 30]")] = None,
    enrollments: Annotated[int | None, Option(help="At most, for a speaker in a recording. [default: 5]")] = None,
    silence_db: Annotated[
        float | None, Option(help="Clips with a lower RMS, in dBFS, are removed. [default: -70]")
    ] = None,
    join_gap: Annotated[float | None, Option(help="A speaker's turns closer than this join. [default: 0]")] = None,
    transcripts: Annotated[
        bool, Option(help="Use the annotations' text. Without it, turns can be cut anywhere.")
    ] = True,
    workers: Annotated[int | None, Option(help="Processes. [default: one for each core]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a subset built from other input.")] = False,
    auto_label: Annotated[
        bool, Option("--auto-label", help="Let models find the turns and transcripts that are missing.")
    ] = False,
    model: Model = DEFAULT_MODEL,
    whisper_model: Annotated[str, Option(metavar="ID", help="For --auto-label.")] = "openai/whisper-large-v3",
    verifier: Annotated[
        str | None, Option(metavar="ID", help="For --auto-label: a ResNet34 or CAM++. [default: the model's own]")
    ] = None,
    speakers: Annotated[
        int | None, Option(min=1, max=100, metavar="N", help="For --auto-label: people in each recording.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Cut mixtures and enrollments out of recordings. Run it again to resume, or to add recordings.

    A recording that can't be read is named and left out, and the status is then 1. A subset that was edited, or built
    from other input or rules, is replaced only with --overwrite; one that holds files of your own never is.
    """
    given = dict(locals())
    from dataclasses import fields

    from ..corpus import AutoLabel, NothingBuilt, Report, Rules, build_corpus

    gc.freeze()  # what was imported stays, so neither the workers nor the exit need search it

    models = AutoLabel(model, whisper_model, verifier, speakers, device)
    if models != AutoLabel() and not auto_label:
        raise ValueError("--model, --whisper-model, --verifier, --speakers and --device need --auto-label")
    if auto_label:
        with importing():
            import_module("..corpus.labeller", __package__)

    def show(report: Report) -> None:
        print(report, flush=True)
        for failure in report.failures:
            print_error(ValueError(failure))

    rules = Rules(**{field.name: given[field.name] for field in fields(Rules) if given[field.name] is not None})
    try:
        report = build_corpus(
            source,
            output,
            format=format,
            name=name,
            language=language,
            channel=channel,
            parts=part or (),
            rules=rules,
            validation=validation,
            hold_out=hold_out or (),
            workers=workers,
            overwrite=overwrite,
            auto_label=models if auto_label else None,
        )
    except NothingBuilt as error:
        show(error.report)
        raise
    show(report)
    raise typer.Exit(1 if report.failures else 0)
