"""The training loop."""

import logging
import math
import os
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list, set_seed

from ..io.provenance import weights_digest
from . import card, curves
from .arguments import TrainingArguments
from .batches import read_ahead
from .checkpoints import CARD, CURVES, HISTORY, Progress, settings
from .learner import Learner, load_model
from .monitor import Monitor, check_trackers
from .objective import Objective
from .optimization import Stepper, learning_rate, training_dtype
from .sources import Sources
from .storage import Storage
from .tally import Tally
from .validation import Validator, criterion

WAIT = timedelta(hours=6)  # for the other processes, while the first downloads the dataset under the Hub's rate limit
NONFINITE = "nonfinite_steps"

logger = logging.getLogger(__name__)


def train(args: TrainingArguments) -> Progress:
    """Train, or resume the run in `output_dir`, and leave the best model there. Returns the run's history."""
    with ExitStack() as stack:
        torch.set_flush_denormal(True)  # saturated LSTM gates leave denormal gradients, which are slow on a CPU
        stack.callback(torch.set_flush_denormal, False)
        return Run(args, stack).to_the_end()


def make_accelerator(args: TrainingArguments) -> Accelerator:
    check_trackers(args.report_to)
    # With these losses, some passes leave the separator or the classifier out.
    unused = bool(args.speaker_id_weight) or args.model_config.get("freeze_speaker_encoder") is False
    accelerator = Accelerator(
        cpu=not torch.accelerator.is_available(),  # otherwise CPU processes would each train a copy of their own
        mixed_precision="no",  # the learner and the teachers each choose theirs
        log_with=args.report_to or None,
        project_dir=str(Path(args.output_dir).expanduser() / "logs"),
        kwargs_handlers=[
            DistributedDataParallelKwargs(find_unused_parameters=unused),
            InitProcessGroupKwargs(timeout=WAIT),
        ],
    )
    kind = accelerator.distributed_type.value
    if kind != "NO" and not kind.startswith("MULTI_"):
        raise ValueError(f"Accelerate is set to {kind}, but this loop supports plain data parallelism only")
    if accelerator.num_processes != int(os.environ.get("WORLD_SIZE", accelerator.num_processes)):
        raise ValueError("the launched processes are not connected to each other: run `accelerate config`")
    return accelerator


