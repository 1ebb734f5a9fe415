"""`ps4 extract`."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..pretrained import DEFAULT_MODEL
from .errors import USER_ERRORS, report
from .options import Device, Model, Precision
from .startup import importing

if TYPE_CHECKING:
    from rich.console import Console

    from .outputs import Task, Wanted
    from .saving import Saver


def extract(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Audio or video files, or folders of them.")],
    enroll: Annotated[
        list[str] | None,
        Option(metavar="FILE|START-END", help="The person alone: a clip, or a time such as 12:03-12:15. Repeatable."),
    ] = None,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="Who speaks when: RTTM, STM, TextGrid, WebVTT or CSV.")
    ] = None,
    speaker: Annotated[str | None, Option(metavar="NAME", help="A name in that file. [default: everyone]")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file or a folder. [default: NAME.voice.wav beside the input]")
    ] = None,
    model: Model = DEFAULT_MODEL,
    precision: Precision = "auto",
    device: Device = "auto",
    mute: Annotated[bool, Option(help="Mute output that sounds like someone else.")] = True,
    verifier: Annotated[
        str | None, Option(metavar="ID", help="A ResNet34 or CAM++ to decide that. [default: the model's encoder]")
    ] = None,
    keep_rate: Annotated[bool, Option("--keep-rate", help="Write the input's sample rate, not 16 kHz.")] = False,
    rest: Annotated[bool, Option("--rest", help="Also write the recording without the voice.")] = False,
    activity: Annotated[bool, Option("--activity", help="Also write when the person speaks, as RTTM.")] = False,
    transcribe: Annotated[bool, Option("--transcribe", help="Also write what they say, as text and SRT.")] = False,
    whisper_model: Annotated[str, Option(metavar="ID", help="For --transcribe.")] = "openai/whisper-large-v3",
    language: Annotated[str | None, Option(metavar="CODE", help="For --transcribe. [default: detected]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs.")] = False,
) -> None:
    """Take one person's voice, or everyone's, out of recordings."""
    if not rttm and (speaker or not enroll):
        raise ValueError("say whom to extract: --enroll FILE, --enroll START-END, or --rttm FILE [--speaker NAME]")
    if rttm and enroll and not speaker:
        raise ValueError(f"{rttm}: with --enroll too, say whose it is: --speaker NAME")

    from .outputs import Wanted

    wanted = Wanted(rttm, speaker, keep_rate, rest, activity, transcribe, overwrite)
    tasks, refused = _tasks(inputs, enroll or [], output, wanted)

    with importing():
        from ..backends.precision import resolve_precision
        from ..backends.workers import Workers
        from ..extraction.extractor import PS4Extractor
        from ..extraction.targets import Options
        from ..teachers.speaker import SpeakerEncoder
        from .saving import Saver

        if transcribe:
            from ..extraction.transcription import Transcriber

    workers = Workers(device, progress=True)
    resolve_precision(precision, workers.device)
    saver = Saver(
        PS4Extractor.from_pretrained(model).to(workers.device),
        Options(
            precision=precision,
            mute=mute,
            verifier=SpeakerEncoder.from_pretrained(verifier).to(workers.device) if verifier else None,
            keep_rate=keep_rate,
            rest=rest,
        ),
        enroll or (),
        Transcriber(whisper_model, language, workers.device) if transcribe else None,
    )
    if any(workers.map(partial(_run, saver, workers.console), tasks, title=None)) or refused:
        raise Exit(1)


def _tasks(inputs: list[Path], enroll: list[str], output: Path | None, wanted: "Wanted") -> tuple[list["Task"], int]:
    """The work that can be done, and how many recordings were refused. All that needs no model is checked here."""
    from .. import audio
    from ..extraction.enrollment import read_enrollment, span_of
    from .jobs import plan
    from .outputs import Outputs

    clips = [Path(piece) for piece in enroll if not span_of(piece)]
    for clip in clips:
        audio.info(clip)
    if clips and len(clips) == len(enroll):
        read_enrollment(clips, None, None)
    planned = plan(inputs, output, one_voice=not wanted.diarization or bool(wanted.speaker))
    jobs = planned.jobs
    outputs, tasks, errors = Outputs(wanted, jobs, clips), [], []
    for job in jobs:
        try:
            tasks.append(outputs.task(job))
        except USER_ERRORS as error:
            errors.append(error)
    if not tasks or os.environ.get("RANK", "0") == "0":  # every process that was launched finds the same
        for path, reason in planned.left_out + planned.earlier_outputs:
            print(f"{path}: left out: {reason}")
        for failure in errors:
            report(failure)
    if not tasks:
        raise Exit(1)
    return tasks, len(errors)


def _run(saver: "Saver", console: "Console", task: "Task") -> int:
    """Do one task with a progress bar, and return how many errors it had."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    errors: list[Exception] = []
    done = TextColumn("{task.completed:.0f}" + (f" of {task.seconds:.0f} s" if task.seconds else " s"))
    columns = TextColumn("{task.description}", markup=False), BarColumn(), done, TimeRemainingColumn()
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            row = bar.add_task(task.recording.name, total=task.seconds)
            saved = saver.save(task, lambda position: bar.update(row, completed=position), errors.append)
    except USER_ERRORS as error:
        saved = []
        errors.append(error)
    for one in saved:
        muted = f"; muted {one.muted_seconds:.1f} s that sounded like someone else" if one.muted_seconds else ""
        print(f"{one.path}: {one.speech_seconds:.1f} s of speech in {one.seconds:.1f} s{muted}")
    for failure in errors:
        report(failure)
    return len(errors)
