import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from support.models import ENROLLMENT, KINDS, agreement, tiny_model, two_voices
from typer.testing import CliRunner

from ps4_hf import PS4Extractor, audio
from ps4_hf.cli import app
from ps4_hf.export import onnx_ops
from ps4_hf.export.onnx import export_onnx
from ps4_hf.io.extras import require

onnx, onnxruntime = require("onnx", "onnx"), require("onnxruntime", "onnx")

EXAMPLE = Path(__file__).parents[2] / "examples/extract_onnx.py"


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def check(path, model):
    onnx.checker.check_model(path, full_check=True)
    session, mixture, enrollment = session_of(path), two_voices(3)[1][8000:], audio.read(ENROLLMENT)

    def run(clips, enrolled):
        return session.run(["voice"], {"mixture": clips, "enrollment": np.tile(enrolled, (len(clips), 1))})[0]

    for clips, enrolled in [
        (mixture[None, :1], enrollment[:8000]),
        (mixture[None, :767], enrollment[:12345]),
        (mixture[None, :7680] * 1e-4, enrollment[:16000] * 100),
        (np.pad(mixture, (0, 4001))[None], np.pad(enrollment, (4000, 0))),
        (mixture[:15003].reshape(3, -1) * np.float32([[1], [0.01], [5]]), enrollment[:20000]),
    ]:
        voice = run(clips, enrolled)
        assert voice.shape == clips.shape and agreement(voice, model.separate(clips, enrolled, "float32")) > 60
    assert not run(np.zeros((1, 1000), np.float32), enrollment).any()
    other = audio.read(ENROLLMENT.parents[1] / "ljspeech/enrollment.flac")
    assert agreement(run(mixture[None], other), run(mixture[None], enrollment)) < 50  # so a wrong cue would show above


@pytest.fixture(scope="module")
def mini(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "new folder" / "mini.onnx"
    result = CliRunner().invoke(app, ["export", "--model", "mini", "-o", str(path)], catch_exceptions=False)
    assert "agrees with PyTorch" in result.output and list(path.parent.iterdir()) == [path]
    return path


@pytest.mark.parametrize("kind", ["ps4", "bsrnn_emb", "bsrnn_tfmap"])
def test_each_released_kind_matches_pytorch_at_any_length(kind, tmp_path):
    model = tiny_model(**KINDS[kind]).train()
    assert export_onnx(model, tmp_path / "a.onnx") > 60 and model.training
    check(tmp_path / "a.onnx", model)


def test_mini_matches_pytorch_at_any_length(mini):
    check(mini, PS4Extractor.from_pretrained("mini"))


def test_a_wrong_graph_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_ops.STAND_INS, torch.complex, lambda real, imag: onnx_ops.Complex(real, -imag))
    with pytest.raises(ValueError, match="needs 60 dB"):
        export_onnx(tiny_model(), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("a.onnx", "--overwrite"), ("a.safetensors", "ends in .onnx")])
def test_the_command_keeps_existing_files(tmp_path, name, message):
    (tmp_path / name).write_text("mine")
    result = CliRunner().invoke(app, ["export", "--model", "mini", "-o", str(tmp_path / name)])
    assert message in str(result.exception) and (tmp_path / name).read_text() == "mine"


def test_the_example_needs_nothing_of_ours(mini, tmp_path):
    for name, samples in [("mixture.wav", two_voices()[1]), ("john.wav", audio.read(ENROLLMENT))]:
        soundfile.write(tmp_path / name, samples, 16000, "PCM_16")
    barred = "import runpy, sys; sys.modules.update(dict.fromkeys(['ps4_hf', 'torch', 'soundfile', 'scipy', 'onnx']))"
    command = [sys.executable, "-c", f"{barred}; runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')", mini]
    subprocess.run([*command, "mixture.wav", "john.wav", "voice.wav"], cwd=tmp_path, check=True)
    mixture, enrollment, voice = (audio.read(tmp_path / f"{name}.wav") for name in ("mixture", "john", "voice"))
    expected = PS4Extractor.from_pretrained("mini").separate(mixture, enrollment, "float32")
    assert agreement(voice * (voice @ expected) / (voice @ voice), expected) > 50

    soundfile.write(tmp_path / "phone.wav", mixture, 44100, "PCM_16")
    result = subprocess.run([*command, "phone.wav", "john.wav", "b.wav"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("error: phone.wav: it has 16 bits at 44100 Hz")


@pytest.mark.parametrize("samples", [1, 15999, 16000, 480000, 480001, 944000, 1500007])
def test_the_example_joins_windows_at_the_recordings_level(samples):
    class Loud:
        def run(self, _, inputs):
            assert inputs["mixture"].shape[1] <= 480000
            return [40 * inputs["mixture"] / np.abs(inputs["mixture"]).max()]

    noise = np.random.default_rng(0).normal(size=samples)
    recording = (noise * np.geomspace(0.3, 0.003, samples)).astype(np.float32)
    voice = runpy.run_path(EXAMPLE)["extract"](Loud(), recording, audio.read(ENROLLMENT))
    np.testing.assert_allclose(voice, recording, rtol=1e-4)
