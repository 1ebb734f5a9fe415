"""What a training run can be told. `parsing` fills it from flags and YAML."""

# ruff: noqa: RUF009 (`option` gives each instance its own list or dict)

import math
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from ..pretrained import DEFAULT_DATASET, DEFAULT_MODEL, RELEASED_FILE

PROXY_LOSSES = ("ce", "sim", "vad", "dnsmos")
SUPERVISED_LOSSES = ("si_sdr", "snr", "spectrum", "level", "speaker_id")
VALIDATION_FRACTION = 0.02
SHORTEST_SECONDS = 0.25  # of a mixture or an enrollment


def option(default: Any, description: str, least: float = 0, resumable: bool = False) -> Any:
    """A field. A number must be `least` or more. A `resumable` one may differ when a run is resumed."""
    metadata = {"help": description, "least": least, "resumable": resumable}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


# Sources and batch sizes are resumable because a checkpoint records what they amount to instead.


@dataclass
class ModelArguments:
    """The model"""

    model_name_or_path: str | None = option(DEFAULT_MODEL, "the model to start from; null: a new one", resumable=True)
    model_config: dict[str, Any] = option({}, "a new model's PS4Config, or changes to a loaded one's")
    lora_rank: int = option(0, "train LoRA adapters of this rank on the LSTMs and their projections; 0: all weights")
    lora_alpha: float = option(16.0, "the adapters are scaled by alpha / rank", 1e-9)
    task: Literal["proxy", "supervised"] = option(
        "proxy",
        "proxy: real rows, and simulated ones if a supervised loss has a weight; supervised: simulated ones alone",
        resumable=True,
    )


@dataclass
class ProxyArguments:
    """The proxy task: real mixtures, judged by frozen teachers"""

    dataset_name: str = option(DEFAULT_DATASET, "a Hub dataset, a folder, or demo", resumable=True)
    dataset_config_name: list[str] = option([], "subsets, with commas; none: all", resumable=True)
    dataset_split: str = option("train", "the split to train on", resumable=True)
    max_mixture_seconds: float = option(30.0, "longer rows are cropped, and skip the CE loss", SHORTEST_SECONDS)
    max_enrollment_seconds: float = option(10.0, "enrollments are cut to their beginning", SHORTEST_SECONDS)
    ce_weight: float = option(1.0, "Whisper's cross-entropy on the target's words")
    sim_weight: float = option(0.5, "similarity to the enrollment")
    sim_margin: float = option(0.2, "by how much the output's cosine must beat the mixture's")
    vad_weight: float = option(0.5, "energy in and outside the target's segments")
    dnsmos_weight: float = option(0.3, "DNSMOS's overall score")
    whisper_model: str = option("openai/whisper-large-v3", "the CE teacher")
    whisper_trim: bool = option(False, "run Whisper on each row's length, not 30 s: faster, but another loss")
    speaker_model: str | dict[str, str] | None = option(None, "the SIM teacher, or one by language; null: WeSpeaker's")


@dataclass
class SupervisedArguments:
    """The supervised task: simulated mixtures, whose clean targets are known"""

    speech_folder: list[str] | str | None = option(
        None, "folders of single speakers' clips; null: the real rows' enrollments", resumable=True
    )
    mixture_seconds: float = option(2.0, "of a simulated mixture", SHORTEST_SECONDS)
    enrollment_seconds: float = option(3.0, "of a simulated enrollment", SHORTEST_SECONDS)
    vary_lengths: bool = option(False, "some steps have fewer, longer mixtures, or shorter or longer enrollments")
    scene_share: float = option(0.0, "share of pairs that get a room, noise, turns or a third voice")
    narrowband_share: float = option(0.0, "share of pairs whose enrollments come as by telephone")
    similar_share: float = option(0.0, "share of pairs whose voices have nearly the same pitch")
    solo_every: int = option(0, "every so many pairs have one voice absent, to teach silence; 0: none")
    si_sdr_weight: float = option(0.0, "SI-SDR against the clean voice")
    snr_weight: float = option(0.0, "SNR against the clean voice, or against silence if it is absent")
    spectrum_weight: float = option(0.0, "the distance from the clean voice's compressed magnitudes")
    level_weight: float = option(0.0, "the error of level in dB, against the batch's mean gain; SI-SDR ignores level")
    speaker_id_weight: float = option(0.0, "classifies the enrollments' voices, to teach the model's speaker encoder")
    speaker_id_margin: float = option(0.0, "classify by cosines, with this margin; 0: by a linear layer")
    speaker_id_batch_size: int = option(
        0, "the fewest pairs that a pass classifies; those over batch_size aren't mixed"
    )
    speaker_pretraining_steps: int = option(0, "the first steps train the speaker encoder alone")
    embedding_noise: float = option(0.0, "the most that is added to an embedding, as a share of its length")


