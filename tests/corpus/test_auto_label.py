"""`ps4 corpus build --auto-label` on a plain folder, with the real segmentation model and whisper-tiny."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from support.conversations import conversation
from support.meetings import digests, write_annotation, write_meeting
from typer.testing import CliRunner

from ps4_hf import audio, load_dataset
from ps4_hf.cli.corpus import app
from ps4_hf.corpus import AutoLabel, NothingBuilt, Rules, build_corpus, labeller
from ps4_hf.data.checking import check
from ps4_hf.data.publishing import push

MODELS = AutoLabel("mini", "openai/whisper-tiny", device="cpu")
RULES = Rules(min_overlap=0.5, min_enrollment=3)
TRANSCRIPTS = "transcripts by openai/whisper-tiny and mini"
BOTH = f"turns by onnx-community/pyannote-segmentation-3.0 and campplus_cn_en_common.pt, {TRANSCRIPTS}"


def build(folder, models, rules=RULES, name="Talks", **options):
    options |= {"format": "folder", "name": name, "rules": rules, "workers": 1, "auto_label": models}
    return build_corpus(folder / "source", folder / "corpus", **options)


@pytest.fixture(scope="module")
def models(campplus_file):
    return replace(MODELS, verifier=str(campplus_file), speakers=2)


@pytest.fixture(scope="module")
def built(tmp_path_factory, models):
    """Three copies of a talk: alone, with an RTTM, and with turns and text."""
    folder = tmp_path_factory.mktemp("labelled")
    recording, turns = conversation(("ljspeech", 0.5), ("john", 7.5), ("ljspeech", 14.5), ("john", 18))
    for name in ("bare", "timed", "whole"):
        audio.write(folder / f"source/{name}.wav", recording)
    write_annotation(folder / "source/timed.rttm", turns)
    write_annotation(folder / "source/whole.csv", [replace(turn, text="just as it was typed") for turn in turns])
    assert not build(folder, models).failures
    return folder


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    """A copy, in which nothing can be labelled again."""
    monkeypatch.delattr(labeller, "Labeller")
    return shutil.copytree(built, tmp_path / "copy")


def by_recording(rows):
    found = {}
    for row in rows.remove_columns(["mixture", "enrollment"]):
        found.setdefault(row["mixture_utterance"].split("_")[1], {})[row["speaker"]] = row
    return found


def test_only_what_is_missing_is_labelled(built):
    rows = by_recording(load_dataset(built / "corpus", split="train"))
    labels = {name: {row["model_labelled"] for row in own.values()} for name, own in rows.items()}
    assert labels == {"bare": {BOTH}, "timed": {TRANSCRIPTS}, "whole": {""}}
    assert {row["ground_truth_transcript"] for row in rows["whole"].values()} == {"just as it was typed"}
    for recording, first, second in (("bare", "speaker_1", "speaker_2"), ("timed", "ljspeech", "john")):
        texts = {name: row["ground_truth_transcript"] for name, row in rows[recording].items()}
        assert "tomorrow" in texts[first] and "through the door" in texts[second] and "door" not in texts[first]
        assert rows[recording][first]["language"] == "en"
    true_segments = np.array(rows["whole"]["john"]["segments"])
    assert np.allclose(rows["timed"]["john"]["segments"], true_segments, atol=0.011)
    assert np.allclose(rows["bare"]["speaker_2"]["segments"][0][0], true_segments[0, 0], atol=0.6)
    card = (built / "corpus/README.md").read_text()
    assert BOTH in card and "model-labelled" in yaml.safe_load(card.split("---\n")[1])["tags"]
    assert len(list((built / "source").iterdir())) == 5 and not check(built / "corpus").problems


def test_labels_outlive_reruns_and_failed_builds(folder, models):
    with pytest.raises(NothingBuilt):
        build(folder, models, Rules())
    before = digests(folder / "corpus")
    assert build(folder, models).model_labelled == {BOTH: 1, TRANSCRIPTS: 1}
    assert digests(folder / "corpus") == before
    with pytest.raises(FileExistsError, match="--auto-label makes one"):
        build(folder, None)


def test_a_malformed_annotation_is_not_replaced(folder, models):
    shutil.copy(folder / "source/bare.wav", folder / "source/typo.wav")
    (folder / "source/typo.csv").write_text("speaker,start,end\nAnn,1,2\nBob,5,four\n")
    (failure,) = build(folder, models).failures
    assert "typo.csv, line 3" in failure


def test_the_mark_is_published_beside_other_subsets(hub, folder, tmp_path):
    write_meeting(tmp_path / "other/source")
    build(tmp_path / "other", None, Rules(), "Typed")
    assert "model_labelled" not in load_dataset(tmp_path / "other/corpus", split="train").features
    (tmp_path / "other/corpus/README.md").write_text("# Our own words\n")
    for corpus in (tmp_path / "other/corpus", folder / "corpus"):
        push(corpus, "tester/talks")
    files = hub.repo("tester/talks", "dataset").files()
    assert b"Our own words" in files["README.md"] and files["README.md"].count(BOTH.encode()) == 1
    for streaming in (False, True):
        rows = load_dataset("tester/talks", split="train", streaming=streaming).select_columns(
            ["source", "model_labelled"]
        )
        marks = {(row["source"], row["model_labelled"]) for row in rows}
        assert marks == {("Talks", BOTH), ("Talks", TRANSCRIPTS), ("Talks", ""), ("Typed", "")}
    (tmp_path / "typed.parquet").write_bytes(files["Typed/metadata.parquet"])
    assert pq.read_schema(tmp_path / "typed.parquet") == pq.read_schema(folder / "corpus/Talks/metadata.parquet")


def test_the_card_stops_saying_so_once_people_label(folder):
    for name in ("bare", "timed"):
        shutil.copy(folder / "source/whole.csv", folder / f"source/{name}.csv")
    build(folder, None, overwrite=True)
    assert "model-labelled" not in (folder / "corpus/README.md").read_text()


def test_the_models_options_need_the_flag(tmp_path):
    result = CliRunner().invoke(app, [str(tmp_path), "--name", "T", "-o", str(tmp_path / "c"), "--model", "mini"])
    assert "need --auto-label" in str(result.exception)
