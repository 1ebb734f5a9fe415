"""What a model's name refers to: the bundled model, a file, a folder or a Hub repository."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import httpx, validate_repo_id
from transformers.utils import ADAPTER_SAFE_WEIGHTS_NAME, CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME

from ..pretrained import MINI, MINI_FOLDER
from .released import FILE_NAMES, SETTINGS_NAME

HUB_OPTIONS = ("revision", "token", "cache_dir", "force_download", "local_files_only", "subfolder")
TRY_MINI = f'The small bundled model works offline: use "{MINI}" (--model {MINI}).'


@dataclass(frozen=True)
class ModelSource:
    """A folder or repository, and the names of the files in it."""

    location: str
    files: list[str]
    hub_options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_ours(self) -> bool:
        return CONFIG_NAME in self.files and bool({SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME} & set(self.files))

    @property
    def is_adapter(self) -> bool:
        return ADAPTER_SAFE_WEIGHTS_NAME in self.files and not self.is_ours

    def released_checkpoint(self) -> Path:
        """The one `.pt` file, on disk, with its settings beside it if it has any."""
        if os.path.isfile(self.location):
            return Path(self.location)
        found = [name for name in FILE_NAMES if name in self.files] or [n for n in self.files if n.endswith(".pt")]
        if not found:
            raise OSError(f"{self.location}: holds neither {CONFIG_NAME} with {SAFE_WEIGHTS_NAME}, nor a .pt file")
        if len(found) > 1:
            raise ValueError(f"{self.location}: holds several checkpoints; name one of {', '.join(sorted(found))}")
        if os.path.isdir(self.location):
            return Path(self.location, self.hub_options.get("subfolder") or "", found[0])
        try:
            if SETTINGS_NAME in self.files:
                hub.hf_hub_download(self.location, SETTINGS_NAME, **self.hub_options)
            return Path(hub.hf_hub_download(self.location, found[0], **self.hub_options))
        except OSError as error:
            raise OSError(
                f"{self.location}: {found[0]} could not be downloaded ({_cause(error)}). {TRY_MINI}"
            ) from error


def locate(name: str, options: dict[str, Any]) -> ModelSource:
    """Find a model. `options` are those of `from_pretrained`."""
    hub_options = {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}
    subfolder = hub_options.get("subfolder", "")
    if name == MINI and not Path(name, CONFIG_NAME).exists():
        name = str(MINI_FOLDER)
    if os.path.isfile(name):
        return ModelSource(name, [])
    if os.path.isdir(name):
        return ModelSource(name, os.listdir(Path(name, subfolder)), hub_options)
    if name.endswith(".pt") or not _is_repo_id(name):
        raise FileNotFoundError(f"{name}: there is no such model file or folder")
    paths = map(PurePosixPath, _repository_files(name, hub_options))
    return ModelSource(name, [path.name for path in paths if path.parent == PurePosixPath(subfolder)], hub_options)


def _is_repo_id(name: str) -> bool:
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return True


def _repository_files(repo: str, options: dict[str, Any]) -> Iterable[str]:
    """A repository's files or, when the Hub doesn't answer, those of its cached copy."""
    cause = "offline mode is on"
    if not (options.get("local_files_only") or hub.is_offline_mode()):
        try:
            return hub.list_repo_files(repo, revision=options.get("revision"), token=options.get("token"))
        except RevisionNotFoundError as error:
            raise OSError(f"{repo}: there is no revision {options.get('revision')!r}") from error
        except RepositoryNotFoundError as error:
            cause = "there is no such folder or Hub model, or it is private or gated and needs `hf auth login`"
            raise OSError(f"{repo}: {cause}. {TRY_MINI}") from error
        except (OSError, httpx.TransportError) as error:
            cause = _cause(error)
    try:
        cache: dict[str, Any] = {key: options.get(key) for key in ("revision", "cache_dir")}
        folder = Path(hub.snapshot_download(repo, local_files_only=True, allow_patterns=[], **cache))
    except OSError as error:
        raise OSError(f"{repo}: the model is not in the cache, and {cause}. {TRY_MINI}") from error
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


def _cause(error: BaseException) -> str:
    refusal = next((e for e in (error, error.__cause__) if isinstance(e, HfHubHTTPError)), None)
    if refusal:
        return f"the Hub answered {refusal.response.status_code} {refusal.response.reason_phrase}"
    return getattr(error, "strerror", None) or "the Hub can't be reached"
