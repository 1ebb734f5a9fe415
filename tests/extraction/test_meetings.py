"""Everyone in a conversation, people by name, and muting. The network here mostly returns whoever talks."""

import numpy as np
import pytest
from support.models import RATE, agreement, constant_mask_model, level_db, voice

from ps4_hf import Options, audio, diarize, extract_tracks, pipeline
from ps4_hf.annotations import timeline
from ps4_hf.extraction import people
from ps4_hf.extraction.inference import Inference
from ps4_hf.extraction.targets import Request
from ps4_hf.extraction.tracks import extract_many
from ps4_hf.io.tables import read_table
from ps4_hf.teachers.speaker import SpeakerEncoder

NAMES = ("john", "ljspeech")


@pytest.fixture(scope="module")
def campplus(campplus_file):
    return SpeakerEncoder.from_pretrained(campplus_file)


@pytest.fixture(scope="module")
def conversation():
    """Four turns, john's first, and each person's parts of it."""
    pause, parts, own = np.zeros(RATE, np.float32), [], {name: [] for name in NAMES}
    for kind in ("speech", "enrollment"):
        for name in NAMES:
            start = sum(map(len, parts))
            parts += [voice(name, kind) / 2, pause]
            own[name].append(slice(start, start + len(parts[-2])))
    return np.concatenate(parts), own


def assert_only_theirs(track, conversation, name):
    recording, own = conversation
    for speaker, parts in own.items():
        for part in parts:
            if speaker == name:
                assert agreement(track.audio[part], recording[part]) > 25
            else:
                assert level_db(track.audio[part], recording[part]) < -6


def test_everyone_gets_a_track_with_nothing_given(conversation, campplus):
    model = constant_mask_model(1)
    tracks = extract_tracks(model, conversation[0], verifier=campplus)
    assert list(tracks) == ["speaker_1", "speaker_2"]
    for track, name in zip(tracks.values(), NAMES, strict=True):
        assert_only_theirs(track, conversation, name)
    found = timeline.activity(diarize(model, conversation[0], verifier=campplus))
    assert found == {name: track.speech for name, track in tracks.items()}
    second = model.extract(conversation[0], speaker="Speaker 2", verifier=campplus)
    assert agreement(second, tracks["speaker_2"].audio) > 40


def test_the_models_own_encoder_serves_by_default(mini, conversation):
    tracks = pipeline(model=mini)(conversation[0], num_speakers=2)
    assert list(tracks) == ["speaker_1", "speaker_2"]
    for track, name in zip(tracks.values(), NAMES, strict=True):
        first_turn = conversation[1][name][0]
        assert agreement(track["audio"][first_turn], conversation[0][first_turn]) > 15


def test_named_people_get_their_tracks_and_others_are_muted(conversation, campplus):
    enrollments = {"ann": "0:07-0:11", "bob": voice("john", "enrollment")}
    tracks = extract_tracks(constant_mask_model(1), conversation[0], enrollments, verifier=campplus)
    assert list(tracks) == ["ann", "bob"]
    for track, name in zip(tracks.values(), reversed(NAMES), strict=True):
        assert_only_theirs(track, conversation, name)
        assert timeline.length(track.muted) > 8 and not timeline.intersect(track.muted, track.speech)
    kept = constant_mask_model(1).extract(conversation[0], "0:07-0:11", verifier=campplus, mute=False)
    assert agreement(kept, conversation[0]) > 30


def test_a_count_brings_the_others_beside_the_named(conversation, campplus):
    tracks = extract_tracks(constant_mask_model(1), conversation[0], {"ann": "7-11"}, num_speakers=2, verifier=campplus)
    assert list(tracks) == ["ann", "speaker_1"]
    assert_only_theirs(tracks["ann"], conversation, "ljspeech")


def test_two_people_are_not_one_enrollment(conversation, campplus):
    model = constant_mask_model(1)
    with pytest.raises(ValueError, match=r"different people.*ann=ann\.wav"):
        model.extract(conversation[0], [voice(name) for name in NAMES], verifier=campplus)
    assert model.extract(conversation[0], [voice("john"), voice("john", "enrollment")], verifier=campplus).any()
    assert model.extract(conversation[0], [voice(name) for name in NAMES], speaker="duet", verifier=campplus).any()


