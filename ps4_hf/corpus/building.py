"""Build a subset: cut every recording in parallel, then write the tables and put the folder in place."""

import hashlib
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

from huggingface_hub.utils import tqdm

from ..data import layout, stock
from ..data.stores import Folder
from ..io.files import check_parent
from ..io.names import safe_name
from . import cutting, placing, text
from .cutting import Build, Cut, Record
from .labelling import AutoLabel, LabelStore
from .report import Report
from .rules import Rules
from .sources import SourceRecording, find_recordings
from .writing import write_json, write_part

NAME_BYTES = 40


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
    interruption, or with more recordings, cuts only those that are not done. The same input gives the same bytes.

    Args:
        format: How `source` is laid out: ami, aishell4, alimeeting, chime6, dipco, lhotse or folder.
        language: A code such as "en". By default the corpus's own; for a folder, English or Chinese by the transcript.
        channel: A channel from 0, or where each microphone has a file, its name, such as "Mix-Headset" or "U02.CH1".
            By default a folder's channels are averaged, and the other formats give their first.
        parts: Only the corpus's own parts whose names start so, such as ["train"]. By default all.
        validation: The fraction, or from 1 up the number, of recordings to hold out as the validation split.
            They are chosen by a hash of their names. One person may still be in both splits.
        hold_out: The names of recordings to hold out, in place of `validation`. In a folder, may/call.m4a has the
            name may_call.
        workers: The number of processes. By default one for each core.
        overwrite: Replace a subset that was built from other recordings or rules, or edited since.
        auto_label: The models that find the turns and transcripts that are missing. By default none do.

    Raises:
        NothingBuilt: No recording gave a row.
    """
    rules = rules or Rules()
    corpus = Path(output).expanduser()
    subset = corpus / name
    _check_request(name, validation, hold_out, workers)
    language = text.checked_language(language) if language else None
    check_parent(subset)
    placing.check_replaceable(subset, overwrite)

    listing = find_recordings(Path(source).expanduser(), format, channel, parts)
    recordings = listing.recordings
    report = Report(name, failures=listing.failures, notes=listing.notes)
    unknown = set(hold_out) - {recording.name for recording in recordings}
    if unknown:
        raise ValueError(f"{source}: it has no recording named {min(unknown)!r} to hold out")
    is_new = not corpus.exists()
    if auto_label:  # the labels outlive any build, as trying other rules must not cost them again
        labels = LabelStore(corpus / f".{name}.labels", auto_label, language, rules.transcripts)
        recordings = list(labels.completed(recordings, report.failures))

    build = Build(name, language, rules, work=corpus / f".{name}.partial", folder=subset)
    cuts: dict[str, Cut] = {}
    for recording, outcome in zip(recordings, _cut_all(build, recordings, workers), strict=True):
        if isinstance(outcome, Cut):
            cuts[recording.name] = outcome
            report.add(outcome.record)
        else:
            report.failures.append(outcome)
    try:
        if not report.rows:
            cause = report.why_empty(rules) if cuts else "every recording failed"
            raise NothingBuilt(f"{source}: no rows were built: {cause}", report)
        placing.check_replaceable(subset, overwrite)  # again, as cutting may have taken hours
        if not overwrite:
            placing.check_rebuilt(subset, [cut.record for cut in cuts.values()], report.failures)
        with_rows = [recording for recording, cut in cuts.items() if cut.record["mixtures"]]
        report.held_out = _held_out(with_rows, validation, hold_out)
    except (ValueError, FileExistsError):
        shutil.rmtree(build.work, ignore_errors=True)
        if is_new and corpus.is_dir() and not any(corpus.iterdir()):
            corpus.rmdir()
        raise
    _finish(build, cuts, report)
    return report


def _check_request(name: str, validation: float, hold_out: Collection[str], workers: int | None) -> None:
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


def _held_out(names: list[str], validation: float, hold_out: Collection[str]) -> list[str]:
    """Chosen by a hash of their names, so that the choice depends on neither their order nor the machine."""
    without_rows = set(hold_out) - set(names)
    if without_rows:
        raise ValueError(f"the recording {min(without_rows)!r} gave no rows, so it can't be held out")
    count = max(1, round(validation * len(names))) if 0 < validation < 1 else int(validation)
    drawn = sorted(names, key=lambda name: hashlib.sha256(os.fsencode(name)).digest())[:count]
    chosen = sorted(set(hold_out) or drawn)
    if len(chosen) >= len(names):
        raise ValueError(
            f"only {len(names)} recordings gave rows, so holding out {len(chosen)} leaves none to train on"
        )
    return chosen


def _finish(build: Build, cuts: Mapping[str, Cut], report: Report) -> None:
    """Assemble the subset out of sight, put it in its place, and bring the corpus's metadata and card up to date."""
    draft = build.work / "corpus"
    _assemble(draft, build, cuts, report)
    alone = Folder(draft)
    parts = stock.publishable(alone)
    stock.write_metadata(alone, parts)
    placing.swap(draft / build.subset, build.folder, build.work / "replaced")
    shutil.rmtree(build.work)
    corpus = Folder(build.folder.parent)
    all_parts = stock.described_parts(corpus, parts)
    stock.write_metadata(corpus, all_parts)
    stock.write_card(corpus, all_parts)


def _assemble(corpus: Path, build: Build, cuts: Mapping[str, Cut], report: Report) -> None:
    shutil.rmtree(corpus, ignore_errors=True)
    subset = corpus / build.subset
    records: dict[layout.Part, list[Record]] = {}
    for recording, cut in cuts.items():
        part = layout.built_part(build.subset, recording in report.held_out)
        records.setdefault(part, []).append(cut.record)
        for file in cut.record["files"]:
            placing.link(cut.clips / file, corpus / part.path(file))
        placing.link(cut.record_file, subset / layout.RECORDS / cut.record_file.name)
    for part, listed in records.items():
        write_part(corpus, part, listed)
    summary = {
        "rules": asdict(build.rules),
        "held_out": report.held_out,
        "failed_recordings": len(report.failures),
        "repairs": dict(sorted(report.repairs.items())),
        "filters": dict(sorted(report.filters.items())),
    }
    write_json(subset / "build.json", summary)
    placing.write_inventory(subset, [cut.record for cut in cuts.values()])


def _cut_all(build: Build, recordings: Sequence[SourceRecording], workers: int | None) -> Iterator[Cut | str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(workers or cores or 1, len(recordings))
    pool = ProcessPoolExecutor(workers, initializer=_follow_parent) if workers > 1 else None
    attempt = partial(_attempt, build)
    try:
        outcomes = pool.map(attempt, recordings) if pool else map(attempt, recordings)
        yield from tqdm(outcomes, desc="Cutting", total=len(recordings), unit="recording", delay=2, disable=None)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _attempt(build: Build, recording: SourceRecording) -> Cut | str:
    """The finished recording, or why it failed."""
    try:
        return cutting.run(build, recording)
    except ValueError as error:
        return str(error)
    except OSError as error:
        # Trouble with the output, such as a full disk, is no fault of one recording: stop, and keep what is done.
        path = Path(error.filename or build.work)
        if path.is_relative_to(build.work) or build.work.is_relative_to(path):
            raise
        return f"{error.filename}: {error.strerror}"


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
