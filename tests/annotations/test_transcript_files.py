"""A conversation as text, subtitles and JSON, and what the readers make of those."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ps4_hf.annotations import read_annotation, write_transcript
from ps4_hf.annotations.timeline import Turn

LONG = "I measured the kitchen again this morning, and the new table will only just fit through the door."


def said(start, speaker, text, pace=0.3):
    parts = text.split() if " " in text else list(text)
    words = [
        Turn(round(start + pace * n, 3), round(start + pace * (n + 1), 3), speaker, w) for n, w in enumerate(parts)
    ]
    return Turn(start, words[-1].end, speaker, text, words=tuple(words))


def cues(path):
    return [block.split("\n")[2:] for block in path.read_text().strip().split("\n\n")]


def letters(turns, speaker):
    return "".join(turn.text for turn in turns if turn.speaker == speaker).replace(" ", "")


def test_text_keeps_overlapping_sentences_whole(tmp_path):
    write_transcript(tmp_path / "a.txt", [said(3662, "Bob", "Oh, good."), said(3661.5, "Ann", LONG), Turn(1, 2, "Bob")])
    assert (tmp_path / "a.txt").read_text() == f"[01:01:01] Ann: {LONG}\n[01:01:02] Bob: Oh, good.\n"


def test_json_is_read_back_with_its_words(tmp_path):
    turns = [said(0.5, "Ann Lee", LONG), said(2, "王", "我们明天见")]
    write_transcript(tmp_path / "a.JSON", turns)
    read = read_annotation(tmp_path / "a.JSON")
    assert read == turns and [turn.words for turn in read] == [turn.words for turn in turns]
    write_transcript(tmp_path / "none.json", [])
    assert json.loads((tmp_path / "none.json").read_text()) == {"segments": []}


def test_subtitles_break_at_clauses_and_stay_long_enough(tmp_path):
    write_transcript(tmp_path / "a.srt", [said(1, "Ann", LONG), said(10, "Bob", "Oh good", pace=0.1)])
    assert cues(tmp_path / "a.srt") == [
        ["Ann: I measured the", "kitchen again this morning,"],
        ["Ann: and the new table will", "only just fit through the door."],
        ["Bob: Oh good"],
    ]
    assert [turn.span for turn in read_annotation(tmp_path / "a.srt")] == [(1, 3.1), (3.1, 6.4), (10, 11)]


def test_chinese_lines_are_half_as_long(tmp_path):
    write_transcript(tmp_path / "a.srt", [said(0, "王", "我们明天见" * 20, pace=0.1)])
    lines = [line for cue in cues(tmp_path / "a.srt") for line in cue]
    assert 18 <= max(map(len, lines)) <= 22 and not any(re.search("[们明天见我] ", line) for line in lines)


WORDS = st.sampled_from(["so", "the", "Dear", "John:", "thing:", "-", "well,", "yes.", "extraordinarily", "3:30", "<5"])
NAMES = st.sampled_from(["speaker_1", "Ann Lee", "the other one", "zoë", "Chair: Bo"])


@given(st.lists(st.tuples(NAMES, st.lists(WORDS, min_size=1, max_size=50)), min_size=1, max_size=4), st.booleans())
def test_subtitles_are_short_and_read_back(tmp_path_factory, script, timed):
    path = tmp_path_factory.mktemp("cues") / "a.srt"
    turns = [said(40 * n, name, " ".join(["And", *words]), 0.6) for n, (name, words) in enumerate(script)]
    write_transcript(path, turns if timed else [Turn(*turn.span, turn.speaker, turn.text) for turn in turns])
    assert all(len(cue) <= 2 and max(map(len, cue)) <= 42 for cue in cues(path))
    read = read_annotation(path)
    assert all(turn.duration <= 7.001 for turn in read)
    assert all(letters(read, name) == letters(turns, name) for name, _ in script)


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"a\.doc: .*\.txt, \.srt or \.json"):
        write_transcript(tmp_path / "a.doc", [])
