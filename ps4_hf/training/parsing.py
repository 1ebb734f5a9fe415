"""`TrainingArguments` from flags and a YAML file, with every key and type checked."""

import argparse
import difflib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, get_args, get_origin

import yaml

from ..io.tables import read_text
from .arguments import TrainingArguments

FIELDS = {one.name: one for one in fields(TrainingArguments)}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "null"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parse_arguments(argv: Sequence[str] | None = None, program: str | None = None) -> TrainingArguments:
    """Flags override the file given by `--config`, which overrides the defaults."""
    flags = parse_flags(argv, program)
    settings = read_config(flags.pop("config")) if "config" in flags else {}
    return TrainingArguments(**settings | checked(flags))


def parse_flags(argv: Sequence[str] | None, program: str | None = None) -> dict[str, Any]:
    """Those that were given, as text. `program` is how the help says that it is started."""
    parser = _Parser(description=TrainingArguments.__doc__, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    parser.usage = f"{program or 'accelerate launch %(prog)s'} [--config FILE.yaml] [--KEY VALUE ...]"
    about_config = f"YAML whose keys are the names of these flags, or one of {', '.join(shipped_configs())}"
    parser.add_argument("--config", metavar="FILE", help=about_config)
    defaults = TrainingArguments()
    for group in reversed(TrainingArguments.__bases__):
        section = parser.add_argument_group(group.__doc__)
        for one in fields(group):
            described = f"{one.metadata['help']} (default: {getattr(defaults, one.name)})"
            bare: dict[str, Any] = {"nargs": "?", "const": True} if one.type is bool else {}
            section.add_argument(f"--{one.name}", metavar="X", help=described, **bare)
            if "_" in one.name:
                section.add_argument(f"--{one.name.replace('_', '-')}", help=argparse.SUPPRESS, **bare)
    parser.add_argument("--model", dest="model_name_or_path", help=argparse.SUPPRESS)  # as the `ps4` commands say
    known, rest = parser.parse_known_args(argv)
    check_keys((word.partition("=")[0] for word in rest), [f"--{name}" for name in ("config", *FIELDS)], "argument")
    if rest:
        raise ValueError(f"unexpected argument {rest[0]}")
    return vars(known)


def shipped_configs() -> dict[str, Path]:
    """By name. They lie in a checkout's examples, which a wheel carries inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "examples" / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_config(path: str) -> dict[str, Any]:
    """A YAML file's checked settings."""
    settings = read_yaml(path)
    with naming(path):
        return checked(settings)


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A file, or else the shipped config of that name."""
    if not os.path.isfile(path) and re.fullmatch(r"[\w-]+", os.fspath(path)):
        configs, name = shipped_configs(), os.fspath(path).lower()
        if name not in configs:
            raise ValueError(f"{path}: there is no such file, and the shipped configs are {', '.join(configs)}")
        path = configs[name]
    text = read_text(path)
    with naming(path):
        try:
            settings = yaml.load(text, _Loader) or {}
        except yaml.YAMLError as error:
            raise ValueError(error) from error
        if not isinstance(settings, dict):
            raise ValueError("it must hold lines of the form `key: value`")
    return settings


class _Loader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise ValueError(f"{key} is set twice")
        return node


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Say where a bad value was."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings of `TrainingArguments`, each in its field's type."""
    check_keys(settings, FIELDS, "key")
    return {name: _typed(name, value) for name, value in settings.items()}


def check_keys(keys: Iterable[object], known: Collection[str], kind: str) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(str(key).lower(), known, 1)
            raise ValueError(f"unknown {kind} {key}" + (f"; did you mean {close[0]}?" if close else ""))


def _typed(name: str, value: Any) -> Any:
    annotation = FIELDS[name].type
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    for kind in reversed(kinds):  # text fits anything, and is written first
        try:
            return _convert(value, kind)
        except (ValueError, KeyError, OverflowError, yaml.YAMLError):
            continue
    raise ValueError(f"{name} is {value!r}, but must be {' or '.join(map(_describe, kinds))}")


def _convert(value: Any, kind: Any) -> Any:
    """Through text, since flags are text, and so is `1e-5` to YAML."""
    origin, text = get_origin(kind), str(value).strip()
    if origin is list:
        items = value if isinstance(value, list) else filter(str.strip, text.strip("[]").split(","))
        return [] if text.lower() in ("none", "null") else [_convert(item, str) for item in items]
    if origin is dict:
        mapping = yaml.safe_load(value) if isinstance(value, str) else value
        if not isinstance(mapping, dict):
            raise ValueError
        return {str(key): item if get_args(kind)[1] is Any else _convert(item, str) for key, item in mapping.items()}
    if origin is Literal and text.lower() in get_args(kind):
        return text.lower()
    if kind is NoneType and text.lower() in ("none", "null"):
        return None
    if kind is bool:
        return BOOLEANS[text.lower()]
    if kind is float:
        return float(text)
    if kind is int and float(text).is_integer():
        return int(float(text))
    if kind is str and text and isinstance(value, str | int | float | os.PathLike) and not isinstance(value, bool):
        return text
    raise ValueError


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"one of {', '.join(get_args(kind))}"
    return KINDS.get(kind) or ("a list" if get_origin(kind) is list else "a mapping such as {key: value}")
