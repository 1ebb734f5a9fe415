"""A repository's files, by way of the Hugging Face cache, which stands in for the Hub when that doesn't answer."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import huggingface_hub as client
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, httpx, tqdm, validate_repo_id

from ..files import atomic
from .failures import request

ANSWER_SECONDS = 5  # for the Hub's first answer, unless HF_HUB_ETAG_TIMEOUT is set
CACHED_ANSWER_SECONDS = 1.5  # the same, if the cache has a copy
SILENT_SECONDS = 60  # for which a Hub that didn't answer isn't asked about cached copies again
DOWNLOADS = 8  # at a time

T = TypeVar("T")
Token: TypeAlias = str | bool | None

logger = logging.getLogger(__name__)
_silent_until: dict[str, float] = {}  # by endpoint


def is_repo_id(name: str) -> bool:
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        return False
    return True


@dataclass(frozen=True)
class Repo:
    """A repository, and the options of `from_pretrained` for it. `role` is what messages call it, before its id."""

    id: str
    kind: str = "model"
    role: str = ""
    revision: str | None = None
    token: Token = None
    cache_dir: str | Path | None = None
    force_download: bool = False
    local_files_only: bool = False

    @property
    def name(self) -> str:
        return f"{self.role} {self.id}".strip()

    @property
    def folder(self) -> Path:
        """In the cache."""
        cache = Path(self.cache_dir or constants.HF_HUB_CACHE).expanduser().resolve()
        return cache / f"{self.kind}s--{self.id.replace('/', '--')}"

    @property
    def _reference(self) -> Path:
        """The file in which the cache keeps the revision's commit."""
        return self.folder / "refs" / (self.revision or constants.DEFAULT_REVISION)

    def current(self) -> "Snapshot":
        """What the Hub has now."""
        is_set = constants.HF_HUB_ETAG_TIMEOUT != constants.DEFAULT_ETAG_TIMEOUT
        seconds = constants.HF_HUB_ETAG_TIMEOUT if is_set else ANSWER_SECONDS
        return request(self.name, partial(self._ask, seconds), or_folder=True)

    def read(self, use: Callable[["Snapshot"], T]) -> T:
        """What `use` makes of the current commit or, if the Hub doesn't name that at once, of the cached one.

        `use` raises OSError if the cached one lacks a file. The Hub is then waited for.
        """
        cached = self._cached()
        if cached is None:
            return use(self.current())
        must_ask = not (self.local_files_only or client.is_offline_mode() or cached.commit == self.revision)
        if must_ask and time.monotonic() > _silent_until.get(constants.ENDPOINT, 0):
            try:
                current = self._ask(CACHED_ANSWER_SECONDS)
            except errors.HfHubHTTPError as error:
                logger.warning(
                    "%s: the Hub answered %d, so the cached copy is tried.", self.name, error.response.status_code
                )
            except httpx.TransportError:
                _silent_until[constants.ENDPOINT] = time.monotonic() + SILENT_SECONDS
                logger.warning("The Hub doesn't answer, so what is in the cache is used without looking for updates.")
            else:
                return use(current)
        with suppress(OSError):
            return use(cached)
        return use(self.current())

    def _cached_commit(self) -> str | None:
        """A revision without a reference may be a commit itself."""
        return self._reference.read_text().strip() if self._reference.is_file() else self.revision

    def _cached(self) -> "Snapshot | None":
        commit = self._cached_commit()
        if self.force_download or not commit or not (self.folder / "snapshots" / commit).is_dir():
            return None
        return Snapshot(self, commit, listed=None)

    def _ask(self, seconds: float) -> "Snapshot":
        if self.local_files_only or client.is_offline_mode():
            raise ConnectionError(f"{self.name}: it is not in the cache, and offline mode is on")
        fields = ["sha"] if self.kind == "dataset" else None  # a dataset's files are too many for one answer
        where: dict[str, Any] = {"repo_type": self.kind, "revision": self.revision, "expand": fields}
        ask = partial(client.repo_info, self.id, token=self.token, timeout=2 * seconds, **where)
        # The client's timeout counts for each of a host's addresses, and not at all for looking them up.
        try:
            info: Any = _in_background(ask).result(seconds)
        except TimeoutError as error:
            raise httpx.ReadTimeout(f"no answer in {seconds:g} s; set HF_HUB_ETAG_TIMEOUT to wait longer") from error
        if info.sha != self._cached_commit():
            with suppress(OSError), atomic(self._reference) as reference:  # a read-only cache can still be read
                reference.write_text(info.sha)
        return Snapshot(self, info.sha, [file.rfilename for file in info.siblings or ()])


