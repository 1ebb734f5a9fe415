"""The detector, the recognizers, and the metrics as `evaluate` modules."""

import argparse
import json
import shutil

import evaluate
import numpy as np
import onnx
import pytest
import torch
import transformers
from support.scoring_models import write_energy_vad, write_transducer
from support.teacher_files import campplus_file  # noqa: F401

from ps4_hf import audio
from ps4_hf.evaluation import metrics, text
from ps4_hf.io.provenance import weights_digest
from ps4_hf.io.tables import read_table
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.teachers.recognizers import load_recognizer
from ps4_hf.teachers.vad import FireRedVad, speech_spans

RATE = 16_000
SAID = {row["path"]: row["transcript"] for _, row in read_table(VOICES_FOLDER / "index.tsv", ["path"])}
CLIPS = {path: audio.read(VOICES_FOLDER / path) for path in SAID}
JOHN, JOHN_AGAIN, LINDA = (CLIPS[f"{name}.flac"] for name in ("john/speech", "john/enrollment", "ljspeech/speech"))


@pytest.mark.parametrize(
    ("meeting", "spans"),  # from the makers' fireredvad 0.0.2, with the benchmark's settings
    [
        ("EN2001e", [(1.03, 4.95), (5.45, 6.62), (7.94, 12.74), (13.31, 22.34), (22.76, 29.89)]),
        ("EN2006a", [(6.19, 6.85), (19.93, 21.44), (23.2, 25.24), (26.87, 30.0)]),
    ],
)
def test_the_detector_finds_what_its_makers_code_finds(shared, meeting, spans):
    detector = FireRedVad.from_pretrained(shared / "models/fireredvad")
    assert detector(audio.read(shared / f"data/meetings/ami/{meeting}.flac")) == spans


def test_the_checkpoint_computes_what_the_onnx_export_does(shared, tmp_path):
    exported = shared / "models/fireredvad"
    tensors = onnx.load(exported / "fireredvad_vad.onnx").graph.initializer
    arrays = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in tensors}
    weights = {name.removeprefix("model."): array for name, array in arrays.items() if name.startswith("model.")}
    blocks = [f"dfsmn.fsmns.{index}.{layer}" for index in range(7) for layer in ("fc1.0", "fc2")]
    layers = ["dfsmn.fc1.0", "dfsmn.fc2.0", *blocks, "dfsmn.dnns.0", "out"]
    matrices = [array.T for name, array in arrays.items() if "MatMul" in name]
    weights.update(zip([f"{layer}.weight" for layer in layers], matrices, strict=True))
    sizes = argparse.Namespace(R=8, M=1, N1=20, S1=1, N2=20, S2=1)
    torch.save({"args": sizes, "model_state_dict": weights}, tmp_path / "model.pth.tar")
    shutil.copy(exported / "cmvn.ark", tmp_path)
    ours, theirs = (FireRedVad.from_pretrained(folder).probabilities(JOHN) for folder in (tmp_path, exported))
    assert np.ptp(theirs) > 0.5
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("runs", "spans"),  # frames of silence and speech in turn; smoothing delays each edge by two
    [
        ([100, 20, 100], []),
        ([100, 21, 100], [(0.92, 1.38)]),
        ([100, 50, 64, 50, 100], [(0.92, 2.81)]),
        ([100, 50, 65, 50, 100], [(0.92, 1.67), (2.07, 2.82)]),
        ([100, 50, 10, 5, 100], [(0.92, 1.82)]),
        ([100, 50, 11, 5, 100], [(0.92, 1.67)]),
        ([0, 2500], [(0.0, 10.0), (10.01, 25.015)]),
    ],
)
def test_decisions_at_their_thresholds(runs, spans):
    probabilities = np.concatenate([np.full(frames, index % 2, float) for index, frames in enumerate(runs)])
    assert speech_spans(probabilities, len(probabilities) / 100 + 0.015) == spans


def test_the_detector_loads_from_its_hub_repository(hub, tmp_path):
    write_energy_vad(tmp_path / "VAD")
    write_energy_vad(tmp_path / "AED", classes=3)
    hub.seed("FireRedTeam/FireRedVAD", tmp_path)
    noise = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    assert FireRedVad.from_pretrained()(np.pad(noise, RATE)) == [pytest.approx((0.9, 2.17), abs=0.015)]
    with pytest.raises(ValueError, match="3 kinds of sound"):
        FireRedVad.from_pretrained(tmp_path / "AED")
    with pytest.raises(OSError, match="VAD model me/absent: there is no such folder"):
        FireRedVad.from_pretrained("me/absent")


@pytest.mark.parametrize("name", ["model.pth.tar", "cmvn.ark"])
def test_a_damaged_detector_is_named(tmp_path, name):
    path = write_energy_vad(tmp_path / "vad") / name
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(ValueError, match=name):
        FireRedVad.from_pretrained(tmp_path / "vad")


