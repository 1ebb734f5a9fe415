"""`ps4 extract`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..pretrained import DEFAULT_MODEL
from .errors import USER_ERRORS, quiet_transformers, report

if TYPE_CHECKING:
    from rich.console import Console

    from ..extraction.jobs import Job
    from ..extraction.saving import Saver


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
    model: Annotated[str, Option(metavar="ID", help="A Hub id, a folder, a .pt file, or mini.")] = DEFAULT_MODEL,
    precision: Annotated[str, Option(metavar="P", help="auto, float32, bfloat16 or float16.")] = "auto",
    device: Annotated[str, Option(metavar="D", help="Such as cpu or cuda:1.")] = "auto",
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
    from ..extraction.enrollment import read_enrollment, span_of
    from ..extraction.jobs import check_diarization, plan

    if not rttm and (speaker or not enroll):
        raise ValueError("say whom to extract: --enroll FILE, --enroll START-END, or --rttm FILE [--speaker NAME]")
    clips = [Path(piece) for piece in enroll or () if not span_of(piece)]
    if clips and clips == list(map(Path, enroll or ())):
        read_enrollment(clips, None, None)  # a bad one is reported once, and before a model is downloaded
    jobs = plan(inputs, output, per_speaker=bool(rttm), one_voice=not rttm or bool(speaker))
    if rttm:
        check_diarization(rttm, jobs)

    from ..extraction.saving import Saver
    from ..extraction.targets import Options
    from ..model.extractor import PS4Extractor
    from ..model.precision import resolve_precision
    from ..teachers.speaker import SpeakerEncoder
    from ..workers import Workers

    quiet_transformers()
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
        rttm,
        speaker,
        activity=activity,
        overwrite=overwrite,
        inputs=[*(job.recording for job in jobs), *clips, *filter(None, [rttm])],
    )
    if transcribe:
        from ..extraction.transcription import Transcriber

        saver.transcriber = Transcriber(whisper_model, language, workers.device)
    if any(workers.map(partial(_run, saver, workers.console), jobs, title=None)):
        raise Exit(1)


def _run(saver: "Saver", console: "Console", job: "Job") -> int:
    """Do one job with a progress bar, and return how many errors it had."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    from .. import audio

    errors: list[Exception] = []
    try:
        seconds = audio.info(job.recording).seconds
        done = TextColumn("{task.completed:.0f}" + (f" of {seconds:.0f} s" if seconds else " s"))
        columns = TextColumn("{task.description}", markup=False), BarColumn(), done, TimeRemainingColumn()
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task(job.recording.name, total=seconds)
            saved = saver.save(job, lambda position: bar.update(task, completed=position), errors.append)
        for one in saved:
            muted = f"; muted {one.muted_seconds:.1f} s that sounded like someone else" if one.muted_seconds else ""
            print(f"{one.path}: {one.speech_seconds:.1f} s of speech in {one.seconds:.1f} s{muted}", flush=True)
    except USER_ERRORS as error:
        errors.append(error)
    for failure in errors:
        report(failure)
    return len(errors)
