"""One recording's turns, from any form of diarization."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.meetings import TURNS, conversation

from ps4_hf.annotations import TurnIndex, recording_turns, speakers_named
from ps4_hf.annotations.timeline import Turn


def test_pyannote_objects(tmp_path):
    core = pytest.importorskip("pyannote.core")
    annotation = core.Annotation(uri="call")
    annotation[core.Segment(0.5, 2), "a"] = "Ann"
    annotation[core.Segment(0.5, 2), "b"] = "Bob"
    (tmp_path / "a.rttm").write_text(annotation.to_rttm())
    for form in (annotation, SimpleNamespace(speaker_diarization=annotation), tmp_path / "a.rttm"):
        assert recording_turns(form, "call.wav", 3) == [Turn(0.5, 2, "Ann"), Turn(0.5, 2, "Bob")]


def test_tuples_and_turns():
    given = [(np.float32(2), np.int64(3), 0), [0, "0:01", "Ann", "hi"], Turn(4, 5, "ann"), (5, 6, None)]
    expected = [Turn(0, 1, "Ann", "hi"), Turn(2, 3, "0"), Turn(4, 5, "Ann"), Turn(5, 6, "")]
    assert recording_turns(iter(given), "a.wav", None) == expected


@pytest.mark.parametrize(
    ("diarization", "message"),
    [
        ([(0, 1, "A"), (0, 1)], "turn 2: expected"),
        ([("Ann", 0, 1)], "turn 1: 'Ann' is not a time"),
        ([(2, 1, "A")], "before it starts"),
        ([Turn(0, float("inf"), "A")], "'inf' is not a time"),
        ({"Ann": [(0, 1)]}, "turn 1: expected"),
        (3, "not int"),
        ([], "no speaker turns"),
        ([Turn(0, 1, "A", recording="a"), Turn(0, 1, "A", recording="b"), Turn(7, 8, "A")], "at 7 s names none"),
    ],
)
def test_wrong_values_are_named(diarization, message):
    with pytest.raises(ValueError, match=f"^diarization.*{message}"):
        recording_turns(diarization, "a.wav", 10)


def test_spellings_are_one_speaker_unless_they_talk_at_once():
    turns = recording_turns(
        [(0, 2, "ann_lee"), (1.9, 3, "Ann Lee"), (3, 4, "Ann Lee"), (5, 7, "a"), (6, 8, "A")], "a", 9
    )
    assert speakers_named(turns, None, "x") == ["Ann Lee", "a", "A"]
    assert speakers_named(turns, "ANN_LEE", "x") == ["Ann Lee"] and speakers_named(turns, "a", "x") == ["a"]
    with pytest.raises(ValueError, match="x: there is no speaker 'Eve'; it has Ann Lee, a, A"):
        speakers_named(turns, "Eve", "x")


@given(seed=st.integers(0, 10**6), seconds=st.sampled_from([20, 60, 600]))
def test_seconds_fit_and_milliseconds_do_not(seed, seconds):
    turns = conversation(seconds, seed=seed)
    assert recording_turns(turns, "a.wav", seconds) == turns
    with pytest.raises(ValueError, match=rf"don't fit a\.wav: .* it ends at {seconds}\.0 s"):
        recording_turns([(1000 * turn.start, 1000 * turn.end, turn.speaker) for turn in turns], "a.wav", seconds)


def test_turns_under_another_name_must_end_in_time():
    turns = [replace(turn, recording="tuesday") for turn in TURNS]
    assert recording_turns(turns, "Tuesday.Mix.wav", 36) == recording_turns(turns, "renamed.wav", 41) == TURNS
    with pytest.raises(ValueError, match=r"the turns of 'tuesday' don't fit monday\.wav"):
        recording_turns(turns, "monday.wav", 36)
    with pytest.raises(ValueError, match="the turns don't fit"):
        recording_turns(turns, "tuesday.wav", 25)


def test_an_index_finds_each_recording():
    names = ["call", "Call", "team_call", "audio/talk.wav", "take.1", "R1", "R1_M2"]
    index = TurnIndex([Turn(0, 1, str(number), recording=name) for number, name in enumerate(names)])
    files = ["x/call.flac", "Call.wav", "Team call.wav", "talk.mp3", "take.1.wav", "R1_16k.wav", "R1_M2_MS801.wav"]
    assert [index.turns(file, 1)[0].recording for file in files] == names
    for file in ("team_call_2.wav", "take.2.wav", "CALL.wav"):
        with pytest.raises(ValueError, match="covers 7 recordings"):
            index.turns(file, 1)


def test_it_imports_none_of_the_slow_libraries():
    code = "import sys, ps4_hf.annotations; print(*{'torch', 'numpy', 'pandas', 'transformers'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
