"""The training loop."""

import shutil
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.simulation import Simulator
from ..data.speech import find_speech
from ..files import atomic
from ..measures import si_sdr
from ..model.config import PS4Config
from ..model.extractor import PS4Extractor
from .arguments import TrainingArguments
from .muon import Muon

PRETRAINING_BATCH_FACTOR = 4  # the encoder alone is cheap, and learns voices far faster from larger batches


class Objective(nn.Module):
    """The model with what only training needs, so that Accelerate sees one module."""

    def __init__(self, model: PS4Extractor, voices: int) -> None:
        super().__init__()
        self.model = model
        self.classifier = nn.Linear(model.config.speaker_embedding_size, voices)

    def forward(self, batch: dict[str, Tensor], encoder_only: bool) -> dict[str, Tensor]:
        speaker = self.model.encode_speaker(batch["enrollment"])
        losses = {"speaker_id": F.cross_entropy(self.classifier(speaker), batch["voice"])}
        if not encoder_only:
            output = self.model(batch["mixture"], batch["enrollment"], speaker=speaker).waveform
            losses["si_sdr"] = -si_sdr(output, batch["target"]).mean()
        return losses


def simulated_batch(simulator: Simulator, seed: int, step: int, indices: range) -> dict[str, Tensor]:
    pairs = [simulator.pair((seed, step, index)) for index in indices]
    arrays = {
        "mixture": np.stack([pair.mixture for pair in pairs]).repeat(2, axis=0),
        "target": np.concatenate([pair.targets for pair in pairs]),
        "enrollment": np.concatenate([pair.enrollments for pair in pairs]),
        "voice": np.concatenate([pair.voices for pair in pairs]),
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def learning_rate(args: TrainingArguments, step: int) -> float:
    rising, falling = (step + 1) / (args.warmup_steps + 1), (args.max_steps - step) / (args.decay_steps + 1)
    return args.learning_rate * min(1, rising, falling)


def make_optimizers(objective: Objective, args: TrainingArguments) -> list[torch.optim.Optimizer]:
    if args.optimizer != "muon":
        return [torch.optim.AdamW(objective.parameters(), args.learning_rate, weight_decay=args.weight_decay)]
    matrices = [parameter for parameter in objective.model.parameters() if parameter.ndim > 1]
    rest = [parameter for parameter in objective.model.parameters() if parameter.ndim <= 1]
    return [
        Muon(matrices, args.learning_rate, args.weight_decay),
        torch.optim.AdamW([*rest, *objective.classifier.parameters()], args.learning_rate, weight_decay=0, fused=True),
    ]


def train(args: TrainingArguments) -> PS4Extractor:
    """Train, resuming from the last checkpoint in `output_dir`, and save the model there."""
    if args.speech_folder is None:
        raise ValueError("give --speech_folder, a folder of single speakers' clips")
    accelerator = Accelerator()
    torch.set_flush_denormal(True)  # saturated LSTM gates leave denormal gradients, which are slow on a CPU
    set_seed(args.seed)
    simulator = Simulator(find_speech(args.speech_folder), args.mixture_seconds, args.enrollment_seconds)
    if args.model_name_or_path:
        model = PS4Extractor.from_pretrained(args.model_name_or_path, **args.model_config)
    else:
        model = PS4Extractor(PS4Config(**args.model_config))
    objective = Objective(model, simulator.num_voices).train()
    objective, *optimizers = accelerator.prepare(objective, *make_optimizers(objective, args))
    weights = {"si_sdr": args.si_sdr_weight, "speaker_id": args.speaker_id_weight}

    output = Path(args.output_dir)
    start = max((int(path.name.split("-")[1]) for path in output.glob("checkpoint-*")), default=0)
    if start:
        accelerator.load_state(str(output / f"checkpoint-{start}"))
    history: dict[str, list[float]] = {}
    for step in range(start, args.max_steps):
        encoder_only = step < args.speaker_pretraining_steps
        size = args.batch_size * (PRETRAINING_BATCH_FACTOR if encoder_only else 1)
        indices = range(accelerator.process_index * size, (accelerator.process_index + 1) * size)
        batch = simulated_batch(simulator, args.seed, step, indices)
        losses = objective({name: value.to(accelerator.device) for name, value in batch.items()}, encoder_only)
        accelerator.backward(sum(weights[name] * loss for name, loss in losses.items()))
        accelerator.clip_grad_norm_(objective.parameters(), args.max_grad_norm)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(args, step)
            optimizer.step()
            optimizer.zero_grad()

        for name, loss in losses.items():
            history.setdefault(name, []).append(loss.item())
        if (step + 1) % args.logging_steps == 0:
            means = ", ".join(f"{name} {np.mean(values):.2f}" for name, values in history.items())
            accelerator.print(f"step {step + 1}: {means}", flush=True)
            history = {}
        if (step + 1) % args.save_steps == 0 and accelerator.is_main_process:
            older = list(output.glob("checkpoint-*"))
            with atomic(output / f"checkpoint-{step + 1}") as folder:
                # Its safetensors writer drops the LSTM weights that cuDNN keeps in one buffer.
                accelerator.save_state(str(folder), safe_serialization=False)
                model.save_pretrained(folder / "model")
            for folder in older:
                shutil.rmtree(folder)
    if accelerator.is_main_process:
        model.save_pretrained(output)
    return model
