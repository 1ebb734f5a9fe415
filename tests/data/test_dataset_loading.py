"""`load_dataset` on folders."""

import json
import pickle
import shutil
from functools import partial

import datasets
import numpy as np
import pytest
import soundfile
from support.corpora import COLUMNS, write_real_ps4, write_real_t
from support.disks import room_for

from ps4_hf import audio, load_dataset
from ps4_hf.data.builder import audio_paths, revision_of
from ps4_hf.data.layout import parse_mixture, recording_of

SUBSETS = ["AISHELL-4", "AMI", "CHiME6"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    return folder, write_real_ps4(folder, SUBSETS, {"TRAIN": 2, "VALIDATION": 1}, seconds=1.0)


@pytest.fixture
def ami(tmp_path):
    """A corpus to edit: its folder, table, label file and rows."""
    rows = write_real_ps4(tmp_path / "corpus", seconds=0.5)
    train = tmp_path / "corpus/AMI/TRAIN"
    return tmp_path / "corpus", train / "AMI_meta.csv", train / "target_activity_segments.jsonl", rows


def wanted(rows, split="train", subsets=("AMI",)):
    return [row for subset in subsets for row in rows if row["source"] == subset and row["split"] == split]


def assert_rows(loaded, expected):
    assert expected
    for row, truth in zip(loaded, expected, strict=True):
        for column in [*COLUMNS, "segments"]:
            assert row[column] == truth[column] and type(row[column]) is type(truth[column])
        for column in ("mixture", "enrollment"):
            assert row[column]["sampling_rate"] == 16_000 and row[column]["array"].dtype == np.float32
            assert np.array_equal(row[column]["array"], soundfile.read(truth[column], dtype="float32")[0])


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("streaming", [False, True])
def test_rows_are_the_files(release, streaming):
    folder, rows = release
    loaded = load_dataset(folder, "AMI", streaming=streaming)
    assert list(loaded) == ["train", "validation"]
    assert list(loaded["train"].features) == ["mixture", "enrollment", "segments", *COLUMNS]
    assert isinstance(loaded["train"].features["mixture"], datasets.Audio)
    for split in loaded:
        assert_rows(loaded[split], wanted(rows, split))


@pytest.mark.parametrize(
    ("name", "subsets"),
    [
        (None, SUBSETS),
        ("all", SUBSETS),
        ("CHiME-6", ["CHiME6"]),
        (["chime6", "aishell4", "CHiME6"], ["CHiME6", "AISHELL-4"]),
        ("AMI, AISHELL-4", ["AMI", "AISHELL-4"]),
    ],
)
def test_subsets(release, name, subsets):
    assert_rows(load_dataset(release[0], name, split="train"), wanted(release[1], subsets=subsets))


def test_slices_and_inner_folders(release):
    folder, rows = release
    train, validation = wanted(rows), wanted(rows, "validation")
    first, rest = load_dataset(folder, "AMI", split=["train[:25%]", "TRAIN[-1:]+validation"])
    assert_rows(first, train[:2])
    assert_rows(rest, train[-1:] + validation)
    assert_rows(load_dataset(folder / "AMI", split=datasets.Split.VALIDATION), validation)
    assert_rows(load_dataset(folder / "AMI" / "TRAIN", split="all"), train)


def test_real_t(tmp_path):
    dev = write_real_t(tmp_path / "t/REAL-T-dev", ["AMI", "DipCo"], seconds=0.5)
    held = write_real_t(tmp_path / "t/REAL-T-eval2", ["unseen_CN"], "EVAL2", seconds=0.5)
    assert_rows(load_dataset(tmp_path / "t/REAL-T-dev", split="dev"), dev)
    assert_rows(load_dataset(tmp_path / "t", "DiPCo")["dev"], wanted(dev, "dev", ["DipCo"]))
    assert_rows(load_dataset(tmp_path / "t", split="eval2"), held)


def test_real_t_takes_the_first_record_within_tolerance(tmp_path):
    write_real_t(tmp_path / "t", recordings=2, seconds=2.0, enrollments=1)

    def record(start, end, *spans):
        segments = [{"speaker": "005", "start_time": first, "end_time": last} for first, last in spans]
        return {"overlap_info": {"overlap_start_time": start, "overlap_end_time": end}, "overlap_segments": segments}

    listed = [record(10.05, 12, (10, 11)), record(10.01, 12, (9, 10.5), (10.4, 10.6), (11.5, 13)), record(10, 12)]
    (tmp_path / "t/DEV/json/AMI/overlap_records.json").write_text(json.dumps({"AMID_00": listed}))
    assert list(load_dataset(tmp_path / "t", split="dev")["segments"]) == [[[0, 0.6], [1.5, 2]], None, None, None]


def test_audio_survives_transforms_and_is_never_copied(release, cache):
    folder, rows = release
    expected = wanted(rows)
    loaded = load_dataset(folder, "AMI", split="train")
    mapped = loaded.map(lambda row: {"samples": len(row["mixture"]["array"])})
    assert set(mapped["samples"]) == {16_000}
    assert_rows(mapped, expected)
    assert_rows(loaded.map(lambda row: {"samples": len(row["mixture"]["array"])}), expected)  # now from the cache
    assert_rows(mapped.map(lambda batch: dict(batch), batched=True, batch_size=3), expected)
    assert_rows(
        mapped.filter(lambda row: row["enrollment"]["array"].any() and row["speaker"] == "005"),
        expected[:2] + expected[4:6],
    )
    assert_rows(pickle.loads(pickle.dumps(loaded.select([5, 1]).flatten_indices())), [expected[5], expected[1]])
    assert_rows(datasets.concatenate_datasets([loaded, loaded]), expected * 2)
    shuffled = loaded.map(lambda _, index: {"index": index}, with_indices=True).shuffle(seed=0)
    assert_rows(shuffled, [expected[index] for index in shuffled["index"]])
    assert audio_paths(shuffled, "enrollment") == [str(expected[index]["enrollment"]) for index in shuffled["index"]]
    assert revision_of(shuffled) == revision_of(loaded)
    assert max(path.stat().st_size for path in cache.rglob("*.arrow")) < expected[0]["mixture"].stat().st_size


@pytest.mark.parametrize("streaming", [False, True])
def test_changed_audio_is_kept(release, streaming):
    def halve(row):
        row["mixture"]["array"] *= 0.5
        row["enrollment"] = {"array": row["enrollment"]["array"][:100], "sampling_rate": 16_000}
        return row

    loaded = load_dataset(release[0], "AMI", split="validation", streaming=streaming)
    changed = loaded.map(halve).filter(lambda row: True)
    for before, after in zip(loaded, changed, strict=True):
        assert np.array_equal(after["mixture"]["array"], before["mixture"]["array"] / 2)
        assert np.array_equal(after["enrollment"]["array"], before["enrollment"]["array"][:100])
    if not streaming:
        with pytest.raises(ValueError, match="in no file"):
            audio_paths(changed, "mixture")


@pytest.mark.parametrize(
    "join", [partial(datasets.interleave_datasets, stopping_strategy="all_exhausted"), datasets.concatenate_datasets]
)
@pytest.mark.parametrize("mapped_first", [False, True])
def test_a_stream_joins_its_mapped_copy(release, join, mapped_first):
    def halve(row):
        return {"mixture": {"array": row["mixture"]["array"] / 2, "sampling_rate": 16_000}, "halved": True}

    stream = load_dataset(release[0], "AMI", split="train", streaming=True)
    streams = [stream, stream.shuffle(seed=0).map(halve)]
    joined = list(join(streams[::-1] if mapped_first else streams))
    truth = {row["enrolment_speakers_utterance"]: row for row in wanted(release[1])}
    assert sorted(bool(row["halved"]) for row in joined) == [False] * 8 + [True] * 8
    for row in joined:
        for column, gain in [("mixture", 0.5 if row["halved"] else 1), ("enrollment", 1)]:
            samples = soundfile.read(truth[row["enrolment_speakers_utterance"]][column], dtype="float32")[0]
            assert row[column]["array"].dtype == np.float32 and np.array_equal(row[column]["array"], gain * samples)


def test_saved_copy_holds_its_audio(ami, tmp_path):
    folder, _, _, rows = ami
    load_dataset(folder, split="train").save_to_disk(tmp_path / "saved")
    first = soundfile.read(rows[0]["mixture"], dtype="float32")[0]
    shutil.rmtree(folder)
    assert np.array_equal(datasets.load_from_disk(tmp_path / "saved")[0]["mixture"]["array"], first)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("streaming", [False, True])
def test_loader_workers(release, streaming):
    from torch.utils.data import DataLoader

    loaded = load_dataset(release[0], "AMI", split="train", streaming=streaming).shuffle(seed=1).with_format("torch")
    batches = list(DataLoader(loaded, batch_size=1, num_workers=2))
    truth = {row["enrolment_speakers_utterance"]: row["enrollment"] for row in wanted(release[1])}
    assert sorted(batch["enrolment_speakers_utterance"][0] for batch in batches) == sorted(truth)
    for batch in batches:
        expected = soundfile.read(truth[batch["enrolment_speakers_utterance"][0]], dtype="float32")[0]
        assert np.array_equal(batch["enrollment"]["array"][0], expected)


def test_edits_and_losses_are_noticed(ami):
    folder, table, labels, rows = ami
    before = load_dataset(folder, split="train")
    assert load_dataset(folder, split="train").cache_files == before.cache_files
    edit(table, "friday", "monday")
    edit(labels, "0.35", "0.25")
    after = load_dataset(folder, split="train")
    assert after[0]["ground_truth_transcript"].endswith("monday") and after[0]["segments"] == [[0, 0.25]]
    assert revision_of(after) != revision_of(before)
    rows[3]["enrollment"].unlink()
    with pytest.raises(FileNotFoundError, match=rf"{rows[3]['enrollment'].name}.*line 5"):
        load_dataset(folder)


def test_a_moved_corpus_points_at_its_new_place(ami, tmp_path):
    revision = revision_of(load_dataset(ami[0], split="train"))
    moved = load_dataset(ami[0].rename(tmp_path / "moved"), split="train")
    assert moved[0]["mixture"]["path"].startswith(str(tmp_path / "moved")) and revision_of(moved) == revision


def test_unlabelled_rows_are_kept_and_counted(ami, caplog):
    folder, _, labels, _ = ami
    labels.write_text("".join(labels.read_text().splitlines(keepends=True)[1:]))
    for streaming in (False, False, True):  # the second load comes from the cache
        caplog.clear()
        loaded = load_dataset(folder, split="train", streaming=streaming)
        assert [row["segments"] is None for row in loaded] == [True] * 2 + [False] * 6
        assert "2 of 8 rows have no activity labels" in caplog.text


def test_a_table_saved_by_a_spreadsheet(ami):
    folder, table, _, rows = ami
    text = table.read_text().replace("ground_truth_transcript", "Transcript").replace(",", ";").replace(";0.", ";0,")
    table.write_bytes(("\ufeffMy corpus;;\n\n" + text + ";;;\n").replace("\n", "\r\n").encode())
    assert_rows(load_dataset(folder, split="train"), rows)


@pytest.mark.parametrize("write", [write_real_ps4, write_real_t])
def test_a_speaker_who_lost_their_zeros_in_a_spreadsheet_keeps_their_labels(tmp_path, write):
    rows = write(tmp_path / "corpus", seconds=0.3)
    edit(next(tmp_path.rglob("AMI_meta.csv")), ",005,", ",5,")
    assert list(load_dataset(tmp_path / "corpus", split=rows[0]["split"])["segments"]) == [r["segments"] for r in rows]


@pytest.mark.parametrize("room", [100, 3000])
def test_a_full_cache_is_named_and_leaves_no_trace(ami, cache, room):
    with room_for(room), pytest.raises(OSError, match="File too large") as caught:
        load_dataset(ami[0])
    assert caught.value.filename.startswith(str(cache))
    assert_rows(load_dataset(ami[0], split="train"), ami[3])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (1, ",0.7,", ",most,", r"AMI_meta.csv, line 2: speaker_ratio is 'most'"),
        (1, ",en,2,", ",en,2.5,", "not a whole number"),
        (1, "mixture_utterance", "mix", "no column is named mixture_utterance"),
        (1, "friday", "friday, or so", "line 2: 14 cells"),
        (1, ",AMI_AMIT_00_005", ",../mixtures/AMI_AMIT_00_005", "the file is missing"),
        (2, "}\n", "\n", r"segments.jsonl, line 1: not valid JSON"),
        (2, "[0.0, 0.35]", "[0.35, 0.0]", "not a start and a later end"),
        (2, '"segments"', '"spans"', "line 1: an entry lacks 'segments'"),
        (2, '"012-F"', '"005"', "line 2: .* other segments on an earlier line"),
    ],
)
def test_malformed_files_are_named(ami, file, old, new, message):
    edit(ami[file], old, new)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_dataset(ami[0])


