"""The rules and repairs, without audio."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.meetings import TURNS, conversation

from ps4_hf.annotations import read_annotation
from ps4_hf.annotations.timeline import Turn
from ps4_hf.corpus import Rules, planning, text
from ps4_hf.corpus.tidy import tidy

FIVE = "one two three four five"


def plan(turns, seconds=10_000, **rules):
    """The mixtures if everyone has an enrollment, the enrollments, and all counts."""
    counts, rules = Counter(), Rules(**rules)
    tidied = tidy(turns, seconds, rules, counts)
    mixtures = list(planning.mixtures(tidied.turns, {turn.speaker for turn in turns}, rules, counts))
    return mixtures, planning.enrollment_candidates(tidied, rules), counts


def frames(turns):
    """Who talks in each 10 ms: an account of the same turns that shares no code with the builder."""
    masks = {turn.speaker: np.zeros(round(100 * max(t.end for t in turns)) + 1, bool) for turn in turns}
    for turn in turns:
        masks[turn.speaker][round(100 * round(turn.start, 2)) : round(100 * round(turn.end, 2))] = True
    return masks


def assert_invariants(turns, mixtures, enrollments, rules):
    masks = frames(turns)
    talking = sum(masks.values())
    assert all(first.end <= second.start for first, second in pairwise(mixtures))
    for mixture in mixtures:
        inside = slice(round(100 * mixture.start), round(100 * mixture.end))
        length = inside.stop - inside.start
        assert 100 * rules.min_duration <= length <= 100 * rules.max_duration
        assert (talking[inside] > 1).sum() == round(100 * mixture.overlap)
        assert mixture.overlap >= rules.min_overlap or rules.rule == "overlaps"
        assert set(mixture.activity) == {speaker for speaker, mask in masks.items() if mask[inside].any()}
        for speaker, label in mixture.targets.items():
            labelled = frames(
                [Turn(*span, speaker) for span in mixture.activity[speaker]]
                + [Turn(0, 0, "")]
                + [Turn(mixture.end, mixture.end, "")]
            )[speaker]
            assert np.array_equal(labelled[inside], masks[speaker][inside]) and labelled.sum() == labelled[inside].sum()
            assert labelled.sum() >= rules.min_speaker_ratio * length - 1e-6
            own = [piece for turn in turns if turn.speaker == speaker for piece in turn.words or [turn]]
            heard = [
                piece for piece in own if round(piece.start, 2) < mixture.end and round(piece.end, 2) > mixture.start
            ]
            whole = [p for p in heard if mixture.start <= round(p.start, 2) and round(p.end, 2) <= mixture.end]
            assert label.replace(" ", "") == "".join(piece.text or "" for piece in whole).replace(" ", "")
            assert all(piece.text is None or " " not in piece.text for piece in heard if piece not in whole)
            assert heard[0].text is None or text.count_words(label) >= rules.min_words
    for speaker, clips in enrollments.items():
        for clip in clips:
            inside = slice(round(100 * clip.start), round(100 * clip.end))
            assert masks[speaker][inside].all() and (talking[inside] == 1).all()
            assert 100 * rules.min_enrollment <= inside.stop - inside.start <= 100 * rules.max_enrollment


@given(
    seed=st.integers(0, 10**6),
    speakers=st.integers(2, 5),
    detail=st.sampled_from(["words", "utterances", "none"]),
    rule=st.sampled_from(["runs", "overlaps"]),
    longest=st.sampled_from([6, 12, 30]),
    least=st.sampled_from([0.5, 2, 5]),
)
def test_invariants(seed, speakers, detail, rule, longest, least):
    turns = conversation(300, speakers, seed)
    if detail != "words":
        turns = [replace(turn, words=(), text=turn.text if detail == "utterances" else None) for turn in turns]
    rules = {"rule": rule, "max_duration": longest, "min_overlap": least, "min_duration": least, "max_enrollment": 8}
    mixtures, enrollments, _ = plan(turns, **rules)
    assert_invariants(turns, mixtures, enrollments, Rules(**rules))
    assert plan(turns[::-1], **rules)[0] == mixtures


def test_real_sessions_resemble_the_release(shared):
    """The release's file sizes imply means of 14 to 18 s, and REAL-T's mean overlap ratio is 0.49."""
    found, folder = [], shared / "data/annotations"
    for path in [*folder.glob("aishell4/stm/*"), *folder.glob("alimeeting/rttm/*"), *folder.glob("ami/rttm/*")]:
        turns = read_annotation(path)
        mixtures, enrollments, _ = plan(turns)
        assert_invariants(turns, mixtures, enrollments, Rules())
        found += plan(turns, max_run=30)[0]
    assert len(found) > 50
    assert 14 < np.mean([mixture.end - mixture.start for mixture in found]) < 21
    assert 0.4 < np.mean([mixture.overlap / (mixture.end - mixture.start) for mixture in found]) < 0.6


def test_the_two_rules():
    (run,), enrollments, counts = plan(TURNS)
    assert (run.start, run.end, run.overlap) == (20, 34, 8) and counts[
        "stretches with too little overlap, removed"
    ] == 1
    assert run.targets == {"Ann": TURNS[3].text, "Bob": TURNS[4].text}
    assert [clip.span for clip in enrollments["Ann"]] == [(0.5, 6.5), (13.5, 19.5)]
    pieces = [Turn(0, 20, "A"), Turn(2, 5, "B"), Turn(5.49, 8, "B"), Turn(8.5, 12, "B")]
    assert [(mixture.start, mixture.end) for mixture in plan(pieces, rule="overlaps")[0]] == [(2, 8)]
    mixtures, _, counts = plan(TURNS, rule="overlaps")
    assert not mixtures and counts["targets cut inside an utterance, removed"] == 2
    assert plan(TURNS, rule="overlaps", transcripts=False)[0][0].targets == {"Ann": "", "Bob": ""}


@pytest.mark.parametrize(
    ("bob", "targets", "removal"),
    [
        (Turn(0.1, 5.1, "B", FIVE), "AB", None),  # exactly 5 s of overlap, and a fifth of the mixture
        (Turn(0.1, 5.09, "B", FIVE), "", "stretches with too little overlap"),
        (Turn(20.1, 25.11, "B", FIVE), "AB", None),
        (Turn(0.1, 5.1, "B", "one two [noise] three , four"), "A", "targets with too few words"),
        (Turn(0.1, 5.1, "B", "今 天 <sil> 开 个 会"), "AB", None),
    ],
)
def test_thresholds_are_inclusive(bob, targets, removal):
    mixtures, _, counts = plan([Turn(0.1, 25.1, "A", FIVE), bob])
    assert "".join(name for mixture in mixtures for name in mixture.targets) == targets
    assert not removal or counts[f"{removal}, removed"] == 1


def test_a_quiet_speaker_is_no_target():
    (mixture,), _, counts = plan([Turn(0, 26, "A", FIVE), Turn(0, 5, "B", FIVE)])
    assert list(mixture.targets) == ["A"] and counts["targets who talk too little, removed"] == 1


def test_long_runs_are_split_between_words_or_utterances():
    def timed(speaker, start, end):
        words = tuple(Turn(time, time + 1, speaker, f"w{time}") for time in range(start, end))
        return Turn(start, end, speaker, " ".join(word.text for word in words), words=words)

    mixtures, _, counts = plan([timed("A", 0, 60), timed("B", 0, 60)])
    assert [(m.start, m.end, list(m.targets)) for m in mixtures] == [(0, 30, ["A", "B"]), (30, 60, ["A", "B"])]
    assert mixtures[1].targets["B"].split() == [f"w{time}" for time in range(30, 60)]
    assert counts["stretches too long, split"] == 1
    # A's 50 s can't be divided, so only B is a target, wherever B's utterances are whole.
    mixtures, _, _ = plan([Turn(0, 50, "A", FIVE), Turn(2, 12, "B", FIVE), Turn(35, 45, "B", FIVE)])
    assert [(list(m.targets), m.activity["B"]) for m in mixtures] == [(["B"], [(2, 12)]), (["B"], [(35, 45)])]
    assert plan([Turn(0, 50, "A", FIVE), Turn(1, 49, "B", FIVE)])[2]["stretches too long with no usable part, removed"]
    assert plan([timed("A", 0, 60), timed("B", 0, 60)], max_run=50)[2]["stretches too long, removed"] == 1


def test_enrollments_are_spread_and_undisturbed():
    turns = [Turn(10 * index, 10 * index + 6, "A", FIVE) for index in range(20)]
    assert [clip.start for clip in plan(turns)[1]["A"][:5]] == [20, 60, 100, 140, 180]
    noises = [Turn(1, 2, "", "who"), Turn(11, 12, "B", "[laughs]"), Turn(21, 22, "A", "[cough]")]
    assert [clip.span for clip in plan(turns[:3] + noises)[1]["A"]] == [(20, 26)]
    assert [clip.span for clip in plan([Turn(0, 50, "A"), Turn(0, 8, "B")])[1]["A"]] == [(8, 38)]


@pytest.mark.parametrize(
    ("extra", "repair"),
    [
        (Turn(44, 45, "Ann", "late"), "turns after the end of the audio, dropped"),
        (Turn(25, 25, "Ann", "instant"), "turns of no length, dropped"),
        (TURNS[3], "repeated turns, dropped"),
        (Turn(25, 27, "", "[redacted]"), "entries without a speaker, set aside"),
        (Turn(19, 36, "Eve", "[noise] <sil>"), "entries without speech, set aside"),
        (Turn(42.5, 44, "Ann", "bye for now"), "turns that outlast the audio, clipped"),
        (Turn(42, 43, "ann", "bye"), "names in another letter case, unified"),
        (Turn(42, 43, "Ann", ""), "turns with empty text, taken to have no words"),
    ],
)
def test_repairs_change_nothing_else(extra, repair):
    mixtures, _, counts = plan([*TURNS, extra], 43)
    assert mixtures == plan(TURNS)[0] and counts[repair] == 1


def test_a_speaker_overlapping_themselves_is_no_overlap():
    (mixture,), _, counts = plan([*TURNS, Turn(20.5, 31, "Ann", "by far")])
    assert mixture.overlap == 9 and mixture.targets["Ann"] == "we spent more than we planned by far"
    assert mixture.activity["Ann"] == [(20, 31)] and counts["turns that overlap their speaker's last, joined"] == 1
    assert not plan([Turn(0, 10, "A", FIVE), Turn(1, 11, "A", FIVE)])[0]


def test_words_past_the_end_of_the_audio_leave_the_label():
    assert plan(TURNS[:5], 32)[0][0].targets == {"Ann": TURNS[3].text, "Bob": ""}
    assert plan(TURNS[:5], 33.95)[0][0].targets["Bob"] == TURNS[4].text
    words = tuple(Turn(22 + 2 * i, 24 + 2 * i, "Bob", word) for i, word in enumerate(TURNS[4].text.split()))
    assert plan([*TURNS[:4], replace(TURNS[4], words=words)], 33)[0][0].targets["Bob"] == "that is not what I"
    with pytest.raises(ValueError, match="with times in seconds"):
        plan([replace(turn, start=1000 * turn.start, end=1000 * turn.end) for turn in TURNS], 600)


def test_join_gap_makes_turns_of_words():
    words = [word for turn in conversation(300, seed=1) for word in turn.words]
    assert plan(words, join_gap=0.05)[0] == plan(conversation(300, seed=1))[0] != []


@pytest.mark.parametrize(
    "said", ["5 < 7 and 9 > 8", "5<7 and 9>8", "if x<y and y>z", "a <b> or </b>", "to <ann@example.org>", "in [0, 1]"]
)
def test_what_is_no_tag_stays(said):
    assert text.clean(f"<SPOKEN_NOISE> {said} <door slams> <$> <笑> [*]") == said


def test_text():
    assert text.clean("[laughs] So <unk> R&D {breath} it is.") == "So R&D it is."
    assert (
        text.clean("&好 的&，<sil>开 个 APP 会") == "好的，开个 APP 会" and text.count_words("好的，开个 APP 会") == 6
    )
    assert text.is_speech("[inaudible 0:01:02.03]") and not text.is_speech("<%> ，")
    assert [text.guess_language([words]) for words in ("", "a café", "开个 APP 会")] == ["en", "en", "zh"]
    for words in ("Привет всем", "会議を始めます", "Schöne Grüße für später"):
        with pytest.raises(ValueError, match="--language"):
            text.guess_language([words])
    assert text.is_speech("<unk>") and not text.is_speech("[clunk]")


@pytest.mark.parametrize(
    "wrong",
    [{"rule": "x"}, {"min_overlap": -1}, {"min_words": float("nan")}, {"min_speaker_ratio": 20}, {"max_duration": 4}],
)
def test_rules_are_checked(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Rules(**wrong)