def test_whisper_hears_short_and_long_clips_in_one_call():
    recognizer = load_recognizer("openai/whisper-tiny")
    long = np.concatenate([JOHN, np.zeros(22 * RATE, np.float32), JOHN_AGAIN])
    assert len(long) > 31 * RATE
    said = [
        SAID["john/speech.flac"],
        f"{SAID['john/speech.flac']} {SAID['john/enrollment.flac']}",
        SAID["ljspeech/speech.flac"],
    ]
    for heard, wanted in zip(recognizer([JOHN, long, LINDA], "en"), said, strict=True):
        assert text.token_error_rate(heard, wanted, "en") < 0.2, heard
    with pytest.raises(ValueError, match="doesn't know the language 'xx'"):
        recognizer.check("xx")


def test_any_other_transformers_recognizer(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "<unk>": 2, "A": 3}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"))
    transformers.Wav2Vec2Processor(transformers.Wav2Vec2FeatureExtractor(), tokenizer).save_pretrained(tmp_path)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "conv_dim": [4] * 7}
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(vocab_size=4, **sizes))
    model.lm_head.bias.data[3] = 100
    weights = {name: value for name, value in model.state_dict().items() if "masked_spec" not in name}  # as released
    model.save_pretrained(tmp_path, state_dict=dict(weights))
    first, second = load_recognizer(tmp_path), load_recognizer(tmp_path)
    assert first([JOHN[:RATE], LINDA[:RATE]], "en") == ["A", "A"]
    assert weights_digest(first.model) == weights_digest(second.model)
    del weights["lm_head.weight"]
    model.save_pretrained(tmp_path, state_dict=weights)
    with pytest.raises(ValueError, match="lacks weights, such as lm_head"):
        load_recognizer(tmp_path)


def test_a_transducer_runs_in_sherpa_onnx(tmp_path):
    folder = write_transducer(tmp_path / "zipformer", "HELLO")
    assert load_recognizer(folder)([JOHN, np.zeros(RATE, np.float32)], "en") == ["HELLO", ""]
    (folder / "joiner-epoch-30-avg-1.onnx").write_bytes(b"version https://git-lfs")
    with pytest.raises(ValueError, match="zipformer"):
        load_recognizer(folder)
    (folder / "joiner-epoch-30-avg-1.onnx").unlink()
    with pytest.raises(ValueError, match="expected one float32 joiner"):
        load_recognizer(folder)


def test_evaluate_loads_a_module_offline(monkeypatch, tmp_path):
    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    ter = evaluate.load(metrics.path("ter"), cache_dir=str(tmp_path))
    result = ter.compute(
        predictions=["a c", "你好", "hi"], references=["A b.", "你好！", ""], language=["en", "zh", "en"]
    )
    assert result == {"ter": 0.25, "per_pair": {"ter": [0.5, 0, None]}}


def test_modules_take_arrays_tensors_and_files_pair_by_pair(tmp_path):
    module = metrics.load("si_sdr", cache_dir=str(tmp_path))
    noise = np.random.default_rng(0).normal(0, JOHN.std(), len(JOHN))
    module.add(prediction=JOHN + 0.1 * noise, reference=VOICES_FOLDER / "john/speech.flac")
    module.add_batch(predictions=torch.tensor(JOHN + noise)[None], references=[JOHN])
    assert module.compute()["per_pair"]["si_sdr"] == pytest.approx([20, 0], abs=0.1)
    with pytest.raises(ValueError, match=r"predictions: .* NaN"):
        module.compute(predictions=[JOHN * np.nan], references=[JOHN])


def test_modules_prefer_the_clean_voice(campplus_file, tmp_path):  # noqa: F811
    def scores(name, references=None, **options):
        module = metrics.load(name, cache_dir=str(tmp_path), **options)
        inputs = {"references": [references] * 2} if references is not None else {}
        return module.compute(predictions=[clean, spoiled], **inputs)["per_pair"]

    clean = np.pad(JOHN[: 3 * RATE], (0, 30_000))
    spoiled = clean + np.resize(LINDA, len(clean)) + np.random.default_rng(0).normal(0, 0.03, len(clean))
    similarity = scores("sim", JOHN_AGAIN, encoder=campplus_file)["sim"]
    assert similarity[0] > similarity[1] + 0.2
    quality = scores("dnsmos")
    assert list(quality) == ["sig", "bak", "ovrl", "p808"]
    assert quality["bak"][0] > quality["bak"][1] + 0.5
    precision = scores("timing", [[0, 3]], vad=write_energy_vad(tmp_path / "vad"))["precision"]
    assert precision == pytest.approx([0.96, 0.625], abs=0.02)
    leak = scores("leak", [[0, 3]])["leak"]
    assert leak[0] == -60 and leak[1] > -10
