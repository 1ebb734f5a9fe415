"""The proxy task: real rows, which have no clean target, and the teachers' losses."""

import logging
import os
from pathlib import Path

from torch import Tensor

from .arguments import TrainingArguments
from .batches import Batch, Schedule
from .demo import DEMO, demo_rows
from .learner import Learner
from .objective import SKIPS, Objective
from .rows import Row, given_validation_rows, read_rows, split
from .tally import Tally
from .task import Share

logger = logging.getLogger(__name__)


def load_rows(args: TrainingArguments, scratch: Path) -> tuple[list[Row], list[Row]]:
    """The real rows to train on, and those to validate on. A supervised run may have the latter."""
    is_demo = args.dataset_name == DEMO and not os.path.isdir(DEMO)
    rows: list[Row] = []
    if args.has_proxy_task:
        rows = (
            demo_rows(scratch)
            if is_demo
            else read_rows(args.dataset_name, args.dataset_config_name, args.dataset_split)
        )
    may_be_given = args.validation_dataset_name or (args.has_proxy_task and not is_demo)
    training, validation = split(rows, given_validation_rows(args) if may_be_given else None, args)
    if args.weights(("ce", "sim")):
        for row in training + validation:
            if not row.language:
                raise ValueError(f"{row.mixture.path}: its row has no language, which the CE and SIM losses need")
    return training, validation


class ProxyTask:
    def __init__(self, args: TrainingArguments, share: Share, rows: list[Row], objective: Objective) -> None:
        self.args, self.share, self.objective = args, share, objective
        self.schedule = Schedule(rows, share.total(args.batch_size), args.seed)
        for reason, count in objective.survey(rows).items():
            logger.warning("Skipping %s: %d of %d", SKIPS[reason], count, len(rows))

    def batches(self, step: int) -> list[Batch]:
        if step < self.args.speaker_pretraining_steps:
            return []
        rows = self.schedule[step]
        parts = (self.share.own(part, self.args.batch_size) for part in range(self.share.passes))
        return [Batch.read([rows[index] for index in part], self.share.device) for part in parts]

    def loss(self, batch: Batch, learner: Learner, tally: Tally) -> Tensor:
        return self.objective.loss(batch, learner, tally)
