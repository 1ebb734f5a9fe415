"""What an earlier release stored opens whole, and resumes where it stopped. README.md says how it was made."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.models import agreement
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ps4_hf import PS4Extractor, audio, load_dataset
from ps4_hf.corpus import Rules, build_corpus
from ps4_hf.data.publishing import push
from ps4_hf.evaluation.run import evaluate
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.arguments import TrainingArguments
from ps4_hf.training.loop import train

STORED = Path(__file__).with_name("stored")
SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())
ROWS = json.loads((STORED / "expected/rows.json").read_text())


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of the stored files, as the working directory."""
    # The recordings go first: a corpus cuts one again if it was touched after its clips were.
    shutil.copytree(STORED / "recordings", tmp_path / "recordings")
    ignored = shutil.ignore_patterns("recordings")
    shutil.copytree(STORED, tmp_path, ignore=ignored, copy_function=shutil.copyfile, dirs_exist_ok=True)
    plan = tmp_path / "evaluation/.cache/evaluation.json"
    plan.write_text(plan.read_text().replace("FOLDER", json.dumps(str(tmp_path))[1:-1]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")


@pytest.fixture
def updates():
    """Before each update by any optimizer: the bytes of each weight that has a state, with those of its state."""
    seen = []

    def record(optimizer, args, kwargs):
        seen.append(Counter(as_bytes([weight, *state.values()]) for weight, state in optimizer.state.items()))

    hook = register_optimizer_step_pre_hook(record)
    yield seen
    hook.remove()


def as_bytes(tensors):
    return frozenset(tensor.detach().numpy().tobytes() for tensor in tensors)


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def written(paths):
    """What changes when a file is written again, even with the same bytes."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def resume(run):
    """Finish a run, and check that its history gains the last two steps and keeps the first two."""
    before = read_csv(f"{run}/history.csv")
    progress = train(TrainingArguments(**SETTINGS[run]))
    assert [entry["step"] for entry in progress.training] == [1, 2, 3, 4]
    after = read_csv(f"{run}/history.csv")
    assert all(any(old.items() <= new.items() for new in after) for old in before)


@pytest.mark.parametrize("name", ["model", "adapter", "proxy", "supervised"])
def test_a_model_gives_the_output_that_it_gave(name):
    mixture = audio.read(STORED / "corpus/Calls/mixtures" / ROWS[0]["mixture"])
    enrollment = audio.read(STORED / "corpus/Calls/enrolment_speakers" / ROWS[0]["enrollment"])
    output = PS4Extractor.from_pretrained(STORED / name).separate(mixture, enrollment, "float32")
    assert agreement(output, np.load(STORED / f"expected/{name}.npy")) > 80


def test_a_proxy_run_ends_where_an_uninterrupted_one_did(copy, updates):
    resume("proxy")
    assert len(updates) == 2
    paths = ["proxy/checkpoint-2/model", "proxy/checkpoint-4/model", "expected/proxy-step-4"]
    start, end, expected = (load_file(f"{path}.safetensors") for path in paths)
    moves = [torch.cat([(weights[key] - start[key]).flatten() for key in start]) for weights in (end, expected)]
    assert agreement(*moves) > 50


def test_a_supervised_run_goes_on_from_its_weights_and_both_optimizers(copy, updates):
    for speaker in ("john", "ljspeech"):
        shutil.copytree(VOICES_FOLDER / speaker, f"voices/{speaker}")
    saved = torch.load("supervised/checkpoint-2/state.pt", weights_only=True)
    resume("supervised")
    assert len(updates) == 4  # two steps of Muon and of AdamW

    weights = as_bytes(saved["learned"].values())
    for optimizer, found in zip(saved["optimizers"], updates[:2], strict=True):
        assert all(weight_and_state & weights for weight_and_state in found)
        states = Counter(as_bytes(state.values()) - weights for state in optimizer["state"].values())
        assert Counter(weight_and_state - weights for weight_and_state in found.elements()) == states
    start, end = (load_file(f"supervised/{path}model.safetensors") for path in ("checkpoint-2/", ""))
    assert start.keys() == end.keys()
    assert not torch.equal(start["separator.fusions.0.gain.weight"], end["separator.fusions.0.gain.weight"])


def test_a_corpus_loads_with_the_rows_that_it_had(copy):
    rows = load_dataset("corpus", split="all")
    assert [row | {key: Path(row[key]["path"]).name for key in ("mixture", "enrollment")} for row in rows] == ROWS


def test_a_corpus_is_pushed_without_replacing_a_card_that_someone_wrote(copy, hub):
    repo = hub.seed("tester/calls", {"README.md": b"# Our own words\n"}, "dataset", private=True)
    push("corpus", "tester/calls")
    assert b"Our own words" in repo.files()["README.md"]
    assert load_dataset("tester/calls").num_rows == {"train": 2, "validation": 2}


def test_a_corpus_takes_another_recording_and_keeps_its_clips(copy):
    clips = written(Path("corpus").rglob("*.wav"))
    for suffix in ("flac", "csv"):
        shutil.copyfile(f"recordings/monday.{suffix}", f"recordings/wednesday.{suffix}")
    build_corpus("recordings", "corpus", rules=Rules(**SETTINGS["rules"]), **SETTINGS["corpus"])
    assert written(clips) == clips
    assert load_dataset("corpus").num_rows == {"train": 4, "validation": 2}


def test_an_evaluation_takes_another_row_and_repeats_no_work(copy):
    (journal,) = Path("evaluation/.cache").glob("*.jsonl")
    entries = [json.loads(line) for line in journal.read_text().splitlines()]
    for scores in (result for entry in entries for result in entry.values() if isinstance(result, dict)):
        scores["ovrl"] = 4.25  # a mark, which scoring the clip again would remove
    journal.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    outputs = written(Path("evaluation").rglob("*.wav"))
    (before,) = read_csv("evaluation/scores.csv")

    evaluate(**SETTINGS["evaluation"], split="train")

    first, second = read_csv("evaluation/scores.csv")
    assert written(outputs) == outputs
    assert float(first["ovrl"]) == 4.25 != float(second["ovrl"])
    assert float(first["sig"]) == float(before["sig"])
    assert [float(row["ovrl"]) for row in read_csv("evaluation/mixture_scores.csv")] == [4.25, 4.25]
