import numpy as np
import pytest
from support.conversations import conversation, covered
from support.models import voice

from ps4_hf.annotations import timeline
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.data.acoustics import Room, narrowed, reverberated
from ps4_hf.speakers import Voiceprint, clearly_different, find_muting, find_speakers, find_speech, identify

NAMES = "john", "ljspeech"


def elsewhere(clip, seed=0):
    rng = np.random.default_rng(seed)
    room = Room(0.4, 2.0, 20.0, np.zeros(8))
    clip = reverberated(clip, room.response(rng))
    return narrowed(clip + room.noise(clip, rng), rng)


@pytest.fixture(scope="module")
def voiceprints(embed):
    return {name: Voiceprint(elsewhere(voice(name, "enrollment")), embed) for name in NAMES}


@pytest.fixture(scope="module")
def meeting(segmentation, embed):
    recording, turns = conversation(("john", 0.5), ("ljspeech", 7), ("john", 11), ("ljspeech", 18))
    return find_speakers([recording], segmentation, embed), turns


@pytest.mark.parametrize(("target", "other"), [NAMES, NAMES[::-1]])
def test_only_the_other_persons_solo_turns_are_muted(meeting, voiceprints, target, other):
    speakers, turns = meeting
    muting, own = find_muting(speakers.speech, voiceprints[target]), timeline.activity(turns)[target]
    assert covered(own, muting.muted) < 0.01
    assert covered(timeline.solo(turns)[other], muting.muted) > 0.6
    assert covered(own, muting.target) > 0.85
    assert covered(muting.others, timeline.activity(turns)[other]) > 0.9


def test_a_stranger_is_muted_when_the_target_is_absent(segmentation, embed, voiceprints):
    recording, turns = conversation(("john", 0.5), ("john", 6.5), ("john", 12.5))
    speech = find_speech([recording], segmentation, embed, solo_only=True)
    assert covered([turn.span for turn in turns], find_muting(speech, voiceprints["ljspeech"]).muted) > 0.7
    assert find_muting(speech, voiceprints["john"]).muted == []


@pytest.mark.parametrize("seconds", [3, 5])
@pytest.mark.parametrize(("target", "other"), [NAMES, NAMES[::-1]])
def test_a_quiet_target_under_another_voice_is_kept(segmentation, embed, voiceprints, target, other, seconds):
    recording, _ = conversation((target, 0, -10), (other, 0))
    speech = find_speech([recording[: seconds * SAMPLE_RATE]], segmentation, embed, solo_only=True)
    assert find_muting(speech, voiceprints[target]).muted == []


def test_an_encoder_that_tells_nobody_apart_mutes_nothing(segmentation):
    def deaf(clips):
        return np.ones((len(clips), 192))

    recording, _ = conversation(("john", 0.5), ("ljspeech", 7))
    speech = find_speech([recording], segmentation, deaf)
    assert speech.spans
    assert find_muting(speech, Voiceprint(voice("john"), deaf)).muted == []


def test_an_enrollment_is_embedded_once_and_only_if_needed(meeting, segmentation, embed):
    calls = []
    voiceprint = Voiceprint(voice("john"), lambda clips: calls.append(clips) or embed(clips))
    find_muting(find_speech([np.zeros(SAMPLE_RATE, np.float32)], segmentation, embed), voiceprint)
    assert not calls
    for _ in range(2):
        find_muting(meeting[0].speech, voiceprint)
    assert len(calls) == 1


def test_enrollments_are_matched_to_speakers(meeting, segmentation, embed, voiceprints):
    assert identify(meeting[0], voiceprints) == {"john": "speaker_1", "ljspeech": "speaker_2"}
    alone = find_speakers([voice("ljspeech")], segmentation, embed)
    assert identify(alone, {"john": voiceprints["john"]}) == {"john": None}
    assert identify(find_speakers([], segmentation, embed), voiceprints) == dict.fromkeys(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_one_person_on_several_microphones_is_not_different(segmentation, embed, name):
    clips = [voice(name, "enrollment"), elsewhere(voice(name), 1), elsewhere(voice(name), 2), np.zeros(9, np.float32)]
    assert not clearly_different(clips, segmentation, embed)


def test_two_people_are_clearly_different(segmentation, embed):
    assert clearly_different([voice(name, "enrollment") for name in NAMES], segmentation, embed)
