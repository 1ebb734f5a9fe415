"""What the benchmarks share: the stand-ins, the baseline, a process for each side, and rooms for simulated speech."""

import resource
import runpy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from scipy import signal

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import standins

from ps4_hf import audio
from ps4_hf.loading import released
from ps4_hf.training.supervised.voices import trimmed

__all__ = [
    "apart",
    "baseline_network",
    "describe",
    "narrowed",
    "new_process",
    "peak_gigabytes",
    "reverberated",
    "standins",
    "timed",
    "trimmed",
]

PASSBAND_HERTZ = ((120, 450), (3000, 7000))  # the ranges of its two edges


def baseline_network(device, reference=None):
    """The seeded network in plain float32, as a function of one unpadded clip and its enrollment, and what it learns.

    By default it is our own layers, with no backend. `reference` is a folder with an independent implementation that
    makes the authors' kernel calls: `baseline.py`, `synthetic_checkpoint.py` and `keys-ps4.tsv`.
    """
    model = standins.seeded_ps4().to(device)
    if reference is None:
        learned = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        return lambda mixture, enrollment: model(mixture[None], enrollment[None]).waveform[0], learned
    state = runpy.run_path(str(reference / "synthetic_checkpoint.py"))["state_dict"](reference / "keys-ps4.tsv", 0)
    ours, learned = model.state_dict(), {}
    for key, tensor in state.items():
        name = released._rename(key, first_block=1)
        state[key] = ours.get(name, tensor).view_as(tensor).to(device)
        if name.startswith("separator."):
            learned[name] = state[key].requires_grad_()
    return runpy.run_path(str(reference / "baseline.py"))["Baseline"](state), learned


def timed(function, device):
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function()
    if torch.device(device).type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def peak_gigabytes(device):
    """Of the card, or else of the whole process."""
    if torch.device(device).type == "cuda":
        return torch.cuda.max_memory_reserved() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def describe(device):
    if torch.device(device).type == "cuda":
        return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    return f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}, PyTorch {torch.__version__}"


def new_process():
    """One whose peak memory is its own."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def apart(function, *arguments):
    with new_process() as process:
        return process.submit(function, *arguments).result()


def reverberated(clip, response):
    """At the clip's own length and level."""
    wet = signal.oaconvolve(clip, response)[: len(clip)]
    return wet * (clip.std() / (wet.std() + 1e-12))


def narrowed(clip, rng):
    """Through a telephone or a small microphone, at the clip's own peak."""
    band = [rng.uniform(*bounds) for bounds in PASSBAND_HERTZ]
    sections = signal.butter(rng.integers(2, 7), band, "bandpass", fs=audio.SAMPLE_RATE, output="sos")
    heard = signal.sosfilt(sections, clip)
    return (heard * np.abs(clip).max() / (np.abs(heard).max() + 1e-12)).astype(np.float32)
