"""Models, checkpoints and voices for tests."""

import importlib.util
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ps4_hf import PS4Config, PS4Extractor, audio
from ps4_hf.pretrained import VOICES_FOLDER

RATE = audio.SAMPLE_RATE
TINY = {
    "n_fft": 256,
    "band_widths": [20, 45, 64],
    "hidden_size": 8,
    "lstm_size": 6,
    "num_blocks": 2,
    "mask_sizes": [8],
    "speaker_mels": 20,
    "speaker_channels": 16,
    "speaker_embedding_size": 8,
}
KINDS = {  # the settings that set each released model, and mini, apart
    "ps4": {},
    "bsrnn_emb": {"speaker_features": "kaldi"},
    "bsrnn_tfmap": {
        "input_channels": ["real", "imag", "tf_map"],
        "speaker_cue": "context",
        "speaker_features": "kaldi",
    },
    "mini": {"input_channels": ["magnitude", "tf_map"], "compression": 0.3, "fused_blocks": 2},
}
ENROLLMENT = VOICES_FOLDER / "john/enrollment.flac"


def tiny_model(seed=0, **settings):
    """A small network in which every weight matters."""
    torch.manual_seed(seed)
    model = PS4Extractor(PS4Config(**TINY | settings)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        model.separator.fusions[0].gain.weight *= 30  # so that another enrollment gives a clearly different output
    return model


def constant_mask_model(mask):
    """A real network whose output is the mixture's spectrum times one complex number."""
    model = tiny_model()
    with torch.no_grad():
        for band in model.separator.masks:
            band.out.weight.zero_()
            band.out.bias.view(4, -1).copy_(torch.tensor([[2 * mask.real], [2 * mask.imag], [0], [0]]))
    return model


@contextmanager
def using_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def agreement(estimate, reference):
    """In dB, gain included."""
    estimate, reference = np.asarray(estimate, np.float64), np.asarray(reference, np.float64)
    return 10 * np.log10(np.sum(reference**2) / (np.sum((estimate - reference) ** 2) + 1e-300))


def same_weights(first, second):
    a, b = first.state_dict(), second.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[key].cpu(), b[key].cpu()) for key in a)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)) / 4


def output_and_gradient(model, waveform):
    """On the CPU: the waveform, and the gradient of a random measure of it for all the weights that it depends on."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    slopes = torch.autograd.grad(waveform, weights, noise(*waveform.shape, seed=2).to(waveform), allow_unused=True)
    return waveform.detach().cpu(), torch.cat([slope.flatten() for slope in slopes if slope is not None]).cpu()


def level_db(samples, reference):
    return 20 * np.log10((np.linalg.norm(samples) + 1e-30) / np.linalg.norm(reference))


def voice(name, kind="speech"):
    return audio.read(VOICES_FOLDER / name / f"{kind}.flac")


def two_voices(seconds=2.0):
    """john's speech, and its mixture with another voice."""
    john, other = (voice(name)[: round(seconds * RATE)] for name in ("john", "ljspeech"))
    return john / 2, (john + other) / 2


def reference_module(shared, name):
    spec = importlib.util.spec_from_file_location(name, shared / "reference" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def mini():
    return PS4Extractor.from_pretrained("mini")


@pytest.fixture(scope="session")
def pair():
    """Two synthesized voices at one level, and their enrollments."""
    clips = [voice(name)[: round(5.5 * RATE)] for name in ("ljspeech", "john")]
    return [0.06 * clip / clip.std() for clip in clips], [voice(name, "enrollment") for name in ("ljspeech", "john")]


@pytest.fixture(scope="session")
def vectors(shared):
    return load_file(shared / "reference" / "vectors.safetensors")


@pytest.fixture(scope="session")
def released_state(shared):
    """The state dict with which the reference vectors of a released model were made."""
    synthetic = reference_module(shared, "synthetic_checkpoint")
    return lambda name: synthetic.state_dict(shared / "reference" / f"keys-{name}.tsv", seed=0)


@pytest.fixture(scope="session")
def released_ps4(released_state, tmp_path_factory):
    """A file like the authors'."""
    path = tmp_path_factory.mktemp("released") / "checkpoint_epoch037.pt"
    extras = {"optimizer": {"state": {}, "param_groups": []}, "epoch": 37, "best_loss": np.float64(0.5)}
    torch.save({"model": released_state("ps4"), **extras}, path)
    return path
