import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support.conversations import conversation

from ps4_hf.teachers.loading import model_files
from ps4_hf.teachers.segmentation import DEFAULT_SOURCE, HOP, WEIGHTS_FILE, Segmentation

FRAMES = 592


@pytest.fixture(scope="module")
def segmentation():
    return Segmentation.from_pretrained()


@pytest.fixture(scope="module")
def windows():
    recording, _ = conversation(("john", 0.5), ("ljspeech", 4), ("john", 10))
    return np.stack([recording[start:][: FRAMES * HOP] for start in (0, 50_000)])


@pytest.fixture(scope="module")
def reference():
    path = model_files(DEFAULT_SOURCE, "segmentation model", [WEIGHTS_FILE]) / WEIGHTS_FILE
    session = onnxruntime.InferenceSession(path)
    return lambda waveform: session.run(None, {"input_values": waveform[:, None]})[0]


@pytest.mark.parametrize("samples", [FRAMES * HOP, 32_001])
def test_it_computes_what_onnx_runtime_does(segmentation, reference, windows, samples):
    waveform = windows[:, :samples].copy()
    np.testing.assert_allclose(segmentation(torch.from_numpy(waveform)), reference(waveform), atol=2e-3)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-6, 0), (3e4, 0), (1e-2, 0.5)])
def test_probabilities_hold_at_any_level_in_the_fast_precision(segmentation, reference, windows, gain, offset):
    expected = np.exp(reference(np.pad(windows, ((0, 0), (360, 361)), "reflect")))
    found = segmentation.probabilities(windows * np.float32(gain) + np.float32(offset))
    assert found.shape == expected.shape == (2, FRAMES, 7)
    assert (found.argmax(2) == expected.argmax(2)).mean() > 0.97


def test_digital_silence_is_nobody(segmentation):
    assert (segmentation.probabilities(np.zeros((1, FRAMES * HOP), np.float32))[..., 0] > 0.9).all()


@pytest.mark.parametrize("content", [b"", b"not a model", onnx.ModelProto(ir_version=8).SerializeToString()])
def test_another_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=r"other\.onnx: this is not pyannote's"):
        Segmentation.from_pretrained(tmp_path / "other.onnx")


def test_a_folder_without_the_file_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has no onnx/model\.onnx"):
        Segmentation.from_pretrained(tmp_path)


def test_the_weights_are_cached_and_a_damaged_or_unwritable_cache_does_no_harm(segmentation, tmp_path, monkeypatch):
    def loads_the_same():
        torch.testing.assert_close(
            Segmentation.from_pretrained().state_dict(), segmentation.state_dict(), atol=0, rtol=0
        )

    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    loads_the_same()
    (cached,) = tmp_path.rglob("*.safetensors")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "onnx", None)
        loads_the_same()
    cached.write_bytes(cached.read_bytes()[:1000])
    loads_the_same()
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(cached))  # a file, so nothing fits inside
    loads_the_same()
