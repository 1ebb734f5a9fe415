from importlib.resources import files

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import signal
from support.teacher_files import (
    campplus_file,  # noqa: F401
    random_whisper,
    resnet34_file,  # noqa: F401
)
from torch.nn import functional as F

from ps4_hf import audio
from ps4_hf.io.extras import require
from ps4_hf.model.padding import row_lengths
from ps4_hf.teachers import dnsmos
from ps4_hf.teachers.speaker import MIN_SAMPLES, SpeakerEncoder, default_source
from ps4_hf.teachers.whisper import Whisper

# ruff: noqa: F811


def noise(*shape):
    return 0.1 * torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_resnet34_equals_wespeakers_embedding(shared, resnet34_file):
    vectors = load_file(shared / "reference/vectors.safetensors")
    encoder = SpeakerEncoder.from_pretrained(resnet34_file.parent).train()
    embedding = encoder(vectors["read.enrollment"][None])[0]
    torch.testing.assert_close(embedding, vectors["read.enrollment.resnet34"], atol=1e-3, rtol=0)
    assert not embedding.requires_grad


def test_resnet34_loads_with_its_classifier_and_float_counters(resnet34_file, tmp_path):
    state = {key: value.float() for key, value in torch.load(resnet34_file).items()}
    torch.save(state | {"projection.weight": torch.zeros(9, 256)}, tmp_path / "model_5.pt")
    encoder = SpeakerEncoder.from_pretrained(tmp_path)
    assert encoder(noise(1, MIN_SAMPLES)).isfinite().all()
    with pytest.raises(ValueError, match=r"needs 0\.105 s"):
        encoder(noise(1, MIN_SAMPLES - 1))
    del state["layer2.0.conv1.weight"]
    torch.save(state, tmp_path / "partial.pt")
    with pytest.raises(ValueError, match=r"partial\.pt.*don't fit"):
        SpeakerEncoder.from_pretrained(tmp_path / "partial.pt")


def test_campplus_tells_speakers_apart(shared, campplus_file):
    paths = sorted(shared.glob("data/lossless/*/*.flac"))[:6]
    clips = torch.stack([torch.from_numpy(audio.read(path, end=4)) for path in paths])
    embeddings = F.normalize(SpeakerEncoder.from_pretrained(campplus_file)(clips))
    cosines = embeddings @ embeddings.T
    same = torch.tensor([[one.parent == other.parent for other in paths] for one in paths])
    assert cosines[same].min() > 0.55
    assert cosines[~same].max() < 0.4


@pytest.mark.parametrize("content", [b"", b"not weights", b"PK\x03\x04cut", {"other": torch.zeros(1)}, [1]])
def test_a_wrong_speaker_file_is_named(tmp_path, content):
    path = tmp_path / "avg_model"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(ValueError, match="avg_model"):
        SpeakerEncoder.from_pretrained(tmp_path)


def test_a_missing_speaker_model_is_named(tmp_path):
    with pytest.raises(ValueError, match="has none of avg_model"):
        SpeakerEncoder.from_pretrained(tmp_path)
    with pytest.raises(OSError, match="no such file"):
        SpeakerEncoder.from_pretrained(tmp_path / "absent")


def test_each_language_has_the_benchmarks_encoder():
    assert "cnceleb" in default_source("zh")
    assert "voxceleb" in default_source("en")
    assert default_source("de") == default_source("en")


@pytest.mark.parametrize("lengths", [[5], [0, 5], [5, 11]])
def test_impossible_lengths_are_refused(lengths):
    with pytest.raises(ValueError, match="lengths"):
        row_lengths(torch.zeros(2, 10), lengths)


@pytest.mark.parametrize(
    ("seconds", "repeats", "starts"),
    [(4.5, 4, range(7)), (5, 2, [0]), (9, 2, range(7)), (9.01, 1, [0]), (10.9, 1, [0]), (11, 1, [0, 1]),
     (30, 1, range(7)), (36, 1, [*range(7), 24, 25, 26])],
)  # fmt: skip
def test_dnsmos_scores_the_official_windows(seconds, repeats, starts):
    assert dnsmos.windows(round(seconds * 16000)) == (repeats, list(starts))


