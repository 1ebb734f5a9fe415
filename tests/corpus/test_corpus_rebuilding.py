"""Building again: resuming, adding recordings, and never losing what is there."""

import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from support.disks import read_only, room_for
from support.meetings import (
    RATE,
    TURNS,
    assert_clip,
    conversation,
    digests,
    write_annotation,
    write_meeting,
)

from ps4_hf import load_dataset
from ps4_hf.corpus import Rules, cutting
from ps4_hf.data.checking import check

MIXTURE = "Talks/mixtures/Talks_standup_mixture_20.00_34.00.wav"


@pytest.fixture
def cut(monkeypatch):
    """The names of the recordings that are cut, as opposed to reused."""
    names, original = [], cutting._Cutter.cut
    monkeypatch.setattr(
        cutting._Cutter, "cut", lambda self, found: names.append(self.recording.name) or original(self, found)
    )
    return names


def test_workers_give_the_same_bytes_and_a_killed_build_resumes(build, tmp_path, cut):
    for index in range(6):
        write_meeting(tmp_path / "source", f"m{index}", conversation(200, seed=index), seconds=200, seed=index)
    build("alone", validation=2)
    arguments = [tmp_path / "source", "--name", "Talks", "-o", tmp_path / "corpus", "--workers", "2"]
    with subprocess.Popen(
        [sys.executable, "-m", "ps4_hf", "corpus", "build", *arguments], stdout=subprocess.PIPE
    ) as run:
        while run.poll() is None and not list(tmp_path.glob("corpus/.Talks.partial/recordings/m*")):
            time.sleep(0.01)
        run.kill()
        run.stdout.read()  # ends once the workers have gone too
    assert run.returncode == -signal.SIGKILL and not (tmp_path / "corpus/Talks").exists()
    cut.clear()
    build(validation=2)
    assert len(cut) < 6 and digests(tmp_path / "corpus") == digests(tmp_path / "alone")


def test_only_new_or_changed_recordings_are_cut(source, build, tmp_path, cut):
    build()
    before = digests(tmp_path / "corpus")
    build()
    assert cut == ["standup"] and digests(tmp_path / "corpus") == before
    write_meeting(source, "review", seed=1)
    assert build().rows == 6 and cut[1:] == ["review"]
    (tmp_path / "corpus" / MIXTURE).unlink()
    with soundfile.SoundFile(source / "review.wav", "r+") as file:  # an edit between the fingerprint's samples
        file.seek(25 * RATE)
        file.write(np.zeros(10))
    build()
    assert cut[2:] == ["review", "standup"] and not check(tmp_path / "corpus").problems
    assert_clip(tmp_path / "corpus" / MIXTURE.replace("standup", "review"), source / "review.wav", 20, 34)


def test_nothing_is_lost_without_overwrite(source, build, tmp_path):
    build()
    corpus, table = tmp_path / "corpus", tmp_path / "corpus/Talks/TRAIN/Talks_meta.csv"
    before = digests(corpus)
    with pytest.raises(FileExistsError, match="other recordings or rules"):
        build(rules=Rules(enrollments=1))
    assert digests(corpus) == before
    table.write_text(table.read_text().replace("heard", "read"))
    with pytest.raises(FileExistsError, match=r"Talks_meta\.csv: it was edited"):
        build()
    assert build(rules=Rules(enrollments=1), overwrite=True).rows == 2 and len(list(corpus.rglob("*.wav"))) == 3
    (corpus / "Talks/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt: no build wrote this file"):
        build(overwrite=True)
    with pytest.raises(FileExistsError, match="no build wrote it"):
        build(".", name="source", overwrite=True)


def test_a_recording_that_fails_the_second_time_is_named(source, build):
    write_meeting(source, "review", seed=1)
    build()
    (source / "review.csv").write_text("speaker,start,end\nAnn,1,two\n")
    with pytest.raises(FileExistsError, match=r"one that now fails .*review\.csv, line 2"):
        build()


@pytest.mark.parametrize("room", [100, 1500, 4000, 100_000])
def test_a_full_disk_leaves_the_earlier_build_whole(source, build, tmp_path, room):
    build()
    before = digests(tmp_path / "corpus/Talks")
    if room > 10_000:  # there is room for the tables, but not for this one's clips
        write_meeting(source, "review", seed=1)
    with room_for(room), pytest.raises(OSError, match="corpus"):
        build()
    assert digests(tmp_path / "corpus/Talks") == before
    assert not build().failures and not check(tmp_path / "corpus").problems


def test_a_read_only_folder_is_refused_before_any_work(source, build, tmp_path, cut):
    with read_only(tmp_path), pytest.raises(PermissionError, match="read-only"):
        build()
    assert not cut


def test_records_of_the_first_revision_are_reused_unless_their_text_was_lost(source, build, tmp_path, cut):
    write_meeting(source, "signs", [replace(turn, text=f"{turn.text} 5 < 7 > 6") for turn in TURNS])
    build()
    for name in ("standup", "signs"):
        path = tmp_path / f"corpus/Talks/.build/{name}.json"
        record = json.loads(path.read_text())
        del record["revision"]
        path.write_text(json.dumps(record))
    cut.clear()
    assert build().rows == 6 and cut == ["signs"]


def test_whole_recordings_are_held_out(source, build, tmp_path, cut):
    for name in "abc":
        shutil.copy(source / "standup.wav", source / f"{name}.wav")
        write_annotation(source / f"{name}.csv")
    assert len(build(validation=0.25).held_out) == 1
    assert build(hold_out=["b", "c"]).held_out == ["b", "c"] and len(cut) == 4
    loaded = load_dataset(tmp_path / "corpus", cache_dir=tmp_path / "cache")
    recordings = {split: {name.split("_")[1] for name in rows["mixture_utterance"]} for split, rows in loaded.items()}
    assert recordings == {"train": {"a", "standup"}, "validation": {"b", "c"}}
    assert json.loads((tmp_path / "corpus/Talks/build.json").read_text())["held_out"] == ["b", "c"]
    assert (check(tmp_path / "corpus").problems, check(tmp_path / "corpus").notes) == ([], [])
