"""`ps4 extract`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..extraction.latency import DEFAULT_LATENCY
from ..pretrained import DEFAULT_MODEL
from .errors import USER_ERRORS, report
from .options import PIPE, Device, Model, Precision
from .startup import ExtractionModels, load_models

if TYPE_CHECKING:
    from ..extraction.transcription import Transcriber
    from .jobs import JobList
    from .outputs import CheckedJob, Outputs

MOST_NAMED = 10  # of a folder's earlier outputs


def extract(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Audio or video files, folders of them, or - for live sound from a pipe."),
    ],
    enroll: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE|START-END",
            help="A person alone: a clip, or a time such as 12:03-12:15. Repeatable; each name gets a track.",
        ),
    ] = None,
    speakers: Annotated[
        int | None, Option(min=1, max=100, metavar="N", help="How many people talk. [default: found]")
    ] = None,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="Who speaks when: RTTM, subtitles, CSV, JSON, TextGrid and more.")
    ] = None,
    speaker: Annotated[
        str | None, Option(metavar="NAME", help="Only this speaker, or the enrolled person's name.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="A file, a folder, or - for a pipe. [default: NAME.voice.wav beside the input]",
        ),
    ] = None,
    channel: Annotated[int | None, Option(min=1, metavar="N", help="Use this channel, from 1. [default: all]")] = None,
    track: Annotated[int | None, Option(min=1, metavar="N", help="Use this sound track, from 1.")] = None,
    model: Model = DEFAULT_MODEL,
    precision: Precision = "auto",
    device: Device = "auto",
    batch_size: Annotated[
        int | None, Option(min=1, metavar="N", help="Clips of up to 30 s in a pass. [default: what fits]")
    ] = None,
    mute: Annotated[bool, Option(help="With --enroll, silence the turns in which only others talk.")] = True,
    verifier: Annotated[
        str | None, Option(metavar="ID", help="A ResNet34 or CAM++ to tell people apart. [default: the model's own]")
    ] = None,
    keep_rate: Annotated[bool, Option("--keep-rate", help="Write the input's sample rate, not 16 kHz.")] = False,
    rest: Annotated[bool, Option("--rest", help="Also write the recording without each voice.")] = False,
    activity: Annotated[bool, Option("--activity", help="Also write when each person speaks, as RTTM.")] = False,
    transcribe: Annotated[bool, Option("--transcribe", help="Also write what is said, with names and times.")] = False,
    whisper_model: Annotated[str, Option(metavar="ID", help="For --transcribe.")] = "openai/whisper-large-v3",
    language: Annotated[str | None, Option(metavar="CODE", help="For --transcribe. [default: detected]")] = None,
    latency: Annotated[
        float | None,
        Option(metavar="SECONDS", help=f"The longest delay of live sound. [default: {DEFAULT_LATENCY:g}]"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs.")] = False,
) -> None:
    """Give everyone in a recording a track of their own, or only the people that you enroll."""
    from ..extraction.options import Options
    from . import piping
    from .jobs import list_jobs
    from .outputs import Outputs
    from .targets import Targets

    # All that needs no model is checked before the seconds of imports.
    options = Options(
        channel=channel,
        track=track,
        num_speakers=speakers,
        mute=mute,
        keep_rate=keep_rate,
        rest=rest,
        precision=precision,
        batch_size=batch_size,
    )
    targets = Targets(enroll or [], rttm, speaker, speakers)
    targets.check_clips()
    load = partial(load_models, model, verifier, device, precision)
    more_files = {"--rest": rest, "--activity": activity, "--transcribe": transcribe}
    if PIPE in inputs:
        needing_a_file = {"--rttm": rttm, "--speakers": speakers, "--verifier": verifier, "--track": track}
        piping.check(inputs, output or PIPE, targets, more_files | needing_a_file)
        latency = DEFAULT_LATENCY if latency is None else latency
        piping.extract_live(output or PIPE, targets, options, latency, overwrite, load)
        return
    if latency is not None:
        raise ValueError("--latency is for live extraction from standard input: give - as the input, or leave it out")
    if output == PIPE:
        piping.check(inputs, output, targets, more_files)
        piping.extract_to_stdout(inputs[0], targets, options, load)
        return

    listed = list_jobs(inputs, output, one_voice=targets.is_one)
    outputs = Outputs(targets, options, listed.jobs, activity=activity, text=transcribe, overwrite=overwrite)
    jobs, failures = _check_jobs(listed, outputs)
    if jobs:
        models = load()
        transcriber = None
        if transcribe:
            from ..extraction.transcription import Transcriber

            whisper_precision = "auto" if precision == "int8" else precision
            transcriber = Transcriber(whisper_model, language, models.workers.device, whisper_precision)
        own_jobs = jobs[models.workers.rank :: models.workers.count]
        failures += sum(models.workers.gathered(_run(models, own_jobs, outputs, transcriber)))
    if failures:
        raise Exit(1)


def _check_jobs(listed: "JobList", outputs: "Outputs") -> tuple[list["CheckedJob"], int]:
    """The jobs that are to be done, and how many were refused. What is refused or left out gets a line.

    Outputs that exist already count as refused, since they may hold another person's voice or another model's work.
    """
    from ..io.files import clean

    for folder in {job.output.parent for job in listed.jobs if job.output.parent.is_dir()}:
        clean(folder)  # a run that was killed while its files moved into place is finished here
    jobs, errors, finished = [], [], 0
    for job in listed.jobs:
        try:
            checked = outputs.check_job(job)
            if len(listed.jobs) > 1 and outputs.is_finished(checked):
                finished += 1
                continue
            outputs.check_writable(checked, outputs.expected_speakers(checked))
            jobs.append(checked)
        except USER_ERRORS as error:
            errors.append(error)
    if not jobs or os.environ.get("RANK", "0") == "0":  # every process that was launched finds the same
        _print_left_out(listed, finished)
        for failure in errors:
            report(failure)
    return jobs, len(errors) + finished


def _print_left_out(listed: "JobList", finished: int) -> None:
    for skipped in [*listed.left_out, *listed.earlier_outputs[:MOST_NAMED]]:
        print(f"Left out {skipped.path}: {skipped.reason}", file=sys.stderr)
    if len(listed.earlier_outputs) > MOST_NAMED:
        print(f"Left out {len(listed.earlier_outputs) - MOST_NAMED} more earlier outputs", file=sys.stderr)
    if finished:
        advice = "pass --overwrite to extract them again"
        print(f"Recordings whose outputs exist already: {finished} of {len(listed.jobs)}; {advice}", file=sys.stderr)


def _run(
    models: ExtractionModels, jobs: Sequence["CheckedJob"], outputs: "Outputs", transcriber: "Transcriber | None"
) -> int:
    """Do the jobs with a progress bar, and return how many failed."""
    from rich.progress import BarColumn, Progress, TextColumn

    from ..audio import clock
    from ..extraction.targets import Request
    from ..extraction.tracks import extract_many
    from .saving import print_notes, save

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[position]}")
    console = models.workers.console
    bar = Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    row = bar.add_task("Starting", total=None, position="")

    def request(job: "CheckedJob") -> Request:
        def show(stage: str, seconds: float) -> None:
            total = job.info.seconds
            position = f"{clock(int(seconds))} of {clock(int(total))}" if total else clock(int(seconds))
            title = f"{stage}: {job.recording.name}"
            bar.update(row, description=title, total=total, completed=seconds, position=position)

        return Request(job.recording, outputs.targets.enrollment, job.turns, outputs.targets.speaker, show)

    options = replace(outputs.options, verifier=models.verifier)
    failures = 0
    with bar:
        for job, extraction in zip(jobs, extract_many(models.extractor, map(request, jobs), options), strict=True):
            try:
                print(*save(job, extraction, outputs, transcriber), sep="\n")
            except USER_ERRORS as error:
                report(error)
                failures += 1
            else:
                print_notes(job.recording, extraction)
    return failures
