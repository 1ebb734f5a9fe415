"""A name to a network whose every weight was loaded, and nothing else."""

import warnings
from collections.abc import Callable
from pathlib import Path
from types import MethodType
from typing import Any, TypeAlias

from safetensors import SafetensorError

from ..io.extras import require
from ..io.provenance import is_bundled
from ..model.network import PS4Network
from ..pretrained import MINI, MINI_FOLDER, MINI_ID
from .released import read_released
from .sources import is_adapter, locate

Loaded: TypeAlias = tuple[PS4Network, dict[str, Any]]  # with transformers' loading info
Loader: TypeAlias = Callable[..., Loaded]  # `PS4Network.from_pretrained`, bound to the class that is wanted


def load_model(kind: type[PS4Network], name: str, options: dict[str, Any]) -> PS4Network | Loaded:
    """What `from_pretrained` returns for a name and its options. The code that a folder carries is never run."""
    wants_report = options.pop("output_loading_info", False)
    loader = MethodType(vars(PS4Network)["from_pretrained"].__func__, kind)  # `kind` overrides it with this function
    model, report = _load(loader, name, options)
    return (model, report) if wants_report else model


def _load(loader: Loader, name: str, options: dict[str, Any]) -> Loaded:
    path = locate(name, options)
    options.pop("subfolder", None)  # the path has it
    if is_adapter(path):
        model, report = _merged_adapter(loader, path, name, options)
    else:
        model, report = _whole_model(loader, path, name, options)
    model.name_or_path = MINI_ID if path == MINI_FOLDER else name
    model.config.name_or_path = name
    vars(model.config).pop("auto_map", None)  # it names the folder's code, and is no setting of the model
    return model, report


def _whole_model(loader: Loader, path: Path, name: str, options: dict[str, Any]) -> Loaded:
    if path.is_file():
        config, state = read_released(path)
        options = {"config": config, **options, "state_dict": state}
        for key in options.keys() & config.to_dict().keys() - {"dtype"}:
            setattr(config, key, options.pop(key))
    try:
        return loader(None if path.is_file() else path, **options, output_loading_info=True)
    except SafetensorError as error:
        raise ValueError(f"{name}: the weights file is damaged ({error})") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _merged_adapter(loader: Loader, folder: Path, name: str, options: dict[str, Any]) -> Loaded:
    peft = require("peft", "train")
    adapter = peft.PeftConfig.from_pretrained(str(folder))
    base_name = adapter.base_model_name_or_path
    if not base_name:
        raise ValueError(f"{name}: the adapter does not name its base model")
    if base_name == MINI and is_bundled(MINI):  # an adapter of the bundled model would name MINI_ID
        raise ValueError(f"{name}: the adapter is for a model in a folder named {MINI}, and there is none here")
    base_options = {**options, "revision": adapter.revision or "main"}
    base_options.pop("adapter_kwargs", None)
    try:
        base, report = _load(loader, base_name, base_options)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{name}: the adapter's base model is missing: {error}") from error
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Found missing adapter keys")
        try:
            adapted = peft.PeftModel.from_pretrained(base, folder, config=adapter)
        except (UserWarning, RuntimeError) as error:
            raise ValueError(f"{name}: the adapter does not fit {base.name_or_path}") from error
    merged = adapted.merge_and_unload()
    merged.reset_trainable()
    return merged, report
