"""What a model's name refers to: the bundled model, a file, a folder or a Hub repository."""

import fnmatch
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from huggingface_hub import constants, hf_hub_download, is_offline_mode, model_info, snapshot_download
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import httpx, validate_repo_id
from transformers.utils import (
    ADAPTER_CONFIG_NAME,
    ADAPTER_SAFE_WEIGHTS_NAME,
    CONFIG_NAME,
    SAFE_WEIGHTS_INDEX_NAME,
    SAFE_WEIGHTS_NAME,
)

from ..io import hub
from ..io.provenance import files_digest, location
from ..pretrained import MINI, MINI_FOLDER
from .released import FILE_NAMES, SETTINGS_NAME

HUB_OPTIONS = ("revision", "token", "cache_dir", "force_download", "local_files_only", "subfolder")
TRY_MINI = f'The small bundled model works offline: use "{MINI}" (--model {MINI}).'

T = TypeVar("T")


def locate(name: str, options: dict[str, Any]) -> Path:
    """A model on disk, downloaded if need be: a folder of ours or of an adapter, or a released `.pt` file.

    `options` are those of `from_pretrained`.
    """
    hub_options = {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}
    subfolder = hub_options.get("subfolder", "")
    if name == MINI and not (os.path.isdir(name) and _model_files(name, os.listdir(name))):
        return MINI_FOLDER
    if os.path.isfile(name):
        return Path(name)
    if local := os.path.isdir(name):
        files = os.listdir(Path(name, subfolder))
    elif name.endswith(".pt") or not _is_repo_id(name):
        raise FileNotFoundError(f"{name}: there is no such model file or folder")
    else:
        files = _repository_files(name, hub_options)
    if not (needed := _model_files(name, files)):
        raise OSError(f"{name}: holds neither {CONFIG_NAME} with {SAFE_WEIGHTS_NAME}, nor a .pt file")
    *_, weights = (Path(name, subfolder, file) if local else _download(name, file, hub_options) for file in needed)
    return weights if weights.suffix == ".pt" else weights.parent


def exact_mini() -> str:
    """The name that adapters record: the bundled weights change between releases."""
    return f"{MINI}@{files_digest([MINI_FOLDER / SAFE_WEIGHTS_NAME])}"


def adapters_base(recorded: str, adapter: str) -> str:
    """What to load for the base model that an adapter names."""
    if recorded.partition("@")[0] != MINI:
        return recorded
    if recorded == exact_mini():
        return str(MINI_FOLDER)
    if location(MINI) == MINI:
        raise ValueError(f"{adapter}: the adapter is for another release's {MINI}; put that in a folder named {MINI}")
    return MINI


def is_adapter(path: Path) -> bool:
    """Whether what `locate` found is an adapter."""
    return path.is_dir() and ADAPTER_SAFE_WEIGHTS_NAME in _model_files(str(path), os.listdir(path))


def _model_files(name: str, files: Collection[str]) -> list[str]:
    """The files that make up the model, with weights last. Empty if there is no model among them."""
    if CONFIG_NAME in files and SAFE_WEIGHTS_NAME in files:
        return [CONFIG_NAME, SAFE_WEIGHTS_NAME]
    if CONFIG_NAME in files and (shards := fnmatch.filter(files, "model-*-of-*.safetensors")):
        return [CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, *shards]
    if ADAPTER_SAFE_WEIGHTS_NAME in files:
        return [ADAPTER_CONFIG_NAME, ADAPTER_SAFE_WEIGHTS_NAME]
    found = [file for file in FILE_NAMES if file in files] or fnmatch.filter(files, "*.pt")
    if len(found) > 1:
        raise ValueError(f"{name}: holds several checkpoints; name one of {', '.join(sorted(found))}")
    return [SETTINGS_NAME, *found] if found and SETTINGS_NAME in files else found


def _is_repo_id(name: str) -> bool:
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return True


def _repository_files(repo: str, options: dict[str, Any]) -> list[str]:
    """The files in a repository's subfolder or, when the Hub doesn't answer at once, in its cached copy's."""
    revision, subfolder = options.get("revision"), PurePosixPath(options.get("subfolder", ""))

    def listed() -> list[str]:
        # `list_repo_files` has no timeout, and would wait out a rate limit although the model is cached.
        info = model_info(repo, revision=revision, token=options.get("token"), timeout=constants.HF_HUB_ETAG_TIMEOUT)
        paths = (PurePosixPath(file.rfilename) for file in info.siblings or ())
        return [path.name for path in paths if path.parent == subfolder]

    cached = []
    with suppress(OSError):
        cache = options.get("cache_dir")
        folder = snapshot_download(repo, revision=revision, cache_dir=cache, local_files_only=True, allow_patterns=[])
        cached = os.listdir(Path(folder, subfolder))
    offline = options.get("local_files_only") or is_offline_mode()
    if _model_files(repo, cached):  # an interrupted download leaves only the settings
        with suppress(OSError, httpx.TransportError):
            return cached if offline else listed()
        return cached
    if offline:
        raise OSError(f"{repo}: the model is not in the cache, and offline mode is on. {TRY_MINI}")
    return _request(repo, listed, or_folder=True)


def _download(repo: str, file: str, options: dict[str, Any]) -> Path:
    return Path(_request(repo, partial(hf_hub_download, repo, file, **options)))


def _request(repo: str, call: Callable[[], T], or_folder: bool = False) -> T:
    try:
        return hub.request(repo, call, or_folder=or_folder)
    except OSError as error:
        raise OSError(f"{error}. {TRY_MINI}") from error
