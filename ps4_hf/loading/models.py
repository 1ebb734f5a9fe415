"""A name to a network whose every weight was loaded, and nothing else."""

import warnings
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError
from transformers import PreTrainedModel

from ..io.extras import require
from ..model.network import PS4Network
from ..pretrained import MINI_FOLDER
from .released import read_released
from .sources import adapters_base, exact_mini, is_adapter, locate

Model = TypeVar("Model", bound=PS4Network)
Report = dict[str, Any]  # transformers' loading info


def load_model(kind: type[Model], name: str, options: dict[str, Any]) -> Model | tuple[Model, Report]:
    """What `from_pretrained` returns for a name and its options."""
    wants_report = options.pop("output_loading_info", False)
    model, report = _load(kind, name, options)
    return (model, report) if wants_report else model


def _load(kind: type[Model], name: str, options: dict[str, Any]) -> tuple[Model, Report]:
    path = locate(name, options)
    options.pop("subfolder", None)  # the path has it
    model, report = (_merged_adapter if is_adapter(path) else _whole_model)(kind, path, name, options)
    model.name_or_path = exact_mini() if path == MINI_FOLDER else name
    model.config.name_or_path = name
    model.reset_trainable()
    return model, report


def _whole_model(kind: type[Model], path: Path, name: str, options: dict[str, Any]) -> tuple[Model, Report]:
    if path.is_file():
        config, state = read_released(path)
        options = {"config": config, **options, "state_dict": state}
        for key in options.keys() & config.to_dict().keys() - {"dtype"}:
            setattr(config, key, options.pop(key))
    stock_loader = vars(PreTrainedModel)["from_pretrained"].__get__(None, kind)
    folder = None if path.is_file() else path
    try:
        # Mismatches are let through here, to be refused below in one line with the other faults.
        model, report = stock_loader(folder, **options | {"output_loading_info": True, "ignore_mismatched_sizes": True})
    except SafetensorError as error:
        raise ValueError(f"{name}: the weights file is damaged ({error})") from error
    for fault in ("missing", "unexpected", "mismatched"):
        keys = sorted(key if isinstance(key, str) else key[0] for key in report[f"{fault}_keys"])
        if keys:
            raise ValueError(f"{name}: does not fit the network: {len(keys)} {fault} weights, first {keys[0]}")
    return model, report


def _merged_adapter(kind: type[Model], folder: Path, name: str, options: dict[str, Any]) -> tuple[Model, Report]:
    peft = require("peft", "train")
    adapter = peft.PeftConfig.from_pretrained(str(folder))
    if not adapter.base_model_name_or_path:
        raise ValueError(f"{name}: the adapter does not name its base model")
    base_options = {**options, "revision": adapter.revision or "main"}
    base_options.pop("adapter_kwargs", None)
    base, report = _load(kind, adapters_base(adapter.base_model_name_or_path, name), base_options)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Found missing adapter keys")
        try:
            adapted = peft.PeftModel.from_pretrained(base, folder, config=adapter)
        except (UserWarning, RuntimeError) as error:
            raise ValueError(f"{name}: the adapter does not fit {base.name_or_path}") from error
    return adapted.merge_and_unload(), report
