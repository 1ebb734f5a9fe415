"""Find a frozen model's files in a folder or on the Hub. `role` is what messages call the model."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..io import hub

T = TypeVar("T")


def model_files(source: str | os.PathLike[str], role: str, patterns: Sequence[str]) -> Path:
    """The file or folder `source`, or a folder with those files of that repository that match a pattern."""
    if (path := Path(source).expanduser()).exists():
        return path
    return Path(opened(source, role, partial(snapshot_download, allow_patterns=list(patterns))))


def opened(source: str | os.PathLike[str], role: str, load: Callable[[str], T]) -> T:
    """What a function such as `from_pretrained` makes of a folder or a Hub id."""
    if (path := Path(source).expanduser()).exists():
        return load(str(path))
    try:
        validate_repo_id(os.fspath(source))
    except HFValidationError as error:
        raise FileNotFoundError(f"{role} {source}: there is no such file or folder") from error
    return hub.request(f"{role} {source}", partial(load, os.fspath(source)), or_folder=True)


def load_strictly(kind: Any, source: str | os.PathLike[str], role: str, **options: Any) -> Any:
    """A transformers model. On its own, `from_pretrained` makes up any weights that are missing."""
    model, report = opened(source, role, partial(kind.from_pretrained, output_loading_info=True, **options))
    for name in sorted(report["missing_keys"]):
        if not name.endswith("masked_spec_embed"):
            raise ValueError(f"{role} {source}: it lacks weights, such as {name}")
        model.get_parameter(name).data.zero_()  # only training reads it, but a random one would change the digest
    return model
