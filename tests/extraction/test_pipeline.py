import runpy
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers
from support.corpora import write_real_ps4
from support.models import ENROLLMENT, tiny_model, two_voices

from ps4_hf import PS4Extractor, audio, load_dataset, pipeline
from ps4_hf.annotations.timeline import Turn

TASK = "target-speaker-extraction"
EXAMPLE = Path(__file__).parents[2] / "examples/map_dataset.py"
MIXTURE = two_voices()[1]


@pytest.fixture(scope="module")
def extractor():
    return pipeline(TASK, tiny_model(), device="cpu", precision="float32")


@pytest.fixture(scope="module")
def expected(extractor):
    return extractor.model.extract(MIXTURE, ENROLLMENT, precision="float32")


def test_every_form_of_input_gives_what_extract_does(extractor, expected, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", MIXTURE, 16000, "FLOAT")
    enrollment = {"array": audio.read(ENROLLMENT), "sampling_rate": 16000}
    forms = [
        MIXTURE,
        torch.from_numpy(MIXTURE),
        str(path),
        path.read_bytes(),
        {"raw": MIXTURE, "sampling_rate": 16000},
        {"bytes": None, "path": str(path)},
        {"mixture": path, "enrollment": "0-1"},
    ]
    results = [
        *extractor(forms, ENROLLMENT, batch_size=3),
        *extractor((one for one in forms[:1]), enrollment=[enrollment]),
        extractor({"mixture": path, "enrollment": enrollment, "speaker": "a column, not an option"}),
    ]
    assert len(results) == len(forms) + 2 and expected.any() and extractor([]) == []
    for result in results:
        assert (
            result.keys() == {"audio", "sampling_rate", "speech", "muted", "notes"} and result["sampling_rate"] == 16000
        )
        np.testing.assert_allclose(result["audio"], expected, atol=1e-6)


@pytest.mark.parametrize(("batch_size", "passes"), [(2, [2, 2, 1]), (None, [5])])
def test_batch_size_is_the_rows_of_a_pass(extractor, expected, batch_size, passes):
    rows = []
    with extractor.model.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0]))):
        extractor([MIXTURE[100 * cut :] for cut in range(5)], ENROLLMENT, batch_size=batch_size)
    assert sorted(rows, reverse=True) == passes


def test_each_input_keeps_its_own_rate(extractor, tmp_path):
    row = {}
    for name, samples, rate in [("mixture", MIXTURE, 44100), ("enrollment", audio.read(ENROLLMENT), 8000)]:
        row[name] = {"array": soxr.resample(samples, 16000, rate), "sampling_rate": rate}
        soundfile.write(tmp_path / f"{name}.wav", row[name]["array"], rate, "FLOAT")
    result = extractor(row, keep_rate=True)
    files = tmp_path / "mixture.wav", tmp_path / "enrollment.wav"
    assert result["sampling_rate"] == 44100
    np.testing.assert_allclose(
        result["audio"], extractor.model.extract(*files, keep_rate=True, precision="float32"), atol=1e-5
    )
    bare = extractor(row["mixture"], audio.read(row["enrollment"]), keep_rate=True)  # an array alone is at 16 kHz
    np.testing.assert_allclose(bare["audio"], result["audio"], atol=1e-5)
    with pytest.raises(ValueError, match="needs `array` with `sampling_rate`"):
        extractor({"array": MIXTURE}, ENROLLMENT)


def test_spans_and_diarizations(extractor):
    by_text = extractor(MIXTURE, "0:00-0:01", rest=True)
    np.testing.assert_array_equal(by_text["audio"], extractor(MIXTURE, [0, 1])["audio"])
    assert by_text["rest"].shape == MIXTURE.shape
    turns = [Turn(0, 1, "a"), Turn(1, 2, "b")]
    everyone = extractor(MIXTURE, diarization=turns)
    assert list(everyone) == ["a", "b"]
    np.testing.assert_array_equal(everyone["b"]["audio"], extractor(MIXTURE, diarization=turns, speaker="b")["audio"])


def test_transformers_opens_a_saved_pipeline_without_remote_code(extractor, expected, hub, tmp_path):
    extractor.save_pretrained(tmp_path / "saved")
    assert not (tmp_path / "saved" / "pipeline.py").exists()
    hub.seed("me/small", tmp_path / "saved")
    for name, options in [("me/small", {}), (str(tmp_path / "saved"), {"local_files_only": True})]:
        opened = transformers.pipeline(TASK, name, device="cpu", precision="float32", **options)
        np.testing.assert_allclose(opened(MIXTURE, ENROLLMENT)["audio"], expected, atol=1e-6)


def test_ours_opens_the_authors_repository_by_default(hub, shared, tmp_path):
    state = runpy.run_path(shared / "reference/synthetic_checkpoint.py")["state_dict"]
    weights = state(shared / "reference/keys-ps4.tsv", 0)
    torch.save({"model": weights}, tmp_path / "a.pt")
    hub.seed("TaurenMountain/PS4", {"checkpoint_epoch037.pt": (tmp_path / "a.pt").read_bytes()})
    model = pipeline(TASK, device="cpu", revision="main").model
    assert torch.equal(model.speaker_encoder.embedding.weight, weights["spk_model.linear.weight"])


def test_ours_opens_mini():
    assert pipeline(model="mini", device_map="cpu", dtype="float32")(MIXTURE, ENROLLMENT)["audio"].any()
    with pytest.raises(ValueError, match="model="):
        pipeline("mini")


def test_importing_the_model_registers_the_task():
    script = f"""
from ps4_hf import PS4Extractor
from transformers import pipeline
assert pipeline({TASK!r}, PS4Extractor.from_pretrained("mini")).task == {TASK!r}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_map_recipe(hub, tmp_path, monkeypatch):
    write_real_ps4(tmp_path / "corpus", ["AMI"])
    tiny_model().save_pretrained(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["map_dataset.py", "corpus", "out", "--model", "model", "--split", "train[1:3]"])
    runpy.run_path(EXAMPLE)["main"]()

    rows, model = datasets.load_from_disk("out"), PS4Extractor.from_pretrained("model")
    streamed = list(pipeline(model=model)(load_dataset("corpus", split="train[1:3]")))
    assert len(rows) == len(streamed) == 2
    for row, result in zip(rows, streamed, strict=True):
        voice = model.extract(row["mixture"]["array"], row["enrollment"]["array"])
        assert voice.any() and row["voice"]["sampling_rate"] == 16000 and row["ground_truth_transcript"]
        np.testing.assert_allclose(row["voice"]["array"], voice, atol=1e-6)
        np.testing.assert_allclose(result["audio"], voice, atol=1e-6)
