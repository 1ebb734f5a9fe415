"""Each format's recordings, with a way to read their annotations. Nothing is read until a worker asks."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from . import ami, dinners, folder, manifests, textgrids
from .recordings import Annotation, Channel, Found, Recording

__all__ = ["FORMATS", "Annotation", "Recording", "find_recordings"]

FORMATS: dict[str, Callable[[Path, Channel], Found]] = {
    "ami": ami.find,
    "aishell4": textgrids.find_aishell4,
    "alimeeting": textgrids.find_alimeeting,
    "chime6": dinners.find,
    "dipco": dinners.find,
    "lhotse": manifests.find,
    "folder": folder.find,
}


def find_recordings(source: Path, format: str, channel: Channel, parts: Sequence[str]) -> Found:
    """The recordings in `source`, by name."""
    if (find := FORMATS.get(format.lower().replace("-", ""))) is None:
        raise ValueError(f"the format is {format!r}, but must be one of {', '.join(FORMATS)}")
    if not (source.is_dir() or (source.is_file() and find is manifests.find)):
        raise FileNotFoundError(f"{source}: there is no such folder")
    found = find(source, int(channel) if isinstance(channel, str) and channel.isdecimal() else channel)
    if not found.recordings and not found.failures:
        raise FileNotFoundError(f"{source}: no recordings were found; {found.expected}")

    known = Counter(recording.part for recording in found.recordings if recording.part)
    for wanted in parts:
        if not any(part.startswith(wanted.lower()) for part in known):
            raise ValueError(
                f"{source}: it has no part {wanted!r}; its parts are: {', '.join(sorted(known)) or 'none'}"
            )
    if parts:
        found.recordings = [r for r in found.recordings if r.part.startswith(tuple(map(str.lower, parts)))]
    elif tests := sum(count for part, count in known.items() if not part.startswith("train")):
        found.notes.append(
            f"The source's dev or test parts, which benchmarks such as REAL-T draw on, hold {tests} of the recordings; "
            "--part train leaves them out."
        )

    first: dict[str, Recording] = {}
    for recording in sorted(found.recordings, key=lambda recording: (recording.name, recording.audio)):
        if (other := first.setdefault(recording.name.casefold(), recording)) is not recording:
            found.failures.append(f"{recording.audio}: {other.audio} already has the name {other.name}")
    found.recordings = list(first.values())
    return found
