"""One step: gradients over passes and processes, and the update."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator

from ..backends.precision import resolve_precision
from .arguments import TrainingArguments
from .learner import BatchLoss, Learner, unscaled_dtype
from .muon import Muon
from .tally import Tally

LAUNCHER_PRECISIONS = {"no": "auto", "fp16": "float16", "bf16": "bfloat16"}
FIRST_LOSS_SCALE = 1024.0


def training_dtype(args: TrainingArguments, device: torch.device) -> torch.dtype:
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    name = LAUNCHER_PRECISIONS.get(launched, launched) if args.precision == "auto" else args.precision
    return resolve_precision(name, device)


def learning_rate(args: TrainingArguments, step: int, total_steps: int, steps_per_epoch: int) -> float:
    """The rate of a step, counted from 0. The last step has `final_lr_ratio`, unless the run is one epoch or less."""
    rising = (step + 1) / (args.warmup_steps + 1)
    falling = (total_steps - step) / (max(args.decay_steps, args.decay_share * total_steps) + 1)
    elapsed = max(0, step + 1 - steps_per_epoch) / max(1, total_steps - steps_per_epoch)
    return args.learning_rate * min(1, rising, falling) * args.final_lr_ratio**elapsed


def make_optimizers(learner: Learner, args: TrainingArguments) -> list[torch.optim.Optimizer]:
    trained = [parameter for parameter in learner.model.parameters() if parameter.requires_grad]
    extra = list(learner.classifier.parameters()) if learner.classifier else []
    if args.optimizer == "adamw":
        return [torch.optim.AdamW(trained + extra, args.learning_rate, weight_decay=args.weight_decay, fused=True)]
    matrices = [parameter for parameter in trained if parameter.ndim > 1]
    dtype = unscaled_dtype(learner.dtype, learner.model.device)
    optimizers: list[torch.optim.Optimizer] = [Muon(matrices, args.learning_rate, args.weight_decay, dtype)]
    rest = [parameter for parameter in trained if parameter.ndim <= 1] + extra
    if rest:
        optimizers.append(torch.optim.AdamW(rest, args.learning_rate, weight_decay=0, fused=True))
    return optimizers


class Stepper:
    def __init__(self, accelerator: Accelerator, learner: Learner, args: TrainingArguments) -> None:
        self.accelerator, self.learner, self.args = accelerator, learner, args
        self.parallel = accelerator.prepare(learner.train())
        self.optimizers = make_optimizers(learner, args)
        # Autocast may run cuDNN's LSTMs in float16 even when asked for bfloat16, and Accelerate would scale only the
        # former. Unscaled, most of the separator's gradient lies below float16's range.
        scaled = accelerator.device.type == "cuda" and learner.dtype != torch.float32
        self.scaler = torch.amp.GradScaler(accelerator.device.type, FIRST_LOSS_SCALE, enabled=scaled)

    def gradients(self, losses: Sequence[BatchLoss]) -> Tally:
        """Accumulate the mean gradient of all processes' batches, and return this process's tally."""
        tally = Tally()
        for index, batch_loss in enumerate(losses, 1):
            with self.accelerator.no_sync(self.parallel) if index < len(losses) else nullcontext():
                loss = self.parallel(batch_loss, tally) / self.args.gradient_accumulation_steps
                self.accelerator.backward(self.scaler.scale(loss))
        for optimizer in self.optimizers:
            self.scaler.unscale_(optimizer)
        return tally

    def step(self, losses: Sequence[BatchLoss], rate: float) -> Tally | None:
        """Update the model. If a loss or the gradient is not finite on any process, all leave it as it was."""
        statistics = [buffer.clone() for buffer in self.learner.buffers()] if self.learner.trains_encoder else None
        tally = self.gradients(losses)
        tally.add("grad_norm", self.accelerator.clip_grad_norm_(self.learner.parameters(), self.args.max_grad_norm))
        tally = tally.of_all_processes()  # the one place at which a step waits for a GPU
        finite = tally.is_finite()
        if finite:
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = rate
                optimizer.step()
        elif statistics:
            for buffer, before in zip(self.learner.buffers(), statistics, strict=True):
                buffer.copy_(before)
        self.scaler.update()
        self.learner.zero_grad()
        return tally if finite else None

    def state_dict(self) -> dict[str, Any]:
        """No random state is needed: nothing but the batches is random, and they follow from the step."""
        optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
        return {"learned": self.learner.learned(), "optimizers": optimizers, "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, tensor in self.learner.learned().items():
            tensor.copy_(state["learned"][key])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
