"""Each format's recordings, with a way to read their annotations. Nothing is read until a worker asks."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from . import ami, dinners, folder, manifests, textgrids
from .recordings import Annotation, Channel, Listing, SourceRecording

__all__ = ["FORMATS", "Annotation", "SourceRecording", "find_recordings"]

FORMATS: dict[str, Callable[[Path, Channel], Listing]] = {
    "ami": ami.find,
    "aishell4": textgrids.find_aishell4,
    "alimeeting": textgrids.find_alimeeting,
    "chime6": dinners.find,
    "dipco": dinners.find,
    "lhotse": manifests.find,
    "folder": folder.find,
}


def find_recordings(source: Path, format: str, channel: Channel, parts: Sequence[str]) -> Listing:
    """The recordings in `source`, by name."""
    find = FORMATS.get(format.lower().replace("-", ""))
    if find is None:
        raise ValueError(f"the format is {format!r}, but must be one of {', '.join(FORMATS)}")
    if not (source.is_dir() or (source.is_file() and find is manifests.find)):
        raise FileNotFoundError(f"{source}: there is no such folder")
    listing = find(source, int(channel) if isinstance(channel, str) and channel.isdecimal() else channel)
    if not listing.recordings and not listing.failures:
        raise FileNotFoundError(f"{source}: no recordings were found; {listing.expected}")

    _keep_parts(listing, parts, source)
    _drop_namesakes(listing)
    return listing


def _keep_parts(listing: Listing, parts: Sequence[str], source: Path) -> None:
    known = Counter(recording.part for recording in listing.recordings if recording.part)
    for wanted in parts:
        if not any(part.startswith(wanted.lower()) for part in known):
            raise ValueError(
                f"{source}: it has no part {wanted!r}; its parts are: {', '.join(sorted(known)) or 'none'}"
            )
    tests = sum(count for part, count in known.items() if not part.startswith("train"))
    if parts:
        starts = tuple(map(str.lower, parts))
        listing.recordings = [recording for recording in listing.recordings if recording.part.startswith(starts)]
    elif tests:
        listing.notes.append(
            f"The source's dev or test parts, which benchmarks such as REAL-T draw on, hold {tests} of the recordings; "
            "--part train leaves them out."
        )


def _drop_namesakes(listing: Listing) -> None:
    """Their clips would have the same file names, at least on a disk that ignores case."""
    first: dict[str, SourceRecording] = {}
    for recording in sorted(listing.recordings, key=lambda recording: (recording.name, recording.audio)):
        other = first.setdefault(recording.name.casefold(), recording)
        if other is not recording:
            listing.failures.append(f"{recording.audio}: {other.audio} already has the name {other.name}")
    listing.recordings = list(first.values())
