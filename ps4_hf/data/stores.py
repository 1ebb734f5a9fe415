"""Where a corpus's files are: in a folder, or in a dataset repository on the Hub."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, TypeVar

from ..io import hub
from . import layout
from .layout import Part

DEPTH = 3  # folders above a table, as in AMI/held_out/VALIDATION


class Folder:
    commit = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.root = Path(path).expanduser().resolve()
        self.name = str(self.root)
        self.parts = layout.find_parts(self._tables(self.root, DEPTH))
        if not self.parts and (self.root.parent / layout.MIXTURES).is_dir():  # a split's folder, such as DEV
            self.parts = layout.find_parts(f"{self.root.name}/{name}" for name in os.listdir(self.root))
            self.root = self.root.parent

    def _tables(self, folder: Path, depth: int) -> Iterator[str]:
        for entry in os.scandir(folder):
            if entry.name.startswith((".", "__")) or entry.name in (layout.MIXTURES, layout.ENROLLMENTS):
                continue
            if entry.name.endswith(".csv"):
                yield Path(entry).relative_to(self.root).as_posix()
            elif depth and entry.is_dir() and os.access(entry, os.R_OK):
                yield from self._tables(Path(entry), depth - 1)

    def has(self, path: str) -> bool:
        return (self.root / path).is_file()

    def names(self, folder: str) -> set[str]:
        """The files in a folder."""
        if not (self.root / folder).is_dir():
            return set()
        return {entry.name for entry in os.scandir(self.root / folder) if entry.is_file()}

    def state(self, folder: str) -> object:
        """Something that changes whenever a file in a folder does."""
        files = (os.path.join(self.root, folder, name) for name in sorted(self.names(folder)))
        statuses = {file: os.stat(file) for file in files}
        return [(file, status.st_size, status.st_mtime_ns, status.st_mode) for file, status in statuses.items()]

    def fetch(self, paths: Iterable[str]) -> None:
        """The files are already here."""

    def describe(self, path: str) -> str:
        return str(self.root / path)


class Repository:
    """One commit of a dataset repository, which may hold no corpus yet. `fetch` fills `root`, in the Hub's cache."""

    def __init__(self, snapshot: hub.Snapshot) -> None:
        self.name, self.token = snapshot.repo.id, snapshot.repo.token
        self.commit, self.root = snapshot.commit, snapshot.root
        self.files = snapshot.sizes()
        self.parts = layout.find_parts(self.files)
        self._snapshot = replace(snapshot, listed=())  # a Hub that was slow to answer may still have the audio

    def has(self, path: str) -> bool:
        return path in self.files

    def names(self, folder: str) -> set[str]:
        return {name for parent, _, name in (path.rpartition("/") for path in self.files) if parent == folder}

    def state(self, folder: str) -> object:
        return self.commit

    def fetch(self, paths: Iterable[str]) -> None:
        """Download those of the files that the cache lacks."""
        self._snapshot.download_many(paths)

    def describe(self, path: str) -> str:
        return f"{self.name}/{path}"

    def url(self, path: str) -> str:
        return self._snapshot.url(path)


Store: TypeAlias = Folder | Repository
S = TypeVar("S", Folder, Repository)


def open_store(
    path: str | os.PathLike[str], revision: str | None = None, token: hub.Token = None, cache_dir: str | None = None
) -> Store:
    """The corpus in a folder or, if there is no such folder, in the Hub repository of that name."""
    name = os.fspath(path)
    if isinstance(path, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not os.path.exists(name):
        repo = hub.Repo(name, "dataset", revision=revision, token=token, cache_dir=cache_dir)
        return _with_corpus(repo.read(Repository))
    if revision is not None and os.path.isdir(name):
        raise ValueError(f"{name}: a folder has no revisions, so {revision!r} can't be loaded from it")
    return open_folder(path)


def open_folder(path: str | os.PathLike[str]) -> Folder:
    if os.path.isfile(path):
        raise NotADirectoryError(f"{path}: this is a file; name the corpus's folder")
    if not os.path.isdir(os.path.expanduser(path)):
        raise FileNotFoundError(f"{path}: there is no such folder")
    return _with_corpus(Folder(path))


def _with_corpus(store: S) -> S:
    if not store.parts:
        example = layout.built_part("AMI").table
        raise FileNotFoundError(f"{store.name}: there is no corpus in it; a corpus has tables such as {example}")
    return store


def label_file(store: Store, part: Part) -> str | None:
    """Where a part's activity labels are: REAL-PS4 lists them, and REAL-T has only its overlap records."""
    return next((path for path in (part.activity, part.overlaps) if store.has(path)), None)


def source_files(store: Store, parts: Iterable[Part]) -> list[str]:
    """The files that the parts' rows are read from, fetched."""
    paths = [path for part in parts for path in (part.table, label_file(store, part)) if path]
    store.fetch(paths)
    return paths
