"""What a run shows while it lasts: the console, Accelerate's trackers and audio samples."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, filter_trackers
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column
from transformers.utils import logging as transformers_logging

from .. import audio
from ..audio import SAMPLE_RATE
from ..evaluation.signals import at_peak
from .batches import Batch
from .learner import Learner
from .parsing import check_keys
from .rows import Row
from .tally import Tally

SAMPLES = 3


def check_trackers(names: list[str]) -> None:
    """Accelerate passes over a tracker that isn't installed."""
    check_keys(names, LOGGER_TYPE_TO_CLASS, "tracker")
    for name in names:
        if not filter_trackers([name], "."):
            raise ValueError(f"report_to names {name}, which is not installed: run `pip install {name}`")


def in_words(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in values.items() if name != "step")


class _ConsoleHandler(logging.Handler):
    """Prints above the progress bar, and treats no user's text as markup."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        self.console.out(prefix + record.getMessage(), highlight=False)


class Monitor:
    """Silent on all but the main process."""

    def __init__(self, accelerator: Accelerator, folder: Path) -> None:
        self.accelerator, self.folder = accelerator, folder
        self.console = Console(quiet=not accelerator.is_main_process)
        means = TextColumn("{task.description}", table_column=Column(no_wrap=True, ratio=1))  # gets what width is left
        columns = BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), means
        # A CPU step may take minutes, and Rich estimates from the last 30 s unless told otherwise.
        self.bar = Progress(
            *columns,
            console=self.console,
            expand=True,
            speed_estimate_period=3600,
            disable=not self.console.is_terminal,
        )

    @contextmanager
    def printing(self) -> Iterator[None]:
        """Show the package's log messages."""
        package, handler = logging.getLogger("ps4_hf"), _ConsoleHandler(self.console)
        level = package.level
        package.addHandler(handler)
        package.setLevel(logging.INFO)
        try:
            yield
        finally:
            package.removeHandler(handler)
            package.setLevel(level)

    @contextmanager
    def tracking(self, settings: Mapping[str, Any], step: int, total_steps: int) -> Iterator[None]:
        plain = {name: value if isinstance(value, int | float) else str(value) for name, value in settings.items()}
        self.accelerator.init_trackers(self.folder.resolve().name, plain)
        self._task = self.bar.add_task("", total=total_steps, completed=step)
        bars = transformers_logging.is_progress_bar_enabled()
        transformers_logging.disable_progress_bar()  # those of every save and upload would break into ours
        try:
            with self.bar:
                yield
        finally:
            if bars:
                transformers_logging.enable_progress_bar()
            for tracker in self.accelerator.trackers:
                tracker.finish()

    def advance(self, step: int, total_steps: int, means: Mapping[str, float]) -> None:
        self.bar.update(self._task, completed=step, total=total_steps, description=in_words(means))

    def log(self, kind: str, entry: Mapping[str, float]) -> None:
        step = int(entry["step"])
        self.console.out(f"step {step} {kind}: {in_words(entry)}", highlight=False)
        self.accelerator.log({f"{kind}/{name}": value for name, value in entry.items() if name != "step"}, step)

    @torch.no_grad()
    def listen(self, learner: Learner, rows: Sequence[Row], step: int) -> None:
        """Write what the model makes of a few rows, and at step 0 their inputs too."""
        for number, row in enumerate(rows[:SAMPLES] if self.accelerator.is_main_process else (), 1):
            batch = Batch.read([row], self.accelerator.device)
            output = learner.extract(batch, Tally())
            inputs = {"mixture": batch.mixture, "enrollment": batch.enrollment}
            clips = {"latest": output} if step else inputs | {"start": output}
            for name, clip in clips.items():
                samples = at_peak(clip[0].nan_to_num(0, 0, 0).numpy(force=True))
                path = self.folder / "samples" / f"{number}-{name}.wav"
                audio.write(path, samples, subtype="PCM_16")
                for tracker in self.accelerator.trackers:
                    if tracker.name == "tensorboard":
                        tracker.tracker.add_audio(f"samples/{path.stem}", samples, step, SAMPLE_RATE)
                    elif tracker.name in ("wandb", "trackio"):
                        tracker.log({f"samples/{path.stem}": import_module(tracker.name).Audio(str(path))}, step=step)
