"""Find a frozen model's files in a folder or on the Hub. `role` is what messages call the model."""

import fnmatch
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ..io import hub

T = TypeVar("T")


def model_files(source: str | os.PathLike[str], role: str, patterns: Sequence[str]) -> Path:
    """The file or folder `source`, or a folder with those files of that repository that match a pattern.

    Raises:
        OSError: They can't be had. Offline, or if the Hub doesn't answer, that is known within seconds.
    """

    def download(snapshot: hub.Snapshot) -> Path:
        names = [name for pattern in patterns for name in fnmatch.filter(snapshot.files(), pattern)]
        if snapshot.is_offline and not names:
            raise FileNotFoundError(f"{snapshot.root}: the cache has other files of this repository")
        if names and not snapshot.is_offline and all((snapshot.root / name).is_file() for name in names):
            return snapshot.root  # the client would show a progress bar even so
        return snapshot.download_matching(patterns)

    path = Path(source).expanduser()
    return path if path.exists() else _repo(source, role).read(download)


def opened(source: str | os.PathLike[str], role: str, load: Callable[[str], T]) -> T:
    """What a function such as `from_pretrained` makes of a folder or a Hub id."""

    def load_snapshot(snapshot: hub.Snapshot) -> T:
        if not snapshot.is_offline:
            return hub.request(snapshot.repo.name, partial(load, snapshot.repo.id))
        try:
            return load(str(snapshot.root))  # given the id, transformers would ask the Hub about each file
        except ValueError as error:  # as transformers reports some missing files
            raise OSError(error) from error

    path = Path(source).expanduser()
    return load(str(path)) if path.exists() else _repo(source, role).read(load_snapshot)


def load_strictly(kind: Any, source: str | os.PathLike[str], role: str, **options: Any) -> Any:
    """A transformers model. On its own, `from_pretrained` makes up any weights that are missing."""
    model, report = opened(source, role, partial(kind.from_pretrained, output_loading_info=True, **options))
    for name in sorted(report["missing_keys"]):
        if not name.endswith("masked_spec_embed"):
            raise ValueError(f"{role} {source}: it lacks weights, such as {name}")
        model.get_parameter(name).data.zero_()  # only training reads it, but a random one would change the digest
    return model


def _repo(source: str | os.PathLike[str], role: str) -> hub.Repo:
    if not hub.is_repo_id(os.fspath(source)):
        raise FileNotFoundError(f"{role} {source}: there is no such file or folder")
    return hub.Repo(os.fspath(source), role=role)
