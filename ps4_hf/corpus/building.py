"""Build a subset: cut every recording in parallel, then write the tables and put the folder in place."""

import hashlib
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TypeAlias

from huggingface_hub.utils import tqdm

from ..data import layout, stock
from ..data.stores import Folder
from ..io.files import check_parent
from ..io.names import safe_name
from . import cutting, placing, text
from .cutting import Job, Record
from .labelling import AutoLabel, LabelStore
from .report import Report
from .rules import Rules
from .sources import find_recordings
from .writing import write_json, write_part

NAME_BYTES = 40
Outcome: TypeAlias = tuple[Record, Path] | str  # a record and its clips' folder, or why there is none


class NothingBuilt(ValueError):
    """No recording gave a row. `report` says why."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def build_corpus(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    format: str,
    name: str,
    language: str | None = None,
    channel: int | str | None = None,
    parts: Sequence[str] = (),
    rules: Rules | None = None,
    validation: float = 0,
    hold_out: Collection[str] = (),
    workers: int | None = None,
    overwrite: bool = False,
    auto_label: AutoLabel | None = None,
) -> Report:
    """Cut annotated recordings into the subset `name` of the corpus in the folder `output`.

    A recording that can't be read is left out and listed in the report's `failures`. Calling again after an
    interruption, or with more recordings, cuts only those that are not done.

    Args:
        format: How `source` is laid out: ami, aishell4, alimeeting, chime6, dipco, lhotse or folder.
        language: A code such as "en". By default the corpus's own; for a folder, English or Chinese by the transcript.
        channel: A channel from 0, or where each microphone has a file, its name, such as "Mix-Headset" or "U02.CH1".
            By default a folder's channels are averaged, and the other formats give their first.
        parts: Only the corpus's own parts whose names start so, such as ["train"]. By default all.
        validation: The fraction, or from 1 up the number, of recordings to hold out as the validation split.
        hold_out: The names of recordings to hold out, in place of `validation`.
        workers: The number of processes. By default one for each core.
        overwrite: Replace a subset that was built from other recordings or rules, or edited since.
        auto_label: The models that find the turns and transcripts that are missing. By default none do.

    Raises:
        NothingBuilt: No recording gave a row.
    """
    rules, corpus, report = rules or Rules(), Path(output).expanduser(), Report(name)
    if safe_name(name, NAME_BYTES) != name or name.lower() in ("all", "default"):
        raise ValueError(
            f"the name {name!r} must be up to {NAME_BYTES} letters, digits, - or _, and not all or default"
        )
    if not (0 <= validation < 1 or (validation >= 1 and validation % 1 == 0)):
        raise ValueError(f"validation is {validation}, but must be a fraction below 1 or a number of recordings")
    if validation and hold_out:
        raise ValueError("give either validation or hold_out, not both")
    if workers is not None and workers < 1:
        raise ValueError(f"workers is {workers}, but must be at least 1")
    language = text.checked_language(language) if language else None
    check_parent(corpus / name)
    placing.check_replaceable(corpus / name, overwrite)

    found = find_recordings(Path(source).expanduser(), format, channel, parts)
    report.failures, report.notes = found.failures, found.notes
    work, is_new = corpus / f".{name}.partial", not corpus.exists()
    recordings = found.recordings
    if unknown := set(hold_out) - {recording.name for recording in recordings}:
        raise ValueError(f"{source}: it has no recording named {min(unknown)!r} to hold out")
    if auto_label:  # the labels outlive any build, as trying other rules must not cost them again
        labels = LabelStore(corpus / f".{name}.labels", auto_label, language, rules.transcripts)
        recordings = list(labels.completed(recordings, report.failures))
    jobs = [Job(recording, name, language, rules, work, corpus / name) for recording in recordings]

    done: dict[Job, tuple[Record, Path]] = {}
    for job, outcome in zip(jobs, _run_all(jobs, workers), strict=True):
        if isinstance(outcome, str):
            report.failures.append(outcome)
        else:
            done[job] = outcome
            report.add(outcome[0])
    try:
        if not report.rows:
            cause = "every recording failed" if not done else report.why_empty(rules)
            raise NothingBuilt(f"{source}: no rows were built: {cause}", report)
        records = [record for record, _ in done.values()]
        placing.check_replaceable(corpus / name, overwrite)  # again, as cutting may have taken hours
        if not overwrite:
            placing.check_rebuilt(corpus / name, records, report.failures)
        fruitful = [job for job, (record, _) in done.items() if record["mixtures"]]
        report.held_out = _held_out([job.recording.name for job in fruitful], validation, hold_out)
    except (ValueError, FileExistsError):
        shutil.rmtree(work, ignore_errors=True)
        if is_new and corpus.is_dir() and not any(corpus.iterdir()):
            corpus.rmdir()
        raise
    _assemble(work / "corpus", done, report, rules)
    rows = stock.publishable(built := Folder(work / "corpus"))
    stock.write_metadata(built, rows)
    placing.swap(work / "corpus" / name, corpus / name, work / "replaced")
    shutil.rmtree(work)
    whole = Folder(corpus)
    described = stock.described_parts(whole, rows)
    stock.write_metadata(whole, described)
    stock.write_card(whole, described)
    return report


def _held_out(names: list[str], validation: float, hold_out: Collection[str]) -> list[str]:
    """Chosen by a hash of their names, so that the choice depends on neither their order nor the machine."""
    count = int(validation) if validation >= 1 or not validation else max(1, round(validation * len(names)))
    drawn = sorted(names, key=lambda name: hashlib.sha256(os.fsencode(name)).digest())[:count]
    if barren := set(hold_out) - set(names):
        raise ValueError(f"the recording {min(barren)!r} gave no rows, so it can't be held out")
    if len(chosen := sorted(set(hold_out) or drawn)) >= len(names):
        raise ValueError(
            f"only {len(names)} recordings gave rows, so holding out {len(chosen)} leaves none to train on"
        )
    return chosen


def _assemble(corpus: Path, done: dict[Job, tuple[Record, Path]], report: Report, rules: Rules) -> None:
    shutil.rmtree(corpus, ignore_errors=True)
    subset, records = corpus / report.subset, dict[layout.Part, list[Record]]()
    for job, (record, clips) in done.items():
        part = layout.built_part(report.subset, job.recording.name in report.held_out)
        records.setdefault(part, []).append(record)
        for file in record["files"]:
            placing.link(clips / file, corpus / part.path(file))
        placing.link((clips if (clips / job.record).exists() else job.earlier) / job.record, subset / job.record)
    for part, listed in records.items():
        write_part(corpus, part, listed)
    summary = {"rules": asdict(rules), "held_out": report.held_out, "failed_recordings": len(report.failures)}
    counts = {"repairs": dict(sorted(report.repairs.items())), "filters": dict(sorted(report.filters.items()))}
    write_json(subset / "build.json", summary | counts)
    placing.write_inventory(subset, [record for record, _ in done.values()])


def _run_all(jobs: Sequence[Job], workers: int | None) -> Iterator[Outcome]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(workers or cores or 1, len(jobs))
    pool = ProcessPoolExecutor(workers, initializer=_follow_parent) if workers > 1 else None
    try:
        outcomes = pool.map(_attempt, jobs) if pool else map(_attempt, jobs)
        yield from tqdm(outcomes, desc="Cutting", total=len(jobs), unit="recording", delay=2, disable=None)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _attempt(job: Job) -> Outcome:
    try:
        return cutting.run(job)
    except ValueError as error:
        return str(error)
    except OSError as error:
        # Trouble with the output, such as a full disk, is no fault of one recording: stop, and keep what is done.
        path = Path(error.filename or job.work)
        if path.is_relative_to(job.work) or job.work.is_relative_to(path):
            raise
        return f"{error.filename}: {error.strerror}"


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
