"""What the benchmarks of the released size share: the stand-ins, the baseline, and a process for each side."""

import resource
import runpy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import standins

from ps4_hf.loading import released

__all__ = ["apart", "baseline_network", "describe", "new_process", "peak_gigabytes", "standins", "timed"]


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
