"""What a model's name refers to: the bundled model, a file, a folder or a Hub repository."""

import fnmatch
import os
from collections.abc import Collection
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from transformers.utils import (
    ADAPTER_CONFIG_NAME,
    ADAPTER_SAFE_WEIGHTS_NAME,
    CONFIG_NAME,
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
)

from ..io import hub
from ..io.provenance import is_bundled
from ..pretrained import MINI, MINI_FOLDER
from .released import FILE_NAMES, SETTINGS_NAME

HUB_OPTIONS = ("revision", "token", "cache_dir", "force_download", "local_files_only", "subfolder")
TRY_MINI = f'The small bundled model works offline: use "{MINI}" (--model {MINI}).'


def locate(name: str, options: dict[str, Any]) -> Path:
    """A model on disk, downloaded if need be: a folder of ours or of an adapter, or a released `.pt` file.

    `options` are those of `from_pretrained`.
    """
    hub_options = {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}
    subfolder = hub_options.pop("subfolder", "")
    if is_bundled(name):
        return MINI_FOLDER
    if os.path.isfile(name):
        return Path(name)
    if os.path.isdir(name):
        folder = Path(name, subfolder)
        weights = folder / _required_files(name, os.listdir(folder))[-1]
    elif name.endswith(".pt") or not hub.is_repo_id(name):
        raise FileNotFoundError(f"{name}: there is no such model file or folder")
    else:
        try:
            weights = hub.Repo(name, **hub_options).read(partial(_download, PurePosixPath(subfolder)))
        except OSError as error:
            raise OSError(f"{error}. {TRY_MINI}") from error
    return weights if weights.suffix == ".pt" else weights.parent


def is_adapter(path: Path) -> bool:
    """Whether what `locate` found is an adapter."""
    return path.is_dir() and ADAPTER_SAFE_WEIGHTS_NAME in _model_files(str(path), os.listdir(path))


def _model_files(name: str, files: Collection[str]) -> list[str]:
    """The files to read, with the weights last, and never any code. Empty if there is no model among them."""
    if CONFIG_NAME in files and SAFE_WEIGHTS_NAME in files:
        return [CONFIG_NAME, SAFE_WEIGHTS_NAME]
    shards = fnmatch.filter(files, "model-*-of-*.safetensors")
    if CONFIG_NAME in files and shards:
        return [CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, *shards]
    if ADAPTER_SAFE_WEIGHTS_NAME in files:
        return [ADAPTER_CONFIG_NAME, ADAPTER_SAFE_WEIGHTS_NAME]
    found = [file for file in FILE_NAMES if file in files] or fnmatch.filter(files, "*.pt")
    if len(found) > 1:
        raise ValueError(f"{name}: holds several checkpoints; name one of {', '.join(sorted(found))}")
    return [SETTINGS_NAME, *found] if found and SETTINGS_NAME in files else found


def _required_files(name: str, files: Collection[str]) -> list[str]:
    needed = _model_files(name, files)
    if not needed:
        raise OSError(f"{name}: holds neither {CONFIG_NAME} with {SAFE_WEIGHTS_NAME}, nor a .pt file")
    return needed


def _download(subfolder: PurePosixPath, snapshot: hub.Snapshot) -> Path:
    """Download a model's files, and return its weights."""
    files = [path.name for path in map(PurePosixPath, snapshot.files()) if path.parent == subfolder]
    paths = [snapshot.download(str(subfolder / file)) for file in _required_files(snapshot.repo.id, files)]
    return paths[-1]
