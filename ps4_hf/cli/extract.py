"""`ps4 extract`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..pretrained import DEFAULT_MODEL
from .errors import USER_ERRORS, report
from .options import Device, Model, Precision
from .startup import importing

if TYPE_CHECKING:
    from ..backends.workers import Workers
    from ..extraction.extractor import PS4Extractor
    from ..extraction.options import Options
    from ..extraction.transcription import Transcriber
    from .jobs import Plan
    from .outputs import Outputs, Task

MOST_NAMED = 10  # of a folder's earlier outputs


def extract(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Audio or video files, or folders of them.")],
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
        Path | None, Option("--output", "-o", help="A file or a folder. [default: NAME.voice.wav beside the input]")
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
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs.")] = False,
) -> None:
    """Give everyone in a recording a track of their own, or only the people that you enroll."""
    from ..extraction.options import Options
    from .jobs import plan
    from .outputs import Outputs
    from .whom import Whom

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
    whom = Whom(enroll or [], rttm, speaker, speakers)
    whom.check_clips()
    work = plan(inputs, output, one_voice=whom.is_one)
    outputs = Outputs(whom, options, work.jobs, activity=activity, text=transcribe, overwrite=overwrite)
    tasks = _checked(work, outputs)

    with importing():
        from ..backends.precision import resolve_precision
        from ..backends.workers import Workers
        from ..extraction.extractor import PS4Extractor
        from ..teachers.speaker import SpeakerEncoder

        if transcribe:
            from ..extraction.transcription import Transcriber

    workers = Workers(device, progress=True)
    resolve_precision(precision, workers.device)
    extractor = PS4Extractor.from_pretrained(model).to(workers.device)
    if verifier:
        options = replace(options, verifier=SpeakerEncoder.from_pretrained(verifier).to(workers.device))
    whisper_precision = "auto" if precision == "int8" else precision
    transcriber = Transcriber(whisper_model, language, workers.device, whisper_precision) if transcribe else None
    failures = _run(extractor, tasks[workers.rank :: workers.count], options, outputs, transcriber, workers)
    if any(workers.gathered(failures)) or len(tasks) < len(work.jobs):
        raise Exit(1)


def _checked(work: "Plan", outputs: "Outputs") -> list["Task"]:
    """The tasks that can be done. What is refused or left out gets a line."""
    from ..io.files import clean

    for folder in {job.output.parent for job in work.jobs if job.output.parent.is_dir()}:
        clean(folder)  # a run that was killed while its files moved into place is finished here
    tasks, errors = [], []
    for job in work.jobs:
        try:
            tasks.append(outputs.task(job))
        except USER_ERRORS as error:
            errors.append(error)
    if not tasks or os.environ.get("RANK", "0") == "0":  # every process that was launched finds the same
        for skipped in [*work.left_out, *work.earlier_outputs[:MOST_NAMED]]:
            print(f"Left out {skipped.path}: {skipped.reason}", file=sys.stderr)
        if len(work.earlier_outputs) > MOST_NAMED:
            print(f"Left out {len(work.earlier_outputs) - MOST_NAMED} more earlier outputs", file=sys.stderr)
        for failure in errors:
            report(failure)
    if not tasks:
        raise Exit(1)
    return tasks


def _run(
    model: "PS4Extractor",
    tasks: Sequence["Task"],
    options: "Options",
    outputs: "Outputs",
    transcriber: "Transcriber | None",
    workers: "Workers",
) -> int:
    """Do the tasks with a progress bar, and return how many failed."""
    from rich.progress import BarColumn, Progress, TextColumn

    from ..audio import clock
    from ..extraction.targets import Request
    from ..extraction.tracks import extract_many
    from .saving import save

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[position]}")
    console = workers.console
    bar = Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    row, failures = bar.add_task("Starting", total=None, position=""), 0

    def request(task: "Task") -> Request:
        def show(stage: str, seconds: float) -> None:
            total = task.info.seconds
            position = f"{clock(int(seconds))} of {clock(int(total))}" if total else clock(int(seconds))
            title = f"{stage}: {task.job.recording.name}"
            bar.update(row, description=title, total=total, completed=seconds, position=position)

        return Request(task.job.recording, outputs.whom.enrollment, task.turns, outputs.whom.speaker, show)

    with bar:
        for task, extraction in zip(tasks, extract_many(model, map(request, tasks), options), strict=True):
            try:
                print(*save(task, extraction, outputs, transcriber), sep="\n")
            except USER_ERRORS as error:
                report(error)
                failures += 1
                continue
            for name in extraction.plan.targets:
                for note in extraction.notes(name):
                    print(f"{task.job.recording}: {note}", file=sys.stderr)
    return failures