@pytest.mark.parametrize("streaming", [False, True])
def test_several_processes_give_the_same_rows(tmp_path, monkeypatch, streaming):
    rows = write_real_ps4(tmp_path / "corpus", splits={"TRAIN": 16}, seconds=0.1)  # more than one batch of files
    rows[-3]["enrollment"].write_bytes(b"RIFF")
    options = {"path": tmp_path / "corpus", "split": "train", "streaming": streaming}
    alone = load_dataset(**options, cache_dir=tmp_path / "alone")

    opened_here, duration = [], audio.duration
    monkeypatch.setattr(audio, "duration", lambda path: opened_here.append(path) or duration(path))
    together = load_dataset(**options, num_proc=2)
    assert not opened_here
    assert_rows(together, rows[:-3] + rows[-2:])
    assert rows[-3]["enrollment"].name in together.info.description
    assert together.info.description == alone.info.description


def test_wrong_requests(release, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, options, message in [
        ((release[0], "ICSI"), {}, "no subset 'ICSI': the subsets are AISHELL-4, AMI, CHiME6"),
        ((release[0],), {"split": "test[:5]"}, "no split 'test': the splits are train, validation"),
        ((release[0],), {"revision": "v1"}, "a folder has no revisions"),
        ((release[0],), {"num_proc": 0}, "num_proc is 0, but must be at least 1"),
        ((tmp_path / "absent",), {}, "no such folder"),
        ((tmp_path / "empty",), {}, "no corpus in it"),
        ((release[0] / "AMI/mapping.csv",), {}, "this is a file"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            load_dataset(*arguments, **options)


def test_ids():
    utterance = "AISHELL-4_20200622_M_R002S07C01_mixture_12.50_31.07"
    assert parse_mixture(utterance) == ("AISHELL-4_20200622_M_R002S07C01", 12.5, 31.07)
    assert recording_of(utterance) == "AISHELL-4_20200622_M_R002S07C01"
    with pytest.raises(ValueError, match="not of the form"):
        parse_mixture("clip7")
