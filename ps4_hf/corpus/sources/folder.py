"""A folder of recordings, each beside an annotation of the same name.

Of several annotations, the first in the order of `annotations.SUFFIXES` that names speakers is used. If it is
malformed, the recording fails. Other text and JSON files, such as notes.txt, are ignored.
"""

import unicodedata
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from ... import annotations, audio
from ...annotations.names import name_key
from ...annotations.reading import is_annotation
from ...io.tables import MissingColumn
from .recordings import (
    Annotation,
    Channel,
    Listing,
    SourceRecording,
    channel_number,
    genders_in_names,
    walk,
    with_words,
)

LOSSLESS = (".wav", ".flac")
TABLES = (".csv", ".tsv")  # these may be anything, such as a list of the recordings
SHARED = (".stm", ".rttm")  # these name the recording on every line, so one file may cover many


def find(source: Path, channel: Channel) -> Listing:
    listing = Listing(f"each needs an annotation of the same name that ends in {', '.join(annotations.SUFFIXES)}")
    folders: dict[Path, list[Path]] = {}
    for path in walk(source):
        folders.setdefault(path.parent, []).append(path)
    for paths in folders.values():
        _match(source, paths, channel_number(channel), listing)
    return listing


def _match(source: Path, paths: list[Path], channel: int | None, listing: Listing) -> None:
    """Pair one folder's recordings with their annotations."""
    sounds: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: path.suffix.lower() not in LOSSLESS):
        if path.suffix.lower() in audio.SUFFIXES and sounds.setdefault(_folded(path.stem), path) != path:
            listing.notes.append(f"{path.name} is left out, as {sounds[_folded(path.stem)].name} has its name.")

    # An annotation goes to the recording with the longest name that its own starts with: a.transcript.vtt to a.m4a.
    # Failing that it goes to those that start with its name: a.rttm to a.Mix-Headset.wav.
    labelled: dict[str, list[Path]] = {}
    by_start: dict[str, list[str]] = {}
    for stem in sounds:
        for start in _starts(stem):
            by_start.setdefault(start, []).append(stem)
    spare = []
    for path in filter(is_annotation, paths):
        starts = _starts(_folded(path.stem))
        owners = [start for start in starts if start in sounds][:1] or by_start.get(starts[0], [])
        for stem in owners:
            labelled.setdefault(stem, []).append(path)
        if not owners and path.suffix.lower() not in TABLES:
            spare.append(path)
    for path in spare:
        if not _share(path, sounds, labelled) and not _names_nobody(path):
            listing.failures.append(f"{path}: there is no recording of this name beside it")

    for stem, path in sounds.items():
        name = "_".join([*path.parent.relative_to(source).parts, path.stem])
        if stem not in labelled:
            listing.recordings.append(SourceRecording(name, path, channel, partial(_no_annotation, path)))
            continue
        ranked = sorted(labelled[stem], key=lambda file: (_has_word_times(file), _rank(file), len(file.name)))
        words = ranked.pop() if len(ranked) > 1 and _has_word_times(ranked[-1]) else None
        listing.recordings.append(SourceRecording(name, path, channel, partial(_first_usable, ranked, path, words)))


def _folded(name: str) -> str:
    """A file's name, whatever its case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def _starts(stem: str) -> list[str]:
    """ "a.b.c", "a.b" and "a"."""
    pieces = stem.split(".")
    return [".".join(pieces[:count]) for count in range(len(pieces), 0, -1)]


def _rank(path: Path) -> int:
    return annotations.SUFFIXES.index(path.suffix.lower())


def _has_word_times(path: Path) -> bool:
    return path.stem.lower().endswith(".words")


def _share(path: Path, sounds: dict[str, Path], labelled: dict[str, list[Path]]) -> bool:
    """Give a file such as all.rttm to the recordings that it names."""
    if path.suffix.lower() not in SHARED:
        return False
    try:
        covered = {name_key(str(name)) for name in _index(path).recordings}
        named = {stem for stem in sounds if name_key(stem) in covered}
    except ValueError:
        named = set(sounds) - set(labelled)  # each of them then fails with the file's own error
    for stem in named:
        labelled.setdefault(stem, []).append(path)
    return bool(named)


def _names_nobody(path: Path) -> bool:
    """True of plain subtitles, which no recording misses."""
    try:
        annotations.read_annotation(path)
    except (ValueError, OSError) as error:
        return isinstance(error, annotations.NoSpeakers)
    return False


def _no_annotation(sound: Path) -> Annotation:
    raise annotations.NoSpeakers(f"{sound}: there is no annotation of this name beside it; --auto-label makes one")


def _first_usable(paths: list[Path], sound: Path, words: Path | None) -> Annotation:
    """A recognizer's subtitles often lie beside a diarizer's RTTM. A malformed file is never passed over."""
    for path in paths:
        with suppress(annotations.NoSpeakers, MissingColumn):
            return annotate(path, sound, words)
    return annotate(paths[0], sound, words)  # none will do, and the likeliest says why


def annotate(path: Path, sound: Path, words: Path | None = None) -> Annotation:
    turns = _index(path).entries(sound)
    if words:
        turns = with_words(turns, _index(words).entries(sound))
    return Annotation(path, turns, genders_in_names(turns))


def _index(path: Path) -> annotations.TurnIndex:
    """A file that may cover thousands of recordings is parsed once in each process, until it changes."""
    if path.suffix.lower() not in SHARED:
        return annotations.TurnIndex(path)
    status = path.stat()
    return _shared_index(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _shared_index(path: Path, version: tuple[int, ...]) -> annotations.TurnIndex:
    return annotations.TurnIndex(path)