class Run:
    def __init__(self, args: TrainingArguments, stack: ExitStack) -> None:
        """Load and check everything, so that nothing that can be known now fails after the first step."""
        self.args = args
        self.score, self.higher_is_better = criterion(args)
        self.accelerator = accelerator = make_accelerator(args)
        self.monitor = Monitor(accelerator, Path(args.output_dir).expanduser())
        stack.enter_context(self.monitor.printing())
        dtype = training_dtype(args, accelerator.device)
        self.storage = Storage(args) if accelerator.is_main_process else None
        set_seed(args.seed)
        with accelerator.local_main_process_first():
            model = load_model(args)
            self.sources = sources = Sources(args, accelerator, Path(stack.enter_context(TemporaryDirectory())))
            start = args.model_name_or_path and weights_digest(model)
            self.learner = Learner(model, args, dtype, sources.simulator.num_voices if sources.simulator else 0)
            self.objective = Objective.load(args, sources.languages, accelerator.device, dtype)
            self.validator = Validator(sources.validation, args, accelerator)
        for reason, count in self.objective.survey(sources.training).items():
            logger.warning("Skipping %s: %d of %d", card.SKIPS[reason], count, len(sources.training))
        self.objective.survey(sources.validation)
        self.stepper = Stepper(accelerator, self.learner, self.objective, args)

        facts = {"starting model": start, "data": sources.fingerprint(), "rows per step": sources.step_size}
        resumed = None
        if self.storage:
            stack.enter_context(self.storage.opened())
            resumed = self.storage.resume(settings(args, **facts), sources.total_steps)
        self.progress: Progress
        self.progress, state = broadcast_object_list([resumed])[0]  # so machines need no shared disk
        if state:
            self.stepper.load_state_dict(state)
        logger.info(
            "%d steps of %d rows on %d x %s in %s; %s weights learn; %d training and %d validation rows",
            sources.total_steps,
            sources.step_size,
            accelerator.num_processes,
            accelerator.device.type,
            str(dtype).removeprefix("torch."),
            f"{sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad):,}",
            len(sources.training),
            len(sources.validation),
        )
        stack.enter_context(self.monitor.tracking(self.progress.settings, self.progress.step, sources.total_steps))

    def to_the_end(self) -> Progress:
        args, progress, total = self.args, self.progress, self.sources.total_steps
        if not progress.step:
            self.validate()
        for batches in read_ahead(self.sources.batches, range(progress.step, total)):
            rate = learning_rate(args, progress.step, total, self.sources.schedule.steps_per_epoch)
            self.record(self.stepper.step(batches, rate))
            last = progress.step == total
            if last or progress.step % args.logging_steps == 0:
                self.log(rate)
            validated = (last or progress.step % args.eval_steps == 0) and self.validate()
            if last or validated or progress.step % args.save_steps == 0:
                self.save()
        self.conclude()
        return progress

    def record(self, tally: Tally | None) -> None:
        progress = self.progress
        progress.step += 1
        for reason, count in (tally.skipped if tally else {NONFINITE: 1}).items():
            progress.skipped[reason] = progress.skipped.get(reason, 0) + count
        progress.nonfinite_in_a_row = 0 if tally else progress.nonfinite_in_a_row + 1
        if tally:
            progress.unlogged.update(tally)
            self.monitor.advance(progress.step, tally.means(self.args.weights()))
            return
        logger.warning("Step %d is skipped: a loss or the gradient is NaN or infinite", progress.step)
        if progress.nonfinite_in_a_row >= min(self.args.max_nonfinite_steps, self.sources.total_steps):
            raise ValueError(
                f"training stopped at step {progress.step}: {progress.nonfinite_in_a_row} steps in a row were NaN or "
                "infinite; try --precision float32 or a lower learning_rate"
            )

    def log(self, rate: float) -> None:
        progress = self.progress
        skipped = {f"skipped/{reason}": count for reason, count in progress.skipped.items()}
        means = progress.unlogged.means(self.args.weights())
        progress.training.append({"step": progress.step, **means, "learning_rate": rate, **skipped})
        progress.unlogged = Tally()
        self.monitor.log("training", progress.training[-1])

    def validate(self) -> bool:
        """Write the audio samples and, if any rows are held out, score them."""
        progress = self.progress
        self.monitor.listen(self.learner, self.sources.validation or self.sources.training, progress.step)
        if not self.sources.validation:
            return False
        scores = self.validator(self.learner, self.objective)
        if self.score not in scores:
            raise ValueError(f"no validation row has the labels for best_metric {self.args.best_metric}")
        progress.validation.append({"step": progress.step, **scores})
        self.monitor.log("validation", progress.validation[-1])
        return True

    def badness(self, entry: dict[str, float]) -> float:
        value = entry[self.score]
        return math.inf if math.isnan(value) else -value if self.higher_is_better else value

    def save(self) -> None:
        progress = self.progress
        # The start is scored for comparison only: the user has that model already.
        best = min(progress.validation[1:], key=self.badness, default=None)
        progress.best_step = int(best["step"]) if best else progress.step
        if self.storage:
            self.storage.save(progress, self.stepper.state_dict(), self.learner.save_model, self.describe)

    def describe(self, folder: Path) -> None:
        finished = self.progress.step == self.sources.total_steps
        name = (self.storage and self.storage.repo) or self.monitor.folder.resolve().name
        (folder / CARD).write_text(card.model_card(self.args, self.sources, self.progress, name, finished), "utf-8")
        curves.write_history(self.progress, folder / HISTORY)
        if finished:
            curves.plot_curves(self.progress, folder / CURVES)

    def conclude(self) -> None:
        progress = self.progress
        if progress.validation:
            start, *later = progress.validation
            if min(map(self.badness, later), default=-math.inf) >= self.badness(start):
                logger.warning("No checkpoint beats the starting model's validation %s", self.args.best_metric)
            if card.caveat(self.args) == card.HEARD:
                logger.info(card.HEARD.replace("**", ""))
        logger.info("The model of step %d is in %s, with its card and curves", progress.best_step, self.args.output_dir)
        if self.storage:
            self.storage.finish()
