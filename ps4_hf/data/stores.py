"""Where a corpus's files are: in a folder, or in a dataset repository on the Hub."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import tqdm

from ..io.hub import request
from . import layout
from .layout import Part

DOWNLOADS = 8  # at a time
DEPTH = 3  # folders above a table, as in AMI/held_out/VALIDATION

Token: TypeAlias = str | bool | None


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

    def fetch(self, paths: Iterable[str]) -> None:
        """The files are already here."""

    def describe(self, path: str) -> str:
        return str(self.root / path)


class Repository:
    """One commit of a dataset repository, which may hold no corpus yet. `fetch` fills `root`, in the Hub's cache."""

    def __init__(
        self, repo_id: str, revision: str | None = None, token: Token = None, cache_dir: str | None = None
    ) -> None:
        self.name, self.token = repo_id, token
        self.cache = Path(cache_dir or hub.constants.HF_HUB_CACHE).expanduser().resolve()
        self.commit = request(repo_id, partial(self._resolve, revision), or_folder=True)
        self.root = self.cache / f"datasets--{repo_id.replace('/', '--')}" / "snapshots" / self.commit
        self._where: dict[str, Any] = {
            "repo_id": repo_id,
            "repo_type": "dataset",
            "revision": self.commit,
            "cache_dir": self.cache,
        }
        self.files = self._listing()
        self.parts = layout.find_parts(self.files)

    def _resolve(self, revision: str | None) -> str:
        try:
            api = hub.HfApi(token=self.token)
            return api.resolve_revision(
                self.name, repo_type="dataset", revision=revision, cache_dir=self.cache
            ).resolved
        except errors.RevisionNotFoundError as error:
            raise ValueError(f"{self.name}: there is no revision {revision!r}") from error

    def _listing(self) -> set[str]:
        with suppress(errors.CachedRepoTreeNotFoundError):
            return {entry.path for entry in hub.get_cached_repo_tree(**self._where)}
        # A snapshot caches the listing, with which the client also saves a request for every file.
        small = {"allow_patterns": [layout.CARD, ".gitattributes"], "tqdm_class": _Quiet, **self._where}
        request(self.name, partial(hub.snapshot_download, **small, token=self.token))
        try:
            return {entry.path for entry in hub.get_cached_repo_tree(**self._where)}
        except errors.CachedRepoTreeNotFoundError as error:
            raise OSError(f"{self.cache}: the list of {self.name}'s files could not be stored there") from error

    def has(self, path: str) -> bool:
        return path in self.files

    def names(self, folder: str) -> set[str]:
        return {name for parent, _, name in (path.rpartition("/") for path in self.files) if parent == folder}

    def fetch(self, paths: Iterable[str]) -> None:
        """Download those of the files that the cache lacks."""
        missing = sorted(path for path in set(paths) if not os.path.exists(os.path.join(self.root, path)))
        if not missing:
            return
        download = partial(hub.hf_hub_download, **self._where, token=self.token, tqdm_class=_Quiet)
        # Unlike an executor's, these threads don't hold up Ctrl-C while they wait out the rate limit.
        with ThreadPool(DOWNLOADS) as pool:
            done = pool.imap_unordered(lambda path: request(self.name, partial(download, filename=path)), missing)
            for _ in tqdm(done, desc=self.name, total=len(missing), unit="file", delay=2):
                pass

    def describe(self, path: str) -> str:
        return f"{self.name}/{path}"

    def url(self, path: str) -> str:
        return hub.hf_hub_url(self.name, path, repo_type="dataset", revision=self.commit)


Store: TypeAlias = Folder | Repository
S = TypeVar("S", Folder, Repository)


class _Quiet(tqdm):
    """In place of the client's bar for each file."""

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **{**options, "disable": True})


def open_store(
    path: str | os.PathLike[str], revision: str | None = None, token: Token = None, cache_dir: str | None = None
) -> Store:
    """The corpus in a folder or, if there is no such folder, in the Hub repository of that name."""
    name = os.fspath(path)
    if isinstance(path, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not os.path.exists(name):
        return _with_corpus(Repository(name, revision, token, cache_dir))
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
