"""A folder of recordings, each beside an annotation of the same name."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from ... import annotations, audio
from ...annotations.entries import folded
from ...io.tables import MissingColumn
from .recordings import Annotation, Channel, Found, Recording, channel_number, genders_in_names, walk, with_words

LOSSLESS = (".wav", ".flac")
TABLES = (".csv", ".tsv")  # these may be anything, such as a list of the recordings
SHARED = (".stm", ".rttm")  # these name the recording on every line, so one file may cover many


def find(source: Path, channel: Channel) -> Found:
    found = Found(f"each needs an annotation of the same name that ends in {', '.join(annotations.SUFFIXES)}")
    folders: dict[Path, list[Path]] = {}
    for path in walk(source):
        folders.setdefault(path.parent, []).append(path)
    for paths in folders.values():
        _match(source, paths, channel_number(channel), found)
    return found


def _match(source: Path, paths: list[Path], channel: int | None, found: Found) -> None:
    sounds: dict[str, Path] = {}
    for path in sorted(paths, key=lambda path: path.suffix.lower() not in LOSSLESS):
        if path.suffix.lower() in audio.SUFFIXES and sounds.setdefault(folded(path.stem), path) != path:
            found.notes.append(f"{path.name} is left out, as {sounds[folded(path.stem)].name} has its name.")

    # An annotation goes to the recording with the longest name that its own starts with: a.transcript.vtt to a.m4a.
    # Failing that it goes to those that start with its name: a.rttm to a.Mix-Headset.wav.
    labelled: dict[str, list[Path]] = {}
    by_start: dict[str, list[str]] = {}
    for stem in sounds:
        for start in _starts(stem):
            by_start.setdefault(start, []).append(stem)
    spare = []
    for path in (path for path in paths if path.suffix.lower() in annotations.SUFFIXES):
        starts = _starts(folded(path.stem))
        owners = [start for start in starts if start in sounds][:1] or by_start.get(starts[0], [])
        for stem in owners:
            labelled.setdefault(stem, []).append(path)
        if not owners and path.suffix.lower() not in TABLES:
            spare.append(path)
    for path in spare:
        if not _share(path, sounds, labelled):
            found.failures.append(f"{path}: there is no recording of this name beside it")

    for stem, path in sounds.items():
        if stem not in labelled:
            found.failures.append(f"{path}: there is no annotation of this name beside it")
            continue
        ranked = sorted(labelled[stem], key=lambda file: (_has_words(file), _rank(file), len(file.name)))
        words = ranked.pop() if len(ranked) > 1 and _has_words(ranked[-1]) else None
        name = "_".join([*path.parent.relative_to(source).parts, path.stem])
        found.recordings.append(Recording(name, path, channel, partial(_first_usable, ranked, path, words)))


def _starts(stem: str) -> list[str]:
    """ "a.b.c", "a.b" and "a"."""
    pieces = stem.split(".")
    return [".".join(pieces[:count]) for count in range(len(pieces), 0, -1)]


def _rank(path: Path) -> int:
    return annotations.SUFFIXES.index(path.suffix.lower())


def _has_words(path: Path) -> bool:
    return path.stem.lower().endswith(".words")


def _share(path: Path, sounds: dict[str, Path], labelled: dict[str, list[Path]]) -> bool:
    """Give a file such as all.rttm to the recordings that it names."""
    if path.suffix.lower() not in SHARED:
        return False
    try:
        named = {folded(str(turn.recording)) for turn in annotations.read_annotation(path)} & set(sounds)
    except ValueError:
        named = set(sounds) - set(labelled)  # each of them then fails with the file's own error
    for stem in named:
        labelled.setdefault(stem, []).append(path)
    return bool(named)


def _first_usable(paths: list[Path], sound: Path, words: Path | None) -> Annotation:
    """A recognizer's subtitles often lie beside a diarizer's RTTM. A malformed file is never passed over."""
    for path in paths[:-1]:
        with suppress(annotations.NoSpeakers, MissingColumn):
            return annotate(path, sound, words)
    return annotate(paths[-1], sound, words)


def annotate(path: Path, sound: Path, words: Path | None = None) -> Annotation:
    turns = annotations.turns_of(annotations.read_annotation(path), sound, path)
    if words:
        turns = with_words(turns, annotations.turns_of(annotations.read_annotation(words), sound, words))
    return Annotation(path, turns, genders_in_names(turns))
