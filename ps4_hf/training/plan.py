"""What a run does: its rows, its tasks and its length."""

import math
from functools import partial
from pathlib import Path

import torch

from ..io.provenance import digest
from ..model.config import PS4Config
from .arguments import TrainingArguments
from .checkpoints import Progress
from .learner import BatchLoss
from .objective import Objective
from .proxy import ProxyTask, load_rows
from .rows import fingerprint
from .supervised.task import SupervisedTask
from .task import Share, Task

UNTIMED_STEPS = 1_000_000  # the guess at a timed run's length, before its first step


class Plan:
    def __init__(
        self, args: TrainingArguments, share: Share, config: PS4Config, dtype: torch.dtype, scratch: Path
    ) -> None:
        self.training, self.validation = load_rows(args, scratch)
        self.languages = sorted({row.language for row in self.training + self.validation})
        self.supervised = SupervisedTask(args, share, config, self.training) if args.has_supervised_task else None
        self.objective = Objective.load(args, self.languages, share.device, dtype)
        proxy = ProxyTask(args, share, self.training, self.objective) if args.has_proxy_task else None
        self.objective.survey(self.validation)
        self.tasks: list[Task] = [task for task in (self.supervised, proxy) if task]

        self.step_size = share.total(args.batch_size)
        self.steps_per_epoch = proxy.schedule.steps_per_epoch if proxy else 0
        self.most_seconds = 60 * args.max_minutes if args.max_minutes else math.inf
        self.most_steps = args.max_steps or (math.inf if args.max_minutes else args.num_epochs * self.steps_per_epoch)

    def losses(self, step: int) -> list[BatchLoss]:
        """This process's passes of a step, with their batches loaded."""
        return [partial(task.loss, batch) for task in self.tasks for batch in task.batches(step)]

    def is_finished(self, progress: Progress) -> bool:
        return progress.step >= self.most_steps or progress.seconds >= self.most_seconds

    def total_steps(self, progress: Progress) -> int:
        """The run's length. That of a timed run is estimated from its pace so far."""
        if self.most_seconds == math.inf:
            return int(self.most_steps)
        at_this_pace = progress.step * self.most_seconds / progress.seconds if progress.seconds else UNTIMED_STEPS
        return max(progress.step, math.ceil(min(self.most_steps, at_this_pace)))

    def fingerprint(self) -> str:
        """The same for the same data, wherever its files lie."""
        clips = [[path.name for path in paths] for paths in self.supervised.voices.clips] if self.supervised else None
        return digest(fingerprint(self.training), fingerprint(self.validation), clips)

    def summary(self) -> str:
        parts = []
        if self.training or self.validation:
            parts.append(f"{len(self.training)} training and {len(self.validation)} validation rows")
        if self.supervised:
            parts.append(f"mixtures of {len(self.supervised.voices.clips)} speakers")
        return "; ".join(parts)
