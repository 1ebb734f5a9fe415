"""How fast the supervised task trains, and what share of a step its simulation takes.

    python benchmarks/supervised.py --config small --speech_folder SPEECH --max_steps 30 [any training flag]

It times steps of the speaker encoder's pretraining, and of the whole network. Each step's batch is simulated twice:
the first time also decodes its clips, which a run does once for each clip. Here simulation and the step take turns;
in a run they overlap.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import describe, peak_gigabytes, timed

from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.training.learner import Learner, load_model
from ps4_hf.training.loop import make_accelerator
from ps4_hf.training.optimization import Stepper, training_dtype
from ps4_hf.training.parsing import parse_arguments
from ps4_hf.training.plan import Plan
from ps4_hf.training.task import Share

WARM_STEPS = 3


def measure(task, stepper, steps, device):
    """The sums of: seconds of mixtures; and the time of simulating with decoding, of simulating, and of learning."""
    rows = []
    for step in steps:
        first, _ = timed(partial(task.batches, step), device)
        again, batches = timed(partial(task.batches, step), device)
        learning, _ = timed(partial(stepper.step, [partial(task.loss, batch) for batch in batches], 1e-4), device)
        seconds = sum(batch.mixture.numel() for batch in batches) / 2 / SAMPLE_RATE  # a mixture makes two rows
        rows.append((seconds, first, again, learning))
    return np.sum(rows[WARM_STEPS:], axis=0)


def main():
    args = parse_arguments(program="python benchmarks/supervised.py")
    accelerator, model = make_accelerator(args), load_model(args)
    device, count = accelerator.device, args.max_steps or 30
    dtype = training_dtype(args, device)
    torch.set_flush_denormal(True)  # as `train` does
    with tempfile.TemporaryDirectory() as scratch:
        task = Plan(args, Share(device), model.config, dtype, Path(scratch)).supervised
        stepper = Stepper(accelerator, Learner(model, args, dtype, task.classifier), args)
        print("| Steps | Seconds a step | Seconds of mixtures a second | Simulation's share | With decoding |")
        print("|---|--:|--:|--:|--:|")
        pretraining = args.speaker_pretraining_steps
        phases = {"Pretraining": 0} if pretraining >= WARM_STEPS + count else {}
        for name, start in (phases | {"Whole network": pretraining}).items():
            seconds, first, again, learning = measure(task, stepper, range(start, start + WARM_STEPS + count), device)
            step = again + learning
            shares = f"{again / step:.0%} | {first / (first + learning):.0%}"
            print(f"| {name} | {step / count:.3f} | {seconds / step:.1f} | {shares} |", flush=True)
    print(f"{describe(device)}, {str(dtype).removeprefix('torch.')}, {peak_gigabytes(device):.1f} GB at the peak")


if __name__ == "__main__":
    main()
