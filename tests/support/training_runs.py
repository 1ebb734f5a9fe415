"""A very small training run. As a script it is `examples/train_ps4.py`, with the fault that $FAULT names."""

import os
import runpy
import signal
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from ps4_hf import PS4Config, PS4Extractor
from ps4_hf.training.arguments import TrainingArguments
from ps4_hf.training.objective import Objective
from support.corpora import write_real_ps4
from support.models import TINY

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SMALL = TINY | {"n_fft": 512, "band_widths": [64, 193], "hop_length": 256, "num_blocks": 1}

on_cpu = pytest.mark.skipif(torch.accelerator.is_available(), reason="only a CPU promises the same numbers")


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """A small model, and a corpus of two languages and lengths, with three recordings of four rows in each."""
    folder = tmp_path_factory.mktemp("inputs")
    torch.manual_seed(0)
    model = PS4Extractor(PS4Config(**SMALL))
    torch.nn.init.normal_(model.separator.fusions[0].gain.weight)
    model.save_pretrained(folder / "base")
    write_real_ps4(folder / "corpus", ["AMI"], {"TRAIN": 3}, seconds=0.6)
    write_real_ps4(folder / "corpus", ["AISHELL-4"], {"TRAIN": 3}, seconds=0.65)
    return folder


@pytest.fixture
def arguments(inputs, tmp_path, monkeypatch):
    """Makes the arguments of a run with the VAD loss alone, which needs no teacher."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", inputs / "cache")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(inputs / "cache"))

    def make(output="run", **changes):
        usual = {"model_name_or_path": inputs / "base", "dataset_name": inputs / "corpus", "precision": "float32"}
        usual |= {"ce_weight": 0, "sim_weight": 0, "dnsmos_weight": 0, "learning_rate": 1e-3, "max_steps": 2}
        return TrainingArguments(**usual | {"output_dir": tmp_path / output} | changes)

    return make


@pytest.fixture
def no_plot(monkeypatch):
    """Drawing the curves takes longer than these runs do."""
    monkeypatch.setattr("ps4_hf.training.curves.plot_curves", lambda *_: None)


def command(args):
    config = Path(f"{args.output_dir}.yaml")
    config.write_text(yaml.safe_dump(asdict(args)))
    return [sys.executable, "-m", __name__, "--config", str(config)]


def weights(folder):
    return load_file(next(Path(folder).glob("*.safetensors")))


def assert_same(first, second, atol=0.0):
    torch.testing.assert_close(weights(first), weights(second), atol=atol, rtol=0)


def spoiling(calls):
    """An `Objective.__call__` whose gradient is NaN at the given training calls, counted from 1."""
    original, made = Objective.__call__, []

    def call(self, batch, waveform, tally):
        made.extend([None] * waveform.requires_grad)
        return original(self, batch, waveform, tally) * (torch.nan if len(made) in calls else 1)

    return call


def dying(save):
    """A `torch.save` that is killed halfway through the second checkpoint."""
    made = []

    def call(state, file):
        made.append(save(state, file))
        if len(made) == 2:
            file.truncate(file.tell() // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    return call


if __name__ == "__main__":
    if os.environ.get("FAULT") == "nan":
        Objective.__call__ = spoiling({2})
    if os.environ.get("FAULT") == "kill":
        torch.save = dying(torch.save)
    runpy.run_path(str(EXAMPLES / "train_ps4.py"), run_name="__main__")