@dataclass
class OptimizationArguments:
    """Optimization"""

    batch_size: int = option(4, "rows, or simulated pairs, per process and pass", 1, resumable=True)
    gradient_accumulation_steps: int = option(1, "passes per step", 1, resumable=True)
    num_epochs: int = option(50, "passes over the dataset", 1, resumable=True)
    max_steps: int | None = option(None, "the run's length in steps, instead of num_epochs", 1, resumable=True)
    max_minutes: float | None = option(
        None, "the run's length in minutes of training; with max_steps, whichever ends first", 1e-9, resumable=True
    )
    optimizer: Literal["adamw", "muon"] = option("adamw", "muon is for the matrices, with AdamW for the rest")
    learning_rate: float = option(1e-5, "the highest rate")
    final_lr_ratio: float = option(0.1, "after one epoch, the rate falls exponentially to this share", 1e-9)
    warmup_steps: int = option(0, "over these first steps the rate rises linearly")
    decay_steps: int = option(0, "over these last steps the rate also falls linearly")
    decay_share: float = option(0.0, "the same as a share of the run, which suits max_minutes; the longer one counts")
    weight_decay: float = option(1e-5, "decoupled, as in AdamW")
    max_grad_norm: float = option(5.0, "gradients are clipped to this norm", 1e-9)
    max_nonfinite_steps: int = option(10, "this many NaN or infinite steps in a row stop the run", 1, resumable=True)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = option(
        "auto", "auto: Accelerate's mixed precision if one is set, else the hardware's fastest", resumable=True
    )
    activation_checkpointing: bool = option(True, "recompute layers to save memory", resumable=True)
    seed: int = option(42, "of new weights, the order of rows, the simulation and the held-out recordings")


@dataclass
class ValidationArguments:
    """Validation"""

    validation_fraction: float | None = option(
        None, "share of recordings to hold out if there is no validation split; null: 0.02, or 0 for PS4 on REAL-PS4"
    )
    validation_dataset_name: str | None = option(None, "validate on this dataset instead", resumable=True)
    validation_split: str = option("dev", "that dataset's split", resumable=True)
    max_validation_rows: int = option(256, "a fixed sample of the held-out rows is scored", 1)
    validation_metrics: list[str] = option([], "also compute these of ter, sim, dnsmos and timing")
    metric_models: dict[str, str] = option({}, "their scoring models, as in {ter: openai/whisper-base}")
    best_metric: str = option("loss", "what picks the best checkpoint: loss, or a score such as ter, ovrl or f1")
    eval_steps: int = option(1000, "steps between validations, each of which is saved", 1, resumable=True)


@dataclass
class OutputArguments:
    """Output"""

    output_dir: str = option("runs/ps4", "gets the model; a run in it is resumed", resumable=True)
    resume_from_checkpoint: str | None = option(None, "a checkpoint, run or Hub repository", resumable=True)
    save_steps: int = option(250, "steps between checkpoints", 1, resumable=True)
    save_total_limit: int = option(2, "checkpoints to keep; each holds the best model too", 1, resumable=True)
    logging_steps: int = option(100, "steps per logged mean", 1, resumable=True)
    report_to: list[str] = option([], "Accelerate's trackers, such as tensorboard", resumable=True)
    push_to_hub: bool = option(False, "upload checkpoints in the background", resumable=True)
    hub_model_id: str | None = option(None, "the repository; null: output_dir's name", resumable=True)
    hub_private: bool = option(True, "false allows a public repository", resumable=True)
    hub_push_minutes: float = option(30.0, "the least time between uploads, except the last", resumable=True)


