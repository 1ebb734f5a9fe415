"""Muting strangers. The network here returns whoever talks, as one that never saw an absent target may."""

import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve
from support.models import RATE, agreement, constant_mask_model, level_db, tiny_model, voice

from ps4_hf import audio, extract_tracks
from ps4_hf.annotations import timeline
from ps4_hf.extraction import verification
from ps4_hf.extraction.verification import Verifier
from ps4_hf.teachers.speaker import SpeakerEncoder


@pytest.fixture(scope="module")
def campplus(campplus_file):
    return SpeakerEncoder.from_pretrained(campplus_file)


@pytest.fixture(scope="module")
def readers(shared):
    """Two utterances of each of six real speakers."""
    folders = sorted((shared / "data" / "lossless").glob("*/"))
    return [[audio.read(path, end=6) for path in audio.find(folder)] for folder in folders]


def test_strangers_are_muted_and_the_target_is_kept(campplus, readers):
    model, down = constant_mask_model(1), []
    for (enrollment, target), (stranger, _) in zip(readers, readers[1:] + readers[:1], strict=True):
        assert abs(level_db(model.extract(target, enrollment, verifier=campplus), target)) < 3
        down.append(level_db(model.extract(stranger, enrollment, verifier=campplus), stranger) < -20)
    assert np.mean(down) >= 0.8


def test_only_the_strangers_turn_is_muted_and_it_is_reported(campplus, caplog):
    target, stranger = voice("john"), np.concatenate([voice("ljspeech"), voice("ljspeech", "enrollment")])
    recording, enrollment = np.concatenate([target, stranger, target]), voice("john", "enrollment")
    (track,) = extract_tracks(constant_mask_model(1), recording, enrollment, verifier=campplus).values()
    assert agreement(track.audio[: len(target)], target) > 30
    assert agreement(track.audio[-len(target) :], target) > 30
    assert timeline.length(track.muted) > 0.5 * len(stranger) / RATE
    assert f"muted {timeline.length(track.muted):.1f} s" in caplog.text
    unmuted = constant_mask_model(1).extract(recording, enrollment, verifier=campplus, mute=False)
    assert agreement(unmuted, recording) > 30


def test_an_encoder_that_cannot_tell_mutes_nothing():
    generator = torch.Generator().manual_seed(0)
    for embed in (
        lambda clips: 1 + 0.1 * torch.randn(len(clips), 64, generator=generator),  # everyone alike
        lambda clips: torch.randn(len(clips), 64, generator=generator),  # nobody alike, not even to themselves
    ):
        stranger = voice("ljspeech")
        kept, muted = Verifier(embed, voice("john")).mute_strangers(stranger, stranger)
        assert not muted and np.array_equal(kept, stranger)


def test_the_other_voices_are_embedded_once_for_each_state_of_an_encoder():
    model, cohort, batches = tiny_model(), verification._other_voices(), []

    def embed(clips):
        batches.append(len(clips))
        return model.embed(clips, "float32")

    verification._kept_for.cache_clear()
    for seed in (1, 2):
        model.load_state_dict(tiny_model(seed).state_dict())
        for name in ("john", "ljspeech"):
            enrollment = voice(name)[:RATE]
            scores = torch.cosine_similarity(model.embed(cohort, "float32"), model.embed(enrollment, "float32"))
            assert Verifier(embed, enrollment)._others == pytest.approx(float(scores.mean()), abs=1e-6)
    assert batches.count(len(cohort)) == 2


def test_the_target_is_kept_in_rooms_that_minis_encoder_never_heard(shared, mini, readers):
    noise = audio.read(shared / "data" / "noise" / "rain_1-17367-A.flac")
    for (enrollment, target), room in zip(readers, audio.find(shared / "data" / "rooms")[::8], strict=True):
        far = fftconvolve(target, audio.read(room))[: len(target)]
        far = (far / far.std() + 0.2 * np.resize(noise, len(far)) / noise.std()) / 20
        assert not Verifier(mini.embed, enrollment).mute_strangers(far, far)[1]
