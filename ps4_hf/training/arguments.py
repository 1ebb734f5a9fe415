"""What a training run can be told, from flags or a YAML file."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from ..pretrained import DEFAULT_MODEL


@dataclass
class TrainingArguments:
    model_name_or_path: str | None = DEFAULT_MODEL  # None starts from scratch, with `model_config`
    model_config: dict[str, Any] = field(default_factory=dict)  # also overrides a loaded model's settings

    speech_folder: str | None = None  # single speakers' clips, from which mixtures are simulated
    mixture_seconds: float = 2.0
    enrollment_seconds: float = 3.0

    si_sdr_weight: float = 1.0
    speaker_id_weight: float = 0.0  # classifies the enrollment's voice, to teach a new speaker encoder
    speaker_pretraining_steps: int = 0  # the first steps train the speaker encoder alone

    batch_size: int = 4  # mixtures per process; each is used for both of its voices
    optimizer: str = "adamw"  # or "muon" for the matrices
    learning_rate: float = 1e-5
    weight_decay: float = 1e-5
    warmup_steps: int = 0
    decay_steps: int = 0  # over these last steps the rate falls linearly
    max_grad_norm: float = 5.0
    max_steps: int = 1000
    seed: int = 42

    output_dir: str = "runs/ps4"
    logging_steps: int = 100
    save_steps: int = 250


def parse_arguments(argv: Sequence[str] | None = None) -> TrainingArguments:
    """Flags override the file given by `--config`, which overrides the defaults."""
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS, allow_abbrev=False)
    parser.add_argument("--config", type=Path, default=None)
    for argument in fields(TrainingArguments):
        parser.add_argument(f"--{argument.name}", type=argument.type if argument.type in (int, float) else str)
    flags = vars(parser.parse_args(argv))
    config = flags.pop("config")
    settings = yaml.safe_load(config.read_bytes()) if config else {}
    if unknown := settings.keys() - {argument.name for argument in fields(TrainingArguments)}:
        raise ValueError(f"{config}: unknown keys: {', '.join(sorted(unknown))}")
    return TrainingArguments(**settings | flags)
