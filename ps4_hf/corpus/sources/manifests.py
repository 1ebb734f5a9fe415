"""lhotse manifests: recordings and supervisions, or cuts.

Their audio must be plain files: commands and URLs are refused. The default channel is the first, or the average of all
if speakers have channels of their own in one file.
"""

import gzip
import re
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...annotations.entries import check_size
from ...annotations.timeline import Turn
from ...io.extras import require
from ...io.tables import MAX_BYTES
from .recordings import Annotation, Channel, Listing, SourceRecording, channel_number, genders, timed, walk

MANIFEST = re.compile(r".*(recordings|supervisions|cuts).*\.(jsonl|json|ya?ml)(\.gz)?")
PART = re.compile(r"(?<![a-z])(train|dev|eval|test|valid)")


def find(source: Path, channel: Channel) -> Listing:
    listing = Listing(
        "lhotse manifests have recordings, supervisions or cuts in their names, as in cuts_train.jsonl.gz"
    )
    paths = [path for path in walk(source) if MANIFEST.fullmatch(path.name)] if source.is_dir() else _pair(source)
    recordings: dict[str, tuple[Any, Path]] = {}
    supervisions: dict[str, dict[str, Any]] = {}
    for path in paths:
        for item in _load(path):
            if hasattr(item, "recording_id") and hasattr(item, "speaker"):
                supervisions.setdefault(item.recording_id, {})[item.id] = item
                continue
            recording = item if hasattr(item, "sources") else getattr(item, "recording", None)
            if recording is None:
                raise ValueError(f"{path}: {item.id} is not a recording, a supervision or a cut of one recording")
            first, first_path = recordings.setdefault(recording.id, (recording, path))
            if first.sources != recording.sources:
                raise ValueError(f"{path}: {first_path.name} gives {recording.id} other audio")
            for supervision in getattr(item, "supervisions", ()):
                supervisions.setdefault(recording.id, {}).setdefault(
                    supervision.id, supervision.with_offset(item.start)
                )
    listing.failures += [f"{source}: no manifest has the recording {name}" for name in supervisions.keys() - recordings]
    listing.failures.sort()
    for name, (recording, path) in recordings.items():
        try:
            listing.recordings.append(_recording(recording, list(supervisions.get(name, {}).values()), path, channel))
        except ValueError as error:
            listing.failures.append(f"{path}: {name}: {error}")
    return listing


def _pair(path: Path) -> list[Path]:
    """One manifest stands for its partner too."""
    names = {re.sub("recordings|supervisions", kind, path.name) for kind in ("recordings", "supervisions")}
    return [path.with_name(name) for name in sorted(names)]


def _load(path: Path) -> list[Any]:
    lhotse = require("lhotse", "corpus")
    check_size(path, path.stat().st_size)
    if path.suffix == ".gz":
        check_size(path, _unpacked_size(path))
    try:
        return list(lhotse.load_manifest(path.absolute()) or ())
    except Exception as error:  # lhotse reports bad files with assertions, and with whatever its parsers raise
        raise ValueError(f"{path}: lhotse can't read it ({error})") from error


def _unpacked_size(path: Path) -> int:
    """In bytes, counted no further than just past the limit."""
    try:
        with gzip.open(path) as file:
            return file.seek(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: the archive is damaged ({error})") from error


def _recording(recording: Any, supervisions: list[Any], manifest: Path, channel: Channel) -> SourceRecording:
    if not supervisions:
        raise ValueError("it has no supervisions")
    number = recording.channel_ids[0] if channel is None else channel_number(channel)
    source = next((source for source in recording.sources if number in source.channels), None)
    if source is None:
        raise ValueError(f"there is no channel {number}: the channels are {recording.channel_ids}")
    if source.type != "file":
        raise ValueError(f"its audio is a {source.type}, and only files are read")
    if any(type(change).__name__ != "Resample" for change in _transforms(recording)):
        raise ValueError("its audio is transformed on reading, and only plain files are read")
    # lhotse takes a relative path from the working folder; manifests that travel with their audio mean their own.
    sound = next((path for path in (Path(source.source), manifest.parent / source.source) if path.exists()), None)
    if sound is None:
        raise ValueError(f"its audio file {source.source} is missing")
    index = source.channels.index(number)
    # Where speakers are annotated on channels of their own, no single channel holds the mixture.
    apart = channel is None and any(number not in np.atleast_1d(supervision.channel) for supervision in supervisions)
    if apart and len(recording.sources) > 1:
        raise ValueError("its speakers are on different channels in separate files; name a --channel that hears all")
    stated = genders({str(supervision.speaker): supervision.gender for supervision in supervisions})
    turns = _rejoined([_turn(supervision) for supervision in supervisions])
    part = PART.search(manifest.name.lower())
    read = partial(Annotation, manifest, turns, stated)
    language = supervisions[0].language
    return SourceRecording(recording.id, sound, None if apart else index, read, language, part[1] if part else "")


def _transforms(recording: Any) -> list[Any]:
    parse = require("lhotse.augmentation", "corpus").AudioTransform.from_dict
    return [parse(change) if isinstance(change, dict) else change for change in recording.transforms or ()]


def _turn(supervision: Any) -> Turn:
    speaker, aligned = str(supervision.speaker or ""), (supervision.alignment or {}).get("word", ())
    words = tuple(Turn(word.start, word.end, speaker, word.symbol) for word in aligned if word.symbol.strip())
    return timed(Turn(supervision.start, supervision.end, speaker, supervision.text), words)


def _rejoined(turns: list[Turn]) -> list[Turn]:
    """Recipes split turns at punctuation, which leaves pieces that touch."""
    joined: list[Turn] = []
    for turn in sorted(turns, key=lambda turn: (turn.speaker, turn.span)):
        last = joined[-1] if joined else None
        if last and last.text and turn.text and last.speaker == turn.speaker and abs(turn.start - last.end) < 0.005:
            words = (last.words or (last,)) + (turn.words or (turn,))
            joined[-1] = Turn(last.start, turn.end, turn.speaker, f"{last.text} {turn.text}", words=words)
        else:
            joined.append(turn)
    return joined