@dataclass
class TrainingArguments(
    OutputArguments, ValidationArguments, OptimizationArguments, SupervisedArguments, ProxyArguments, ModelArguments
):
    """The defaults continue the released model on REAL-PS4, by the objective of its authors' config."""

    def __post_init__(self) -> None:
        for one in fields(self):
            value, least = getattr(self, one.name), one.metadata["least"]
            if isinstance(value, os.PathLike):
                setattr(self, one.name, os.fspath(value))
            if isinstance(value, int | float) and not least <= value < math.inf:
                bound = "above 0" if 0 < least < 1e-6 else f"of {least:g} or more"
                raise ValueError(f"{one.name} is {value}, but must be a number {bound}")
            if one.name.endswith("_share") and value > 1:
                raise ValueError(f"{one.name} is {value}, but must be 1 at most")
        if self.validation_fraction is None:  # recordings that the starting model has heard can't pick the best one
            self.validation_fraction = 0.0 if self.start_has_heard(self.dataset_name) else VALIDATION_FRACTION
        if self.validation_fraction >= 1:
            raise ValueError("validation_fraction must be under 1")
        for message, holds in self._rules().items():
            if not holds:
                raise ValueError(message)

    def _rules(self) -> dict[str, object]:
        """What is wrong if a rule doesn't hold, and whether it does."""
        proxy, supervised = self.has_proxy_task, self.has_supervised_task
        separates = self.si_sdr_weight or self.snr_weight
        # These two name the teachers of validation metrics too.
        proxy_only = [one for one in fields(ProxyArguments) if one.name not in ("whisper_model", "speaker_model")]
        defaults = ProxyArguments()
        unused = [one.name for one in proxy_only if getattr(self, one.name) not in (getattr(defaults, one.name), 0)]
        return {
            f"with task: supervised, these have no effect: {', '.join(unused)}": self.task == "proxy" or not unused,
            "every loss has a weight of 0": proxy or supervised,
            "training on simulated mixtures alone needs --speech_folder, a folder of single speakers' clips": (
                proxy or self.speech_folder
            ),
            "the other supervised losses need si_sdr_weight or snr_weight": not supervised or separates,
            "speech_folder has no effect without si_sdr_weight or snr_weight": not self.speech_folder or separates,
            "speaker_id_weight needs --speech_folder": not self.speaker_id_weight or self.speech_folder,
            "similar_share needs --speech_folder": not self.similar_share or self.speech_folder,
            "speaker_pretraining_steps, speaker_id_margin and speaker_id_batch_size need speaker_id_weight": (
                self.speaker_id_weight
                or not (self.speaker_pretraining_steps or self.speaker_id_margin or self.speaker_id_batch_size)
            ),
            "solo_every needs level_weight or snr_weight, the losses that an absent target has": (
                not self.solo_every or self.level_weight or self.snr_weight
            ),
            "simulated mixtures have no epochs: give max_steps or max_minutes": (
                proxy or self.max_steps or self.max_minutes
            ),
            "LoRA needs a model to adapt: give model_name_or_path": not self.lora_rank or self.model_name_or_path,
            "seed must be under 2**32": self.seed < 2**32,
            "without a proxy loss, validation needs validation_metrics and one of their scores as best_metric": (
                proxy or not self.validation_dataset_name or self.best_metric != "loss"
            ),
            "hub_model_id has no effect without push_to_hub": not self.hub_model_id or self.push_to_hub,
        }

    @property
    def has_proxy_task(self) -> bool:
        return bool(self.weights(PROXY_LOSSES))

    @property
    def has_supervised_task(self) -> bool:
        return bool(self.weights(SUPERVISED_LOSSES))

    def speech_folders(self) -> list[str]:
        """Commas divide them, unless there is a folder of the whole name."""
        if not isinstance(self.speech_folder, str):
            return list(map(os.fspath, self.speech_folder or []))
        if Path(self.speech_folder).expanduser().is_dir():
            return [self.speech_folder]
        return [name.strip() for name in self.speech_folder.split(",") if name.strip()]

    def start_has_heard(self, dataset: str) -> bool:
        """Whether this run starts from the released PS4, and the dataset is the one that it was trained on."""
        if not self.model_name_or_path or Path(dataset).name.lower() != Path(DEFAULT_DATASET).name.lower():
            return False
        start = Path(self.model_name_or_path)
        is_release = start.name == RELEASED_FILE or (start / RELEASED_FILE).is_file()
        return is_release or self.model_name_or_path.lower() == DEFAULT_MODEL.lower()

    def weights(self, losses: tuple[str, ...] = PROXY_LOSSES + SUPERVISED_LOSSES) -> dict[str, float]:
        """The weights of those losses that are in use."""
        possible = [name for name in losses if self.task == "proxy" or name in SUPERVISED_LOSSES]
        weights = {name: getattr(self, f"{name}_weight") for name in possible}
        return {name: weight for name, weight in weights.items() if weight}