def microsoft_mels(window):
    """librosa's Slaney mel spectrogram in decibels, from its definition."""
    knee = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / knee, 122)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(knee * (mels - 15)))
    hertz = np.fft.rfftfreq(321, 1 / 16000)
    bank = np.stack([np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(120)])
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(window[:-160], 160), 321)[::160]
    energies = np.abs(np.fft.rfft(frames * signal.get_window("hann", 321))) ** 2 @ bank.T
    decibels = 10 * np.log10(np.maximum(energies, 1e-10) / max(energies.max(), 1e-10))
    return ((np.maximum(decibels, -80) + 40) / 40).astype(np.float32)


@pytest.mark.parametrize(("samples", "starts"), [(50_000, [0, 1, 2]), (48_320, [0, 1, 2]), (160_000, [0])])
def test_dnsmos_equals_onnx_runtime(samples, starts, monkeypatch):
    clip = noise(samples) * torch.sin(torch.arange(samples) / 2000).relu()  # bursts, and digital silence between them
    clip += 0.3 * torch.sin(torch.arange(samples) ** 1.2 / 50) * (clip != 0)
    windows = [np.tile(clip, 4)[16000 * second :][:144160] for second in starts]

    def run(name, inputs):
        session = require("onnxruntime", "test").InferenceSession(
            (files("speechmos") / "dnsmos_models" / name).read_bytes()
        )
        return session.run(None, {"input_1": np.stack(inputs)})[0]

    sig, bak, ovrl = run("sig_bak_ovr.onnx", windows).T
    expected = [
        np.polyval([-0.08397278, 1.22083953, 0.0052439], sig).mean(),
        np.polyval([-0.13166888, 1.60915514, -0.39604546], bak).mean(),
        np.polyval([-0.06766283, 1.11546468, 0.04602535], ovrl).mean(),
        run("model_v8.onnx", [microsoft_mels(window) for window in windows]).mean(),
    ]
    monkeypatch.setattr(dnsmos, "WINDOWS_AT_ONCE", 2)  # as a long clip is split
    model, padded = dnsmos.Dnsmos(), torch.cat([clip, noise(999)])[None]
    scores = [*model(padded, [samples])[0], *model.p808(padded, [samples])]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_dnsmos_gives_rows_that_share_a_pass_their_own_scores(monkeypatch):
    """As on a GPU. The first row is repeated to two windows whose maps repeat, and the second has one window."""
    model, batch, lengths = dnsmos.Dnsmos(), noise(2, 150_000).requires_grad_(), [89_600, 150_000]
    results = []
    for together in (1, 2):
        monkeypatch.setattr(dnsmos, "CPU_STRETCHES", together)
        scores = model(batch, lengths)
        results.append((scores.detach(), *torch.autograd.grad(scores.sum(), batch)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("mels", "english_only"), [(80, False), (128, False), (80, True)])
def test_whisper_equals_the_loss_of_transformers(mels, english_only):
    model, processor = random_whisper("openai/whisper-tiny.en" if english_only else "openai/whisper-tiny", mels)
    whisper, waveform, lengths = Whisper(model, processor), noise(2, 24_000), [24_000, 9_001]
    rows = [("It's  A test, isn't it?", "en"), ("Yes", "English") if english_only else ("你好, 世界", "zh")]
    losses = whisper(waveform, [whisper.tokenize(*row) for row in rows], lengths)
    for loss, clip, length, (text, language) in zip(losses, waveform, lengths, rows, strict=True):
        features = processor(audio=clip[:length].numpy(), sampling_rate=16000, return_tensors="pt").input_features
        torch.testing.assert_close(whisper.log_mel(clip[None, :length]), features, atol=1e-4, rtol=0)
        if not english_only:
            processor.tokenizer.set_prefix_tokens(language=language, task="transcribe")
        labels = processor.tokenizer(text, return_tensors="pt").input_ids[:, 1:]
        torch.testing.assert_close(loss, model(features, labels=labels).loss)
    with pytest.raises(ValueError, match="language"):
        whisper.tokenize("text", "zh" if english_only else "translate")


def test_whisper_in_bfloat16_keeps_its_gradient():
    waveform, gradients = noise(1, 8000).requires_grad_(), []
    for dtype in (torch.float32, torch.bfloat16):
        whisper = Whisper(*random_whisper(), dtype, trim=True)
        gradients += torch.autograd.grad(whisper(waveform, [whisper.tokenize("some words", "en")]), waveform)
    assert 0.99 < F.cosine_similarity(*gradients).item() < 1


def test_a_transcript_cannot_spell_whispers_special_tokens():
    whisper = Whisper(*random_whisper())
    text = whisper.tokenize("<|endoftext|><|zh|><|0.00|>", "en")[4:-1]
    assert max(text) < whisper.tokenizer.eos_token_id
