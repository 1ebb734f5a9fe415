"""Span arithmetic against the same operations on sets of whole seconds."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ps4_hf.annotations import timeline
from ps4_hf.annotations.timeline import Turn, parse_time

span = st.tuples(st.integers(0, 30), st.integers(0, 8)).map(lambda pair: (pair[0], sum(pair)))
spans = st.lists(span, max_size=8)


def covered(listed):
    return {second for start, end in listed for second in range(int(start), int(end))}


def tidy(listed):
    edges = [time for pair in listed for time in pair]
    assert edges == sorted(set(edges))
    return covered(listed)


@given(spans, spans, span)
def test_set_operations(first, second, window):
    assert tidy(timeline.merge(first)) == covered(first) and timeline.length(first) == len(covered(first))
    assert tidy(timeline.subtract(first, second)) == covered(first) - covered(second)
    inside = covered(first) & covered([window])
    assert tidy(timeline.clip(first, *window)) == inside
    assert tidy(timeline.clip(first, *window, relative=True)) == {second - window[0] for second in inside}


@given(st.lists(st.tuples(span, st.sampled_from("abc")), max_size=10))
def test_overlap_and_solo(listed):
    turns = [Turn(*pair, speaker) for pair, speaker in listed]
    own = {turn.speaker: covered(other.span for other in turns if other.speaker == turn.speaker) for turn in turns}
    shared = {second for second, count in Counter(s for seconds in own.values() for s in seconds).items() if count > 1}
    assert tidy(timeline.overlap(turns)) == shared
    assert {name: tidy(alone) for name, alone in timeline.solo(turns).items()} == {
        n: s - shared for n, s in own.items()
    }


def test_gaps_and_frames():
    assert timeline.merge([(0, 1), (1.4, 2), (2.5, 3)], gap=0.5) == [(0, 2), (2.5, 3)]
    assert timeline.to_frames([(-1, 0.025), (0.041, 9)], 6).tolist() == [True, True, False, False, True, True]


@pytest.mark.parametrize(
    "text",
    ["83.5", " 83,5 ", "83.5s", "83.5 sec", "1:23.5", "01:23,5", "0:01:23,500", "1m23.5s", "1 min 23.5 s", "8.35e1"],
)
def test_time_spellings(text):
    assert parse_time(text) == 83.5


def test_long_times():
    assert {
        parse_time(text) for text in ["1:01:40", "61:40", "1h1m40s", "3,700.0", "3\xa0700", "３７００．０", "3.700,0"]
    } == {3700}


@pytest.mark.parametrize("text", ["", "s", "-1", "nan", "inf", "1e999", "1:75", "1:61:00", "1:2:3:4", "1,500", "1 2"])
def test_not_times(text):
    with pytest.raises(ValueError, match=r"not a time|ambiguous"):
        parse_time(text)
