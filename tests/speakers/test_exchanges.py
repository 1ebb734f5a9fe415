import numpy as np
import pytest
from support.conversations import solo_segment

from ps4_hf.speakers.exchanges import rejoined
from ps4_hf.speakers.similarity import Scale

VOICES = {"h": [1, 0, 0], "a": [0, 1, 0], "b": [0, 0.5, 0.866], "c": [0, 0, 1]}  # a and b are alike


@pytest.mark.parametrize(
    ("turns", "count"),
    [
        ("hahb" * 20, 2),  # one person at two seats
        ("hahbab" * 20, 3),  # two alike people who talk to each other
        ("ha" * 30 + "h" + "bh" * 30, 3),  # two alike guests, one after the other
        ("hahc" * 20, 3),  # two unlike people who talk only to the host
        ("hahb", 3),  # too few turns to tell
    ],
)
def test_only_alike_voices_that_never_take_turns_are_one_person(turns, count):
    groups = {}
    for number, name in enumerate(turns):
        span = 3.0 * number, 3.0 * number + 2.5
        segment = solo_segment(span, number % 2, np.array(VOICES[name], np.float32))
        groups.setdefault(name, []).append(segment)
    assert len(rejoined(list(groups.values()), Scale(noise=0.0, others=0.1))) == count
