"""The output folder. Whatever moment the process dies at, the newest `checkpoint-N` in it is whole.

checkpoint-N/     the model after step N, as `from_pretrained` loads it
  state.pt        trained tensors, optimizers and loss scale
  progress.json   `Progress`
  best/           the best model so far, with its card: what the output folder and the Hub show
"""

import json
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from ..io.files import atomic
from ..io.provenance import public_name
from ..loading.released import read_tensors
from ..model.standalone import check_room_for_code, source_files
from .arguments import PROXY_LOSSES, TrainingArguments
from .tally import Tally

STATE, PROGRESS, BEST = "state.pt", "progress.json", "best"
CARD, CURVES, HISTORY = "README.md", "curves.png", "history.csv"
MODEL_FILES = (
    *(path.name for path in source_files()),  # first, so that a published config never names code that is missing
    *("config.json", "preprocessor_config.json", "model.safetensors"),
    *("adapter_config.json", "adapter_model.safetensors"),
)
PUBLISHED = (*MODEL_FILES, CARD, CURVES, HISTORY)


def settings(args: TrainingArguments, **facts: object) -> dict[str, Any]:
    """What makes a run this run, without any path. `facts` stand for the sources and the batch size."""
    fixed = {one.name: getattr(args, one.name) for one in fields(args) if not one.metadata["resumable"]}
    fixed |= {f"{loss}_weight": args.weights().get(loss, 0.0) for loss in PROXY_LOSSES}  # this stands for `task`
    for name in ("whisper_model", "speaker_model", "metric_models"):
        source = fixed[name]
        if isinstance(source, dict):
            fixed[name] = {key: public_name(one) for key, one in source.items()}
        elif source:
            fixed[name] = public_name(source)
    return json.loads(json.dumps(fixed | facts))


@dataclass
class Progress:
    """A run so far. Each entry of `training` and `validation` has its `step` and its means."""

    settings: dict[str, Any]
    step: int = 0
    best_step: int = 0
    training: list[dict[str, float]] = field(default_factory=list)
    validation: list[dict[str, float]] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # rows by "loss/reason", and "nonfinite_steps"
    nonfinite_in_a_row: int = 0
    unlogged: Tally = field(default_factory=Tally)
    seconds: float = field(default=0.0, compare=False)  # of training, without the time that loading took

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_bytes())
            return cls(**saved | {"unlogged": Tally(**saved["unlogged"])})
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{path}: it is damaged, or not a training run's ({error})") from error

    def check_same_run(self, wanted: dict[str, Any], where: object) -> None:
        saved = settings(TrainingArguments()) | self.settings  # a setting that the checkpoint lacks was at its default
        changed = [name for name in wanted if saved.get(name) != wanted[name]]
        if changed:
            told = "; ".join(f"{name} was {saved.get(name)} and is now {wanted[name]}" for name in changed)
            raise ValueError(f"{where} holds another run ({told}): restore that, or train somewhere new")


def checkpoints_in(folder: Path) -> list[Path]:
    """From the oldest to the newest."""
    found = (path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name))
    return sorted(found, key=step_of)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))


def read_state(checkpoint: Path) -> dict[str, Any]:
    try:
        return read_tensors(checkpoint / STATE)
    except (ValueError, OSError) as error:
        raise ValueError(f"{checkpoint / STATE}: it is missing or damaged; remove that checkpoint") from error


@contextmanager
def _reporting(checkpoint: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, RuntimeError) as error:  # what the two writers raise when a write falls short
        raise OSError(f"{checkpoint}: writing failed, as on a full disk ({error})") from error


class RunFolder:
    """Only the main process uses it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"{folder}: output_dir is a file")
        taken = [name for name in PUBLISHED if (folder / name).exists()]
        if taken and not self.latest:
            raise ValueError(f"{folder}: training would overwrite its {taken[0]}; choose another output_dir")
        check_room_for_code(folder)

    @property
    def latest(self) -> Path | None:
        return next(reversed(checkpoints_in(self.folder)), None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and clear away what a killed one was writing. The lock dies with its process."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout as error:
            raise ValueError(f"{self.folder}: another run is writing to it") from error
        with held:
            for path in self.folder.glob(".????????????.partial"):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            yield

    def adopt(self, checkpoint: Path, step: int) -> Path:
        """Copy in a checkpoint from elsewhere."""
        copy = self.folder / f"checkpoint-{step}"
        with atomic(copy) as partial:
            shutil.copytree(checkpoint, partial)
        return copy

    def save(
        self,
        progress: Progress,
        state: dict[str, Any],
        save_model: Callable[[Path], None],
        describe: Callable[[Path], None],
    ) -> Path:
        previous, checkpoint = self.latest, self.folder / f"checkpoint-{progress.step}"
        with _reporting(checkpoint), atomic(checkpoint) as partial:
            (partial / BEST).mkdir(parents=True)
            save_model(partial)
            best = partial if progress.best_step == progress.step or not previous else previous / BEST
            for name in MODEL_FILES:
                if (best / name).exists():
                    shutil.copyfile(best / name, partial / BEST / name)
            describe(partial / BEST)
            with (partial / STATE).open("wb") as file:
                torch.save(state, file)
            (partial / PROGRESS).write_text(json.dumps(asdict(progress)))
        return checkpoint

    def publish(self, checkpoint: Path) -> None:
        """Show a checkpoint's best model at the top of the folder."""
        for name in PUBLISHED:
            if (checkpoint / BEST / name).exists():
                with atomic(self.folder / name) as partial:
                    shutil.copyfile(checkpoint / BEST / name, partial)

    def prune(self, keep: int, in_use: Collection[Path]) -> None:
        for checkpoint in checkpoints_in(self.folder)[:-keep]:
            if checkpoint not in in_use:  # renamed first, so that no half-removed folder looks like a checkpoint
                shutil.rmtree(checkpoint.rename(self.folder / f".{step_of(checkpoint):012}.partial"))
