"""The folder of results: what is kept, done again and refused."""

import hashlib
import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from support.disks import room_for
from support.evaluations import (
    RATE,
    corpus,  # noqa: F401
    counting,
    gated,
    run,  # noqa: F401
    scores,
    write_outputs,
)
from support.meetings import digests
from support.scoring_models import write_energy_vad
from transformers import PreTrainedConfig
from typer.testing import CliRunner

from ps4_hf import PS4Extractor, audio
from ps4_hf.cli import app
from ps4_hf.evaluation import scoring_models, systems
from ps4_hf.evaluation.journal import Journal
from ps4_hf.extraction.inference import Inference
from ps4_hf.io.provenance import weights_digest

# ruff: noqa: F811


# The settings of a model in release 0.1.0, besides transformers' own.
FIRST_SETTINGS = """
    n_fft hop_length band_widths input_channels compression tf_map_power tf_map_sharpness hidden_size lstm_size
    num_blocks block_norm_eps mask_sizes speaker_features speaker_mels speaker_channels speaker_embedding_size
    speaker_cue context_heads normalize_embedding fused_blocks freeze_speaker_encoder
"""


def test_the_work_of_release_0_1_0_is_not_done_again(corpus, run, tmp_path):
    """Its folder is written here by its own rules, with an output and a prediction that no model would give."""

    def of_bytes(*blocks):
        return hashlib.sha256(b"".join(blocks)).hexdigest()[:16]

    def key(*parts):
        return of_bytes(json.dumps(parts).encode())

    def of_clip(path):
        return of_bytes(audio.read(path).tobytes())

    model, vad, pair = PS4Extractor.from_pretrained("mini"), write_energy_vad(tmp_path / "vad"), corpus[0]
    known = {*FIRST_SETTINGS.split(), *PreTrainedConfig().to_dict()} - {"_name_or_path"}
    settings = {name: value for name, value in model.config.to_dict().items() if name in known}
    recipe = key("0.1.0", weights_digest(model), settings, "float32", "cpu")
    detector = key(of_bytes((vad / "model.pth.tar").read_bytes(), (vad / "cmvn.ark").read_bytes()), "")
    (output,) = write_outputs(tmp_path / "out/mini", [pair])
    journal = {
        key(recipe, of_clip(pair["mixture"]), of_clip(pair["enrollment"])): of_bytes(output.read_bytes()),
        key("0.1.0", detector, of_clip(output)): [],
    }
    claim = {"dataset": f"{tmp_path / 'corpus'} (train)", "systems": {"mini": "mini"}}
    (tmp_path / "out/.cache").mkdir()
    (tmp_path / "out/.cache/1-1.jsonl").write_text(json.dumps(journal) + "\n")
    (tmp_path / "out/.cache/evaluation.json").write_text(json.dumps(claim))
    run(models="mini", metrics="timing,leak", vad_model=vad, precision="float32", device="cpu", split="train[:2]")
    kept, new = scores(tmp_path / "out")
    assert (float(kept["leak"]), float(kept["recall"])) == (-60, 0)
    assert float(new["leak"]) > -60 and float(new["recall"]) > 0.9


def test_a_run_resumes_and_notices_changes(corpus, run, tmp_path, monkeypatch):
    model, calls = PS4Extractor.from_pretrained("mini"), Counter()
    model.save_pretrained(tmp_path / "model")
    options = {"models": tmp_path / "model", "metrics": "timing,leak", "vad_model": write_energy_vad(tmp_path / "vad")}
    counting(monkeypatch, systems, "at_peak", calls)  # once for each output that is written
    counting(monkeypatch, scoring_models, "speech", calls)

    def work():
        calls.clear()
        run(**options)
        return calls["at_peak"], calls["speech"]

    assert work()[0] == 4
    first = scores(tmp_path / "out")
    (journal,) = (tmp_path / "out/.cache").glob("*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])  # as when the process is killed
    next((tmp_path / "out/model/AMI/wav").iterdir()).write_bytes(b"damaged")
    assert work() == (1, 1)
    assert scores(tmp_path / "out") == first
    audio.write(corpus[0]["enrollment"], gated(corpus[0]))
    assert work()[0] == 1
    next(model.separator.parameters()).data += 0.1
    model.save_pretrained(tmp_path / "model")
    assert work()[0] == 4


def test_a_models_failure_is_counted_and_tried_again(corpus, run, tmp_path, monkeypatch):
    outputs = iter([np.full(RATE, np.nan, np.float32), *[gated(corpus[0])] * 7])
    monkeypatch.setattr(Inference, "separate", lambda _, mixtures, speakers: [next(outputs) for _ in mixtures])
    assert run(models="mini")["systems"]["mini"]["overall"]["failed"] == 1
    assert scores(tmp_path / "out")[0]["note"] == "the model failed: its output is NaN or infinite"
    assert len(scores(tmp_path / "out/mini/AMI", "tse_audio_mapping.csv")) == 3
    monkeypatch.chdir(tmp_path / "out")  # where "mini" is now also a folder
    assert run(models="mini")["systems"]["mini"]["overall"]["failed"] == 0


def test_two_processes_give_the_result_of_one(corpus, tmp_path):
    vad = write_energy_vad(tmp_path / "vad")
    arguments = ["evaluate", tmp_path / "corpus", "--model", "mini", "--metrics", "timing,leak", "--vad-model", vad]
    arguments = [*map(str, arguments), "--device", "cpu", "--precision", "float32", "-o"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc_per_node=2",
    ]
    command = [*launch, "-m", "ps4_hf", *arguments, tmp_path / "two"]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "OMP_NUM_THREADS": "1"}, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Report:") == 1
    assert CliRunner().invoke(app, [*arguments, str(tmp_path / "one")]).exit_code == 0
    for one, two in zip(scores(tmp_path / "one"), scores(tmp_path / "two"), strict=True):
        assert (one["enrollment"], one["f1"]) == (two["enrollment"], two["f1"])
        assert float(one["leak"]) == pytest.approx(float(two["leak"]), abs=1e-3)  # the thread counts may differ
    shares = [path.read_text().splitlines() for path in (tmp_path / "two/.cache").glob("*.jsonl")]
    (whole,) = (path.read_text().splitlines() for path in (tmp_path / "one/.cache").glob("*.jsonl"))
    assert len(shares) == 2 and sum(map(len, shares)) == len(whole)


def test_a_full_disk_leaves_the_earlier_results_whole(corpus, run, tmp_path):
    paths = write_outputs(tmp_path / "system", corpus)
    run(outputs=tmp_path / "system")
    before = digests(tmp_path / "out")
    paths[0].unlink()
    with room_for(20_000), pytest.raises(OSError, match=r"report\.html"):
        run(outputs=tmp_path / "system")
    assert digests(tmp_path / "out") == before
    with room_for(200), pytest.raises(OSError, match=r"\.cache/.*jsonl"):
        Journal(tmp_path / "out/.cache").add({"key": "x" * 300})
    assert run(outputs=tmp_path / "system")["systems"]["system"]["overall"]["missing"] == 1


def test_other_results_are_not_replaced_unasked(corpus, run, tmp_path):
    for system in ("a", "b"):
        write_outputs(tmp_path / system, corpus)
    (tmp_path / "out/mini").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="mini: it exists already"):
        run(models="mini")
    run(outputs=tmp_path / "a")
    with pytest.raises(FileExistsError, match="name that system too"):
        run(outputs=tmp_path / "b")
    assert list(run(outputs=tmp_path / "b", overwrite=True)["systems"]) == ["mixture", "b"]