def _in_background(call: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread doesn't keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@dataclass(frozen=True)
class Snapshot:
    """One commit of a repository. Its files are in `root` once they are downloaded."""

    repo: Repo
    commit: str
    listed: Sequence[str] | None  # a model's files on the Hub. None: only the cache is to be used

    @property
    def root(self) -> Path:
        return self.repo.folder / "snapshots" / self.commit

    @property
    def is_offline(self) -> bool:
        return self.listed is None

    def files(self) -> Sequence[str]:
        """A model's files: those on the Hub, or else those in the cache."""
        if self.listed is not None:
            return self.listed
        return [path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if path.is_file()]

    def sizes(self) -> dict[str, int]:
        """Every file's bytes by its path, however many there are."""
        with suppress(errors.CachedRepoTreeNotFoundError):
            return self._cached_sizes()
        # This caches the listing, with which the client also saves a request for every file.
        self.download_matching(["README.md", ".gitattributes"], tqdm_class=_Quiet)
        try:
            return self._cached_sizes()
        except errors.CachedRepoTreeNotFoundError as error:
            raise OSError(f"{self.repo.folder}: the list of {self.repo.id}'s files could not be stored") from error

    def download(self, path: str, **options: Any) -> Path:
        return Path(self._request(client.hf_hub_download, filename=path, **options))

    def download_matching(self, patterns: Sequence[str], **options: Any) -> Path:
        """`root`, with every file that matches a pattern."""
        with _pages_from_the_endpoint():
            return Path(self._request(client.snapshot_download, allow_patterns=list(patterns), **options))

    def download_many(self, paths: Iterable[str]) -> None:
        """Download those of many small files that the cache lacks."""
        missing = sorted(path for path in set(paths) if not (self.root / path).exists())
        if not missing:
            return
        failures: list[Exception] = []
        stopped = threading.Event()

        def download(path: str) -> None:
            try:
                if not stopped.is_set():
                    self.download(path, tqdm_class=_Quiet)
            except Exception as error:
                # It is raised once the others have ended. Left running, their retries would close the client's
                # connections under whichever request comes next.
                failures.append(error)
                stopped.set()

        # Unlike an executor's, these threads don't hold up Ctrl-C while they wait out the rate limit.
        with ThreadPool(DOWNLOADS) as pool:
            done = pool.imap_unordered(download, missing)
            for _ in tqdm(done, desc=self.repo.id, total=len(missing), unit="file", delay=2):
                pass
        if failures:
            raise failures[0]

    def url(self, path: str) -> str:
        return client.hf_hub_url(self.repo.id, path, repo_type=self.repo.kind, revision=self.commit)

    def _where(self) -> dict[str, Any]:
        repo = self.repo
        return {"repo_id": repo.id, "repo_type": repo.kind, "revision": self.commit, "cache_dir": repo.folder.parent}

    def _cached_sizes(self) -> dict[str, int]:
        return {file.path: file.size for file in client.get_cached_repo_tree(**self._where())}

    def _request(self, download: Callable[..., Any], **options: Any) -> str:
        options |= {"force_download": self.repo.force_download, "local_files_only": self.is_offline}
        return request(self.repo.name, partial(download, **self._where(), token=self.repo.token, **options))


def dataset_at(url: str) -> str | None:
    """The id of the dataset that a `Snapshot.url` is in. None for anything else, to which no token may go."""
    prefix = f"{constants.ENDPOINT}/datasets/"
    return url.removeprefix(prefix).partition("/resolve/")[0] if url.startswith(prefix) else None


def download_url(url: str, token: Token) -> bytes:
    """The content at a `Snapshot.url`, which isn't stored."""

    def get() -> bytes:
        headers, timeout = build_hf_headers(token=token), constants.HF_HUB_DOWNLOAD_TIMEOUT
        response = http_backoff("GET", url, headers=headers, follow_redirects=True, timeout=timeout)
        hf_raise_for_status(response)
        return response.content

    return request(url, get)


class _Quiet(tqdm):
    """In place of the client's bar for each file."""

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **{**options, "disable": True})


@contextmanager
def _pages_from_the_endpoint() -> Iterator[None]:
    """A mirror may pass on the Hub's link to a listing's next page, and the client would take the token there.

    The client has no public hook that outlives a reconnection, so this replaces its reading of that link.
    """
    if constants.HUGGINGFACE_CO_URL_HOME.rstrip("/") == constants.ENDPOINT:
        yield
        return
    from huggingface_hub.utils import _pagination

    linked_page = _pagination._get_next_page

    def next_page(response: httpx.Response) -> str | None:
        link = linked_page(response)
        if link is None or link.startswith(f"{constants.ENDPOINT}/"):
            return link
        asked = (response.history or [response])[0].url
        return str(asked.copy_with(query=httpx.URL(link).query))

    _pagination._get_next_page = next_page
    try:
        yield
    finally:
        _pagination._get_next_page = linked_page
