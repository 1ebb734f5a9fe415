import numpy as np
import pytest
from support.conversations import conversation, covered, elsewhere
from support.models import voice

from ps4_hf.annotations import timeline
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.speakers import find_muting, find_speakers, find_speech, identify, speakers_in, voiceprint
from ps4_hf.speakers.matching import CLEARLY, difference

NAMES = "john", "ljspeech"


@pytest.fixture(scope="module")
def voiceprints(embed):
    clips = {name: elsewhere(voice(name, "enrollment")) for name in NAMES}
    return {name: voiceprint(embed([clip])[0], len(clip) / SAMPLE_RATE) for name, clip in clips.items()}


@pytest.fixture(scope="module")
def meeting(segmentation, embed):
    recording, turns = conversation(("john", 0.5), ("ljspeech", 7), ("john", 11), ("ljspeech", 18))
    return find_speakers([recording], segmentation, embed), turns


@pytest.mark.parametrize(("target", "other"), [NAMES, NAMES[::-1]])
def test_only_the_other_persons_solo_turns_are_muted(meeting, voiceprints, target, other):
    speakers, turns = meeting
    muting, own = find_muting(speakers, voiceprints[target]), timeline.activity(turns)[target]
    assert covered(own, muting.muted) < 0.01
    assert covered(timeline.solo(turns)[other], muting.muted) > 0.6
    assert covered(own, muting.target) > 0.85
    assert covered(muting.others, timeline.activity(turns)[other]) > 0.9


def test_a_stranger_is_muted_when_the_target_is_absent(segmentation, embed, voiceprints):
    recording, turns = conversation(("john", 0.5), ("john", 6.5), ("john", 12.5))
    speech = find_speech([recording], segmentation, embed, solo_only=True)
    assert covered([turn.span for turn in turns], find_muting(speakers_in(speech), voiceprints["ljspeech"]).muted) > 0.7
    assert find_muting(speakers_in(speech), voiceprints["john"]).muted == []


@pytest.mark.parametrize("seconds", [3, 5])
@pytest.mark.parametrize(("target", "other"), [NAMES, NAMES[::-1]])
def test_a_quiet_target_under_another_voice_is_kept(segmentation, embed, voiceprints, target, other, seconds):
    recording, _ = conversation((target, 0, -10), (other, 0))
    speech = find_speech([recording[: seconds * SAMPLE_RATE]], segmentation, embed, solo_only=True)
    assert find_muting(speakers_in(speech), voiceprints[target]).muted == []


def test_an_encoder_that_tells_nobody_apart_mutes_nothing(segmentation):
    def deaf(clips):
        return np.ones((len(clips), 192))

    recording, _ = conversation(("john", 0.5), ("ljspeech", 7))
    speech = find_speech([recording], segmentation, deaf)
    assert speech.spans
    assert find_muting(speakers_in(speech), voiceprint(np.ones(192), 5.0)).muted == []


def test_enrollments_are_matched_to_speakers(meeting, segmentation, embed, voiceprints):
    assert identify(meeting[0], voiceprints) == {"john": "speaker_1", "ljspeech": "speaker_2"}
    alone = find_speakers([voice("ljspeech")], segmentation, embed)
    assert identify(alone, {"john": voiceprints["john"]}) == {"john": None}
    assert identify(find_speakers([], segmentation, embed), voiceprints) == dict.fromkeys(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_one_person_on_several_microphones_is_not_different(segmentation, embed, name):
    clips = [voice(name, "enrollment"), elsewhere(voice(name), 1), elsewhere(voice(name), 2), np.zeros(9, np.float32)]
    assert difference(clips, segmentation, embed) < CLEARLY


def test_two_people_are_clearly_different(segmentation, embed):
    assert difference([voice(name, "enrollment") for name in NAMES], segmentation, embed) > CLEARLY
