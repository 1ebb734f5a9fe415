"""A study's runs and tests, from a training config and its optional `study` section, whose keys are in `SECTION`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ...io.names import safe_name
from ..arguments import PROXY_LOSSES, TrainingArguments
from ..parsing import check_keys, checked, naming, read_yaml

BASE, START, UNPROCESSED = "as configured", "no tuning", "unprocessed"
BENCHMARK = "REAL-TSE/REAL-T"
SECTION: dict[str, Any] = {
    "seeds": 2,  # counted from the config's `seed`
    "leave_out": None,  # each loss in turn; true unless there is a sweep or a variant
    "sweep": {},  # a setting's values, by its name
    "variants": {},  # changed settings, by the variant's name
    "tests": {},  # a dataset, or arguments of `evaluate` from `TEST_KEYS`, by the test's name
}
TEST_KEYS = (
    *("dataset", "subsets", "split", "revision", "metrics", "text_rule", "precision"),
    *("asr_model", "speaker_model", "second_speaker_model", "vad_model"),
)
OWN_SETTINGS = ("seed", "output_dir", "push_to_hub", "resume_from_checkpoint", "hub_model_id")  # no variant has its own
MAX_RUNS = 200


@dataclass(frozen=True)
class Study:
    variants: dict[str, TrainingArguments]  # `BASE` first
    seeds: range
    tests: dict[str, dict[str, Any]]  # arguments of `evaluate`

    @classmethod
    def read(
        cls,
        config: str | os.PathLike[str],
        settings: Mapping[str, Any] | None = None,
        seeds: int | None = None,
        sweep: Mapping[str, Sequence[Any]] | None = None,
        tests: Sequence[str] = (),
    ) -> Self:
        """The arguments replace the file's own: its training `settings`, and those keys of its `study` section."""
        own = read_yaml(config)
        with naming(config):
            section = _mapping(own.pop("study", None), "study")
            check_keys(section, SECTION, "key of study:")
            given = {"seeds": seeds, "sweep": sweep or None, "tests": {name: name for name in tests} or None}
            section = SECTION | section | {key: value for key, value in given.items() if value is not None}
            base = TrainingArguments(**checked(own) | checked(settings or {}))
            if base.push_to_hub or base.resume_from_checkpoint:
                raise ValueError("a study's runs can't share push_to_hub or resume_from_checkpoint: remove it")
            variants, count = _variants(base, section), section["seeds"]
            if type(count) is not int or not 1 <= count * len(variants) <= MAX_RUNS:
                raise ValueError(f"seeds is {count!r}, but must be a count that makes 1 to {MAX_RUNS} runs in all")
            named = _mapping(section["tests"], "tests") or {BENCHMARK: BENCHMARK}
            return cls(variants, range(base.seed, base.seed + count), {k: _test(k, v) for k, v in named.items()})

    @property
    def start(self) -> str | None:
        return self.variants[BASE].model_name_or_path

    def run(self, variant: str, seed: int, folder: Path) -> TrainingArguments:
        name = f"{safe_name(variant.replace(' ', '-'))}-seed{seed}"
        return replace(self.variants[variant], seed=seed, output_dir=str(folder / name))


def _variants(base: TrainingArguments, section: Mapping[str, Any]) -> dict[str, TrainingArguments]:
    sweep, extra = _mapping(section["sweep"], "sweep"), _mapping(section["variants"], "variants")
    leave_out = section["leave_out"]
    if not isinstance(leave_out, bool | None):
        raise ValueError(f"leave_out is {leave_out!r}, but must be true or false")
    changes: list[tuple[str, Any]] = []
    if leave_out or (leave_out is None and not sweep and not extra):
        changes += [(f"without {loss}", {f"{loss}_weight": 0}) for loss in base.weights(PROXY_LOSSES)]
    for key, values in sweep.items():
        for value in values if isinstance(values, list | tuple) else str(values).split(","):
            typed = checked({key: value})[key]
            shown = f"{typed:g}" if isinstance(typed, float) else typed
            if typed != getattr(base, key):  # that one is `BASE`
                changes.append((f"{key} {shown}", {key: typed}))
    variants = {BASE: base}
    for name, change in [*changes, *extra.items()]:
        with naming(f"the variant {name!r}"):
            # Folders may ignore letter case, and have hyphens for spaces.
            taken = {other.casefold().replace(" ", "-") for other in (*variants, START, UNPROCESSED)}
            if name.casefold().replace(" ", "-") in taken:
                raise ValueError("its name is taken")
            change = checked(_mapping(change, "it"))
            for key in OWN_SETTINGS:
                if key in change:
                    raise ValueError(f"it can't set {key}")
            variants[name] = replace(base, **change)
    if len(variants) == 1:
        raise ValueError("the study has nothing to compare: give it a sweep or variants, or set leave_out")
    return variants


def _test(name: str, options: object) -> dict[str, Any]:
    with naming(f"the test {name!r}"):
        options = _mapping({"dataset": options} if isinstance(options, str) else options, "it")
        check_keys(options, TEST_KEYS, "key")
        if "dataset" not in options:
            raise ValueError("it names no dataset")
        return {key: value if isinstance(value, list | dict | None) else str(value) for key, value in options.items()}


def _mapping(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"{name} must hold lines of the form `key: value`")
    return {str(key): item for key, item in (value or {}).items()}
