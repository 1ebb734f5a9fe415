"""A stand-in for the Hugging Face Hub on loopback, which the real client speaks to.

    def test_it(hub):
        hub.seed("me/model", folder)                       # or a {path: bytes} dict; repo_type="dataset"; private=True
        hub.fail(429, "resolve/.*wav", times=3)            # the next three matching requests; DROP hangs up instead
        ...                                                # in process, or subprocess.run(..., env=hub.env)
        hub.repo("me/model").files()["config.json"], hub.repo("me/model").private, hub.requests

While the fixture is active the Hub and `datasets` caches are empty folders, so name real models by their local paths.
With the `xet` fixture, large files come through the real `hf_xet` from a stand-in for Xet's storage, under /xet/.
"""

import hashlib
import os
import re
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from .hub_routes import DROP, LFS_SUFFIXES, TOKEN, USER, Handler, Refusal

__all__ = ["DROP", "TOKEN", "USER", "Hub", "hub", "xet"]

PAGE = 1000  # entries in a page of a tree listing, as on the Hub


@dataclass
class Repo:
    private: bool = False  # invisible without the token
    gated: bool = False  # listed for anyone, but its files need the token
    writable: bool = True  # False: someone else's repository, which takes only pull requests
    refs: dict = field(default_factory=dict)  # "main", other branches, "refs/pr/1": commit
    commits: dict = field(default_factory=dict)  # commit: {path: bytes}
    messages: list = field(default_factory=list)

    def sha(self, revision):
        sha = self.refs.get(revision, revision)
        if sha not in self.commits:
            raise Refusal(404, f"Invalid rev id: {revision}", X_Error_Code="RevisionNotFound")
        return sha

    def files(self, revision="main"):
        return self.commits[self.sha(revision)]

    def commit(self, files, revision="main", message="seed"):
        sha = os.urandom(20).hex()
        self.commits[sha], self.refs[revision] = files, sha
        self.messages.append(message)
        return sha

    @property
    def pull_requests(self):
        return [ref for ref in self.refs if ref.startswith("refs/pr/")]


def entry(path, data):
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    described = {"type": "file", "path": path, "size": len(data), "oid": blob}
    if path.endswith(LFS_SUFFIXES):
        described["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
    return described


def entries(files):
    folders = {str(parent) for path in files for parent in Path(path).parents[:-1]}
    listed = {path: {"type": "directory", "path": path, "size": 0, "oid": "0" * 40} for path in sorted(folders)}
    return listed | {path: entry(path, data) for path, data in sorted(files.items())}


def xet_hash(data):
    import hf_xet

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file").write_bytes(data)
        return hf_xet.hash_files([os.path.join(folder, "file")])[0].hash


class Hub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.home = f"http://127.0.0.1:{self.server_port}", Path(home)
        self.repos, self.uploads, self.listings, self.requests, self.failures = {}, {}, {}, [], []
        self.linked_url = self.url  # where a listing says that its next page is
        self.xet_files = None  # {hash: bytes}, once Xet is on
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def env(self):
        """The whole environment for a subprocess that is logged in to this Hub."""
        return os.environ | {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.home / "hub"),
            "HF_DATASETS_CACHE": str(self.home / "datasets"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }

    @property
    def page_size(self):
        return PAGE

    def repo(self, repo_id, repo_type="model"):
        return self.repos[repo_type, repo_id]

    def seed(self, repo_id, files=None, repo_type="model", revision="main", **settings):
        """Make a revision hold exactly a folder's files, or those of a {path: bytes}. `settings` are `Repo`'s."""
        if not isinstance(files, dict):
            paths = [path for path in Path(files).rglob("*") if path.is_file()] if files else []
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        repo = self.repos.setdefault((repo_type, repo_id), Repo(**settings))
        repo.commit(dict(files), revision)
        return repo

    def fail(self, status, pattern="", times=float("inf"), after=0):
        """Answer `status` to requests whose "METHOD /path" contains `pattern`, once `after` of them have passed."""
        self.failures.append({"status": status, "pattern": pattern, "times": times, "after": after})

    def downloads(self):
        """The repository paths whose content was requested, in order."""
        found = (re.search(r"/resolve/[^/]+/(.*)", r.path) for r in self.requests if r.method == "GET")
        return [unquote(match[1]) for match in found if match]

    def listing(self, repo, revision):
        sha = repo.sha(revision)
        if sha not in self.listings:
            self.listings[sha] = entries(repo.commits[sha])
            for path, described in self.listings[sha].items():
                if self.xet_files is not None and "lfs" in described:
                    described["xetHash"] = xet_hash(repo.commits[sha][path])
                    self.xet_files[described["xetHash"]] = repo.commits[sha][path]
        return self.listings[sha]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients hang up on bodies that they don't need
            super().handle_error(request, client_address)


def forget_clients():
    """Drop the client objects that remember an endpoint."""
    from huggingface_hub import HfFileSystem

    from ps4_hf.io.hub import downloads

    HfFileSystem.clear_instance_cache()
    downloads._silent_until.clear()
    if "transformers.utils.hub" in sys.modules:
        sys.modules["transformers.utils.hub"]._hf_api = None


@pytest.fixture
def hub(tmp_path_factory):
    """An empty Hub, with this process's client pointed at it and logged in as `USER`."""
    import datasets
    from huggingface_hub import constants, hf_api

    server = Hub(tmp_path_factory.mktemp("hub-home"))
    resolve = "/{repo_id}/resolve/{revision}/"
    settings = {
        constants: {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + resolve + "{filename}",
            "HF_HUB_CACHE": str(server.home / "hub"),
            "HF_TOKEN_PATH": str(server.home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        },
        hf_api.api: {"endpoint": server.url},
        datasets.config: {
            "HF_ENDPOINT": server.url,
            "HUB_DATASETS_URL": server.url + "/datasets" + resolve + "{path}",
            "HF_DATASETS_CACHE": server.home / "datasets",
            "DOWNLOADED_DATASETS_PATH": server.home / "datasets" / "downloads",
            "HF_HUB_OFFLINE": False,
            "HF_UPDATE_DOWNLOAD_COUNTS": False,
            "USE_PARQUET_EXPORT": False,
        },
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_TOKEN", TOKEN)
        for owner, values in settings.items():
            for name, value in values.items():
                patch.setattr(owner, name, value)
        forget_clients()
        yield server
    forget_clients()
    server.shutdown()
    server.server_close()


@pytest.fixture
def xet(hub, monkeypatch):
    """The Hub with Xet on, as it is by default. `hf_xet` retries once, and doesn't wait to."""
    from huggingface_hub import constants
    from huggingface_hub.utils._xet import abort_xet_session

    pytest.importorskip("hf_xet")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_XET_CACHE", str(hub.home / "xet"))
    monkeypatch.setenv("HF_XET_TELEMETRY_ENABLED", "0")
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "1ms")
    hub.xet_files = {}
    abort_xet_session()  # the next one reads the settings
    yield hub
    abort_xet_session()
