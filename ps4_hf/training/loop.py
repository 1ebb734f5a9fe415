"""The training loop."""

import logging
import math
import os
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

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
from .optimization import Stepper, learning_rate, training_dtype
from .plan import Plan
from .storage import Storage
from .tally import Tally
from .task import Share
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
        share = Share(
            accelerator.device, accelerator.process_index, accelerator.num_processes, args.gradient_accumulation_steps
        )
        with accelerator.local_main_process_first():
            model = load_model(args)
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            self.plan = plan = Plan(args, share, model.config, dtype, scratch)
            start = args.model_name_or_path and weights_digest(model)
            self.learner = Learner(model, args, dtype, plan.supervised.classifier if plan.supervised else None)
            self.validator = Validator(plan.validation, args, accelerator)
        self.stepper = Stepper(accelerator, self.learner, args)

        facts = {"starting model": start, "data": plan.fingerprint(), "rows per step": plan.step_size}
        resumed = None
        if self.storage:
            stack.enter_context(self.storage.opened())
            resumed = self.storage.resume(settings(args, **facts), plan.most_steps)
        self.progress: Progress
        self.progress, state = broadcast_object_list([resumed])[0]  # so machines need no shared disk
        if state:
            self.stepper.load_state_dict(state)
        logger.info(
            "%s of %d rows on %d x %s in %s; %s weights learn; %s",
            f"{args.max_minutes:g} minutes in steps" if args.max_minutes else f"{plan.most_steps} steps",
            plan.step_size,
            accelerator.num_processes,
            accelerator.device.type,
            str(dtype).removeprefix("torch."),
            f"{sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad):,}",
            plan.summary(),
        )
        progress = self.progress
        stack.enter_context(self.monitor.tracking(progress.settings, progress.step, plan.total_steps(progress)))

    def to_the_end(self) -> Progress:
        if not self.progress.step:
            self.validate()
        if not self.plan.is_finished(self.progress):
            self.take_steps()
        self.conclude()
        return self.progress

    def take_steps(self) -> None:
        args, plan, progress = self.args, self.plan, self.progress
        began = monotonic() - progress.seconds
        for losses in read_ahead(plan.losses, progress.step, plan.most_steps):
            rate = learning_rate(args, progress.step, plan.total_steps(progress), plan.steps_per_epoch)
            tally = self.stepper.step(losses, rate)
            progress.seconds = monotonic() - began
            if args.max_minutes:  # all processes must agree on the rate, and on which step is the last
                (progress.seconds,) = broadcast_object_list([progress.seconds])
            self.record(tally)
            last = plan.is_finished(progress)
            if last or progress.step % args.logging_steps == 0:
                self.log(rate)
            validated = (last or progress.step % args.eval_steps == 0) and self.validate()
            if last or validated or progress.step % args.save_steps == 0:
                self.save()
            if last:
                return

    def record(self, tally: Tally | None) -> None:
        progress = self.progress
        progress.step += 1
        for reason, count in (tally.skipped if tally else {NONFINITE: 1}).items():
            progress.skipped[reason] = progress.skipped.get(reason, 0) + count
        progress.nonfinite_in_a_row = 0 if tally else progress.nonfinite_in_a_row + 1
        if tally:
            progress.unlogged.update(tally)
            self.monitor.advance(progress.step, self.plan.total_steps(progress), tally.means(self.args.weights()))
            return
        logger.warning("Step %d is skipped: a loss or the gradient is NaN or infinite", progress.step)
        if progress.nonfinite_in_a_row >= min(self.args.max_nonfinite_steps, self.plan.most_steps):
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
        self.monitor.listen(self.learner, self.plan.validation or self.plan.training, progress.step)
        if not self.plan.validation:
            return False
        scores = self.validator(self.learner, self.plan.objective)
        if self.score not in scores:
            raise ValueError(f"no validation row has the labels for best_metric {self.args.best_metric}")
        progress.validation.append({"step": progress.step, **scores})
        self.monitor.log("validation", progress.validation[-1])
        return True

    def validation_error(self, entry: dict[str, float]) -> float:
        """The score that picks the best checkpoint, such that lower is better."""
        value = entry[self.score]
        if math.isnan(value):
            return math.inf
        return -value if self.higher_is_better else value

    def save(self) -> None:
        progress = self.progress
        # The start is scored for comparison only: the user has that model already.
        best = min(progress.validation[1:], key=self.validation_error, default=None)
        progress.best_step = int(best["step"]) if best else progress.step
        if self.storage:
            self.storage.save(progress, self.stepper.state_dict(), self.learner.save_model, self.describe)

    def describe(self, folder: Path) -> None:
        name = (self.storage and self.storage.repo) or self.monitor.folder.resolve().name
        (folder / CARD).write_text(card.model_card(self.args, self.plan, self.progress, name), "utf-8")
        curves.write_history(self.progress, folder / HISTORY)
        if self.plan.is_finished(self.progress):
            curves.plot_curves(self.progress, folder / CURVES)

    def conclude(self) -> None:
        progress = self.progress
        if progress.validation:
            start, *later = progress.validation
            if min(map(self.validation_error, later), default=-math.inf) >= self.validation_error(start):
                logger.warning("No checkpoint beats the starting model's validation %s", self.args.best_metric)
            if card.caveat(self.args) == card.HEARD:
                logger.info(card.HEARD.replace("**", ""))
        if progress.step <= self.args.speaker_pretraining_steps:
            logger.warning("The run ended within speaker_pretraining_steps, so the separator has learned nothing")
        logger.info("The model of step %d is in %s, with its card and curves", progress.best_step, self.args.output_dir)
        if self.storage:
            self.storage.finish()