def test_a_weak_encoder_at_least_warns_of_two_people(mini, pair, caplog):
    mini.extract(sum(pair[0]), [voice(name) for name in NAMES])
    assert "may be different people" in caplog.text


def test_someone_who_never_talks_alone_keeps_their_turns_as_recorded(mini, pair, caplog):
    mixture = sum(pair[0])
    guest = extract_tracks(mini, mixture, diarization=[(0, 5.5, "host"), (2, 3, "guest")])["guest"]
    assert agreement(guest.audio[2 * RATE : 3 * RATE], mixture[2 * RATE : 3 * RATE]) > 40
    assert not guest.audio[:RATE].any() and guest.speech == [(2, 3)]
    assert "kept as recorded" in guest.notes[0] and guest.notes[0] in caplog.text


def test_a_person_who_talks_alone_is_put_back_where_the_model_removed_them(conversation, campplus, monkeypatch):
    monkeypatch.setattr(Inference, "usual_gain", 1.0)  # so that its output counts as residue
    deaf = constant_mask_model(0.01)
    for whom in ({"enrollment": voice("john")}, {"speaker": "speaker_1"}):
        (track,) = extract_tracks(deaf, conversation[0], **whom, verifier=campplus).values()
        for part in conversation[1]["john"]:
            assert abs(level_db(track.audio[part], conversation[0][part])) < 1
        assert level_db(track.audio[conversation[1]["ljspeech"][0]], conversation[0]) < -30
        assert "the recording is used there" in track.notes[0] and timeline.length(track.speech) > 9
    (track,) = extract_tracks(deaf, conversation[0], voice("john"), mute=False).values()
    assert "nearly silent" in track.notes[0]


def test_an_output_that_is_nearly_the_input_is_called_a_failure(mini, pair):
    whom = {"diarization": [(0, 5.5, "her"), (0, 5.5, "him")], "speaker": "her"}
    failed, worked = (
        extract_tracks(m, sum(pair[0]), pair[1][0], **whom)["her"] for m in (constant_mask_model(3), mini)
    )
    assert "didn't work" in failed.notes[0] and not worked.notes


@pytest.mark.parametrize("who", [0, 1])
def test_a_target_under_a_louder_voice_is_not_muted(mini, pair, who):
    mixture = pair[0][who] / 10**0.5 + pair[0][1 - who]
    assert not extract_tracks(mini, mixture, pair[1][who])["target"].muted


def test_offline_one_line_says_that_everything_is_kept(conversation, hub, caplog):
    people._say_once.cache_clear()
    model = constant_mask_model(1)
    for _ in range(2):
        (track,) = extract_tracks(model, conversation[0], "0:07-0:11").values()
    assert agreement(track.audio, conversation[0]) > 30 and timeline.length(track.speech) > 20
    assert caplog.text.count("other people's turns are kept") == 1
    with pytest.raises(OSError, match=r"segmentation model.*--enroll or --rttm"):
        extract_tracks(model, conversation[0])


def test_silence_has_no_speakers(mini):
    assert diarize(mini, np.zeros(3 * RATE)) == []
    with pytest.raises(ValueError, match="no speech was found"):
        extract_tracks(mini, np.zeros(3 * RATE))


def test_real_meetings_words_are_audible_on_some_track(shared, mini, campplus):
    audible, paths = [], audio.find(shared / "data/meetings/ami")
    results = extract_many(mini, map(Request, paths), Options(verifier=campplus))
    for path, result in zip(paths, results, strict=True):
        recording, tracks = audio.read(path), [] if result.plan.error else result.tracks().values()
        for _, word in read_table(path.with_suffix(".words.tsv"), ["start", "end"]):
            part = slice(round(float(word["start"]) * RATE), round(float(word["end"]) * RATE))
            if recording[part].any():
                audible.append(any(level_db(track.audio[part], recording[part]) > -20 for track in tracks))
    assert np.mean(audible) >= 0.97
