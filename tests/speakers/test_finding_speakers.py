import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.conversations import conversation, covered, solo_segment

from ps4_hf import audio
from ps4_hf.annotations import timeline
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.speakers import Speech, find_speakers, find_speech, find_speech_in_clips, speakers_in
from ps4_hf.speakers.activity import FRAME_SECONDS, ORDERS
from ps4_hf.speakers.speech import unit
from ps4_hf.teachers.segmentation import CLASSES, HOP

SCRIPT = ("john", 0.5), ("ljspeech", 7), ("john", 11), ("ljspeech", 18)


class Oracle:
    """A faultless segmentation of samples that hold their own class. It orders each window's speakers at random."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def probabilities(self, windows):
        classes = np.eye(len(CLASSES), dtype=np.float32)[windows[:, ::HOP].astype(int)]
        return np.stack([window[:, self.rng.choice(ORDERS)] for window in classes])


def made_up(people, size=64, shared=0.0):
    """Three-second segments of these people in turn. `shared` is a part that all embeddings have in common."""
    rng = np.random.default_rng(0)
    voices = unit(rng.standard_normal((max(people) + 2, size)))
    embeddings = unit(voices[people] + shared * voices[-1] + 0.7 * unit(rng.standard_normal((len(people), size))))
    local = np.cumsum(np.diff(people, prepend=people[0]) != 0) % 3
    spans = [(3.0 * index, 3.0 * index + 3) for index in range(len(people))]
    rows = zip(spans, local, embeddings.astype(np.float32), strict=True)
    return Speech(spans[-1][1], [solo_segment(*row) for row in rows])


@pytest.mark.parametrize("gain", [1, 1e-4])
def test_two_voices_are_found_with_their_overlap_and_enrollments(segmentation, embed, gain):
    recording, turns = conversation(*SCRIPT)
    speakers = find_speakers([recording * np.float32(gain)], segmentation, embed)
    found, truth, solo = timeline.activity(speakers.turns), timeline.activity(turns), timeline.solo(turns)
    assert list(found) == ["speaker_1", "speaker_2"]
    for name, person in zip(found, truth, strict=True):
        assert covered(truth[person], found[name]) > 0.85
        assert covered(found[name], truth[person]) > 0.95
        assert covered(speakers.enrollments[name], solo[person]) > 0.95
        assert 4 < timeline.length(speakers.enrollments[name]) <= 15
    assert covered(timeline.overlap(turns), timeline.overlap(speakers.turns)) > 0.5


def test_one_voice_is_one_speaker(segmentation, embed):
    recording, _ = conversation(("john", 0.5), ("john", 7))
    assert list(find_speakers([recording], segmentation, embed).enrollments) == ["speaker_1"]


@pytest.mark.parametrize("samples", [0, 1, 269, 4000, 11 * SAMPLE_RATE])
def test_no_speech_gives_no_turns(segmentation, embed, samples):
    noise = np.random.default_rng(0).standard_normal(samples, np.float32)
    hum = np.sin(2 * np.pi * 50 / SAMPLE_RATE * np.arange(samples, dtype=np.float32))
    for recording in (0 * noise, noise, hum + 0.01 * noise):
        assert find_speakers([recording], segmentation, embed).turns == []


@pytest.mark.parametrize("name", ["hum", "hum_beep"])
def test_speech_under_a_hum_is_found(shared, segmentation, name):
    speech = find_speech(audio.stream(shared / f"cases/{name}.flac"), segmentation)
    assert covered([(1, 35)], speech.spans) > 0.85


def test_a_real_meeting_agrees_with_its_annotation(shared, segmentation, embed):
    from ps4_hf.annotations import read_annotation

    path = shared / "data/meetings/ami/EN2001e.flac"
    found = timeline.activity(find_speakers(audio.stream(path), segmentation, embed).turns)
    truth = timeline.activity(read_annotation(path.with_suffix(".rttm")))
    assert len(found) == len(truth)
    assert all(max(covered(own, spans) for spans in found.values()) > 0.8 for own in truth.values())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(30, 2500)), min_size=1, max_size=8), st.integers(5000, 10**6))
def test_windows_join_to_the_truth_however_the_blocks_fall(runs, block):
    frames = np.repeat(*zip(*runs, strict=True))
    recording = frames.repeat(HOP).astype(np.float32)
    done = []
    speech = find_speech(np.split(recording, range(block, len(recording), block)), Oracle(), progress=done.append)
    middles = (np.arange(len(frames)) + 0.5) * FRAME_SECONDS
    talking = np.zeros(len(frames), int)
    for segment in speech.segments:
        inside = (segment.start < middles) & (middles < segment.end)
        talking += inside
        assert len(set(frames[inside])) == 1
    assert (talking != (frames > 0)).sum() <= 6 * (len(done) - 1)  # a sliver where a section ends is a flicker
    assert done == sorted(done)
    assert done[-1] == speech.seconds == len(recording) / SAMPLE_RATE


def test_clips_in_one_batch_get_what_they_get_alone(segmentation):
    recording, _ = conversation(*SCRIPT)
    clips = [recording[: 3 * SAMPLE_RATE], recording[:0], recording[5 * SAMPLE_RATE :], recording[:1]]
    for clip, together in zip(clips, find_speech_in_clips(clips, segmentation), strict=True):
        np.testing.assert_allclose(together.spans, find_speech([clip], segmentation).spans, atol=0.1)


def test_the_audio_is_not_kept():
    def peak(minutes):
        tracemalloc.start()
        find_speech((np.ones(60 * SAMPLE_RATE, np.float32) for _ in range(minutes)), Oracle())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(40) < 1.2 * peak(6)


def test_someone_who_never_talks_alone_is_found_without_an_enrollment():
    classes = np.repeat([CLASSES.index(talking) for talking in [(0,), (0, 1), (0,)]], [400, 150, 400])
    speakers = find_speakers([classes.repeat(HOP).astype(np.float32)], Oracle(), lambda clips: np.ones((len(clips), 8)))
    np.testing.assert_allclose(
        timeline.activity(speakers.turns)["speaker_2"], [(400 * FRAME_SECONDS, 550 * FRAME_SECONDS)]
    )
    assert speakers.enrollments["speaker_2"] == []


@pytest.mark.parametrize(("size", "shared"), [(64, 0.0), (256, 0.0), (256, 2.0)])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_count_is_found_whatever_an_encoders_cosines_mean(size, shared, count):
    people = np.tile(np.arange(count).repeat(4), 10)
    assert len(speakers_in(made_up(people, size, shared)).enrollments) == count


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_given_count_is_obeyed(count):
    assert len(speakers_in(made_up(np.tile(np.arange(3).repeat(4), 10)), count).enrollments) == count


@pytest.mark.parametrize("hours", [1, 4])
def test_a_persons_odd_segments_do_not_add_up_to_a_speaker(hours):
    """In every twelfth turn of the first person, one segment sounds like a third person."""
    people = np.tile(np.repeat([0, 1], 5), 120 * hours)
    speech = made_up(people)
    odd = made_up(np.full(len(people), 3)).segments
    for index in range(2, len(people), 120):
        speech.segments[index] = replace(speech.segments[index], embedding=odd[index].embedding)
    assert len(speakers_in(speech).enrollments) == 2


def test_people_keep_their_names_for_hours():
    """Five hours. The first person leaves for all of the middle, and the last comes for the final minute."""
    people = np.concatenate([[0] * 20, np.tile(np.repeat([1, 2], 5), 600), [0] * 20, [3] * 20])
    turns = speakers_in(made_up(people)).turns
    assert [turn.speaker for turn in turns for _ in range(round(turn.duration / 3))] == [
        f"speaker_{n + 1}" for n in people
    ]
