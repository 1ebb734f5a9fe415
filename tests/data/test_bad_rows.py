"""A few rows that can't be used are left out, counted and named. Many are an error."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.corpora import write_real_ps4, write_real_t

from ps4_hf import load_dataset
from ps4_hf.data.checking import check
from ps4_hf.evaluation.pairs import load_benchmark
from ps4_hf.training.rows import read_rows

pytestmark = pytest.mark.usefixtures("hub")  # for its empty caches

REPO = "authors/REAL-PS4"
ID = "enrolment_speakers_utterance"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def rows(folder):
    """40 rows: four for each mixture, two for each of its targets."""
    return write_real_ps4(folder, splits={"TRAIN": 10}, seconds=0.6)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def add_conflict(train, row):
    label = {"mixture_utterance": row["mixture_utterance"], "speaker": row["speaker"], "segments": [[0.1, 0.2]]}
    with (train / "target_activity_segments.jsonl").open("a") as file:
        print(json.dumps(label), file=file)


def cut_label(train, _):
    edit(train / "target_activity_segments.jsonl", "}\n", "\n")


def empty_file(_, row):
    soundfile.write(row["enrollment"], np.zeros(0), 16_000)


# How to damage the first row, how many rows that touches, and the cause that is given.
DAMAGE = {
    "missing": (lambda _, row: row["mixture"].unlink(), 4, "the file is missing"),
    "not audio": (lambda _, row: row["enrollment"].write_text("<html>"), 1, r"_100.60\.wav: "),
    "no samples": (empty_file, 1, r"_100.60\.wav: "),
    "conflict": (add_conflict, 2, "line 21: 005 in .* has other segments"),
    "cut label": (cut_label, 2, "line 1: not valid JSON"),
    "cell": (lambda train, _: edit(train / "AMI_meta.csv", ",0.7,", ",most,"), 1, "line 2: speaker_ratio is 'most'"),
}


@pytest.mark.parametrize("on_hub", [False, True], ids=["folder", "hub"])
@pytest.mark.parametrize(("damage", "count", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_a_bad_row_is_left_out_and_named(hub, folder, rows, on_hub, damage, count, cause, caplog):
    damage(folder / "AMI/TRAIN", rows[0])
    hub.seed(REPO, folder, "dataset")
    source = REPO if on_hub else folder
    for streaming in (False, False, True):  # the second load comes from the cache
        caplog.clear()
        loaded = load_dataset(source, split="train" if streaming else "train[:2]", streaming=streaming)
        assert [row[ID] for row in loaded.take(2)] == [row[ID] for row in rows[count : count + 2]]
        assert f"{count} of 40 rows are left out" in caplog.text and re.search(cause, caplog.text)
        named = [row for row in rows if f"{row['mixture_utterance']}-{row[ID]}: " in loaded.info.description]
        assert named == rows[:count] and loaded.info.description in caplog.text
    assert [row[ID] for row in loaded.select_columns(ID)] == [row[ID] for row in rows[count:]]
    assert len({path for path in hub.downloads() if path.endswith(".wav")}) <= 5
    assert any(re.search(cause, problem) for problem in check(source).problems)


def test_a_broken_overlap_record_costs_only_its_own_rows(folder):
    rows = write_real_t(folder, recordings=10, seconds=0.3)
    edit(folder / "DEV/json/AMI/overlap_records.json", '"overlap_info"', '"info"')
    loaded = load_dataset(folder, split="dev")
    assert list(loaded["segments"]) == [row["segments"] for row in rows[4:]]
    assert "AMID_00: an entry lacks 'overlap_info'" in loaded.info.description


@pytest.mark.parametrize("streaming", [False, True])
def test_too_many_bad_rows_are_an_error(folder, rows, streaming):
    for row in rows[:5]:
        row["enrollment"].unlink()
    with pytest.raises(FileNotFoundError, match=rf"5 of 40 rows .* at most 10 % .*{rows[0]['enrollment'].name}"):
        load_dataset(folder, streaming=streaming)
    assert len(list(load_dataset(folder, split="train", streaming=streaming, max_bad_share=0.2))) == 35


def test_damage_and_repair_are_noticed_after_a_load(folder, rows):
    whole, counts = rows[0]["mixture"].read_bytes(), []
    for content in (whole, b"?", whole):
        rows[0]["mixture"].write_bytes(content)
        counts.append(len(load_dataset(folder, split="train")))
    assert counts == [40, 36, 40]


def test_training_leaves_out_what_only_it_can_find(hub, folder, rows, caplog):
    rows[0]["enrollment"].write_bytes(bytes(rows[0]["enrollment"].stat().st_size))  # its size gives nothing away
    soundfile.write(rows[1]["enrollment"], np.full(100, 0.1), 16_000)
    hub.seed(REPO, folder, "dataset")
    kept = read_rows(REPO, [], "train")
    assert [Path(row.enrollment.path).name for row in kept] == [row["enrollment"].name for row in rows[2:]]
    assert "2 of 40 rows are left out" in caplog.text and rows[0][ID] in caplog.text and "needs" in caplog.text
    with pytest.raises(ValueError, match="2 of 8 rows can't be used"):
        read_rows(REPO, [], "train[:8]")


def test_evaluation_scores_the_rows_asked_for_or_none(folder, rows):
    rows[6]["enrollment"].write_text("?")
    for split in ("train", "train[:7]", "train[10:12]", "train[:50%]"):
        with pytest.raises(ValueError, match=rf"{rows[6]['enrollment'].name}.*--split .train\[:6\]"):
            load_benchmark(folder, [], split, None)
    for split, asked in [("train[:6]", rows[:6]), ("train[-3:]", rows[-3:])]:
        pairs = load_benchmark(folder, [], split, None).pairs
        assert [pair.enrollment_id for pair in pairs] == [row[ID] for row in asked]
