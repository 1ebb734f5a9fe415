"""Simulated mixtures. Speakers who are pure tones show whose sound ends up where."""

import numpy as np
import pytest
import soundfile
import torch
from scipy import signal

from ps4_hf.data.speech import speaker_clips
from ps4_hf.io.tables import read_table
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.arguments import SupervisedArguments
from ps4_hf.training.supervised import acoustics, voices
from ps4_hf.training.supervised.acoustics import RESPONSE_SAMPLES, Rooms
from ps4_hf.training.supervised.draws import Draws
from ps4_hf.training.supervised.scenes import Simulator
from ps4_hf.training.supervised.voices import Voices, median_pitch

RATE, CPU = 16000, torch.device("cpu")
BUNDLED = list(speaker_clips(VOICES_FOLDER).values())
TONES = [(100, 2000), (110, 2500), (220, 3000), (240, 3500)]  # hertz, of each speaker's two clips


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for hertz in np.ravel(TONES):
        soundfile.write(folder / f"{hertz}.wav", 0.5 * np.sin(2 * np.pi * hertz * np.arange(2 * RATE) / RATE), RATE)
    return [[folder / f"{hertz}.wav" for hertz in own] for own in TONES]


def simulate(speakers, count=16, seconds=1.0, solo=False, seed=0, own=None, **settings):
    own = own or range(count)
    simulator = Simulator(Voices([speakers]), SupervisedArguments(**settings))
    return simulator(Draws((seed, 1), count, own, CPU), round(seconds * RATE), RATE, [solo] * len(own))


def decibels(waveform, reference):
    return 20 * (waveform.norm(dim=-1) / reference.norm(dim=-1)).log10()


@pytest.mark.parametrize("seconds", [0.25, 1.3, 9])
def test_a_plain_pair_is_the_sum_of_two_voices_of_about_one_level(seconds):
    scenes = simulate(BUNDLED, 4, seconds)
    assert scenes.targets.shape == (4, 2, round(seconds * RATE)) and scenes.enrollments.shape == (4, 2, RATE)
    torch.testing.assert_close(scenes.mixture, scenes.targets.sum(1))
    assert decibels(*scenes.targets.unbind(1)).abs().max() <= 4
    assert (scenes.mixture.abs().amax(-1) == 1).all() and (scenes.enrollments.abs().amax(-1) == 1).all()


@pytest.mark.parametrize("scene_share", [0, 1])
def test_an_enrollment_is_another_clip_of_the_labelled_speaker_at_the_labelled_speed(tones, scene_share):
    scenes = simulate(tones, scene_share=scene_share)
    speakers, speeds = np.divmod(scenes.voices.numpy(), 5)
    clips = torch.stack([scenes.targets, scenes.enrollments], dim=-2)
    heard = torch.fft.rfft(clips).abs()[..., 60:].argmax(-1).sort().values + 60
    np.testing.assert_allclose(heard, np.array(TONES)[speakers] * (14 + speeds[..., None]) / 16, atol=2)
    assert (speakers[:, 0] != speakers[:, 1]).all() and len(np.unique(speeds)) == 5


@pytest.mark.parametrize("solo", [False, True])
def test_a_scene_is_its_targets_plus_fainter_noise(solo):
    scenes = simulate(BUNDLED, 32, scene_share=1, solo=solo)
    speech = scenes.targets.sum(1)
    snr = decibels(speech, scenes.mixture - speech)
    assert 4.9 < snr.min() < 12 and 28 < snr.max() < 35.1
    assert scenes.targets.any(-1).tolist() == [[True, not solo]] * 32
    assert decibels(scenes.targets[:, 0], scenes.mixture).min() > -18  # turns never all but remove a voice


def test_some_scenes_have_turns_or_a_bystander(tones):
    scenes = simulate(tones, 48, seconds=2, scene_share=1)
    levels = scenes.targets.unflatten(-1, (-1, 1600)).norm(dim=-1)
    assert 0.15 < (levels.amin(-1) < 0.1 * levels.amax(-1)).float().mean() < 0.6
    rest = torch.fft.rfft(scenes.mixture - scenes.targets.sum(1)).abs().square()
    has_a_tone = rest.topk(8).values.sum(-1) > 0.3 * rest.sum(-1)
    assert 0.04 < has_a_tone.float().mean() < 0.3


def test_scenes_follow_from_the_seed_however_a_step_is_divided(monkeypatch):
    settings = {"scene_share": 0.7, "narrowband_share": 0.5, "similar_share": 0.5}
    whole, other = (simulate(BUNDLED, 6, seed=seed, **settings) for seed in (0, 1))
    monkeypatch.setattr(voices, "CACHE_BYTES", 0)
    part = simulate(BUNDLED, 6, own=range(4, 6), **settings)
    for name, tensor in vars(part).items():
        torch.testing.assert_close(tensor, getattr(whole, name)[4:], atol=1e-4, rtol=0)
    assert not torch.allclose(whole.mixture, other.mixture, atol=0.1)


def test_voices_are_paired_within_their_group():
    pool = Voices([BUNDLED] * 3)
    drawn = np.array([pool.draw(np.random.default_rng(seed), similar=False) for seed in range(30)]) // 5
    assert {tuple(groups) for groups in drawn[:, :2] // 2} == {(0, 0), (1, 1), (2, 2)}
    assert all(len(set(speakers)) == 3 for speakers in drawn)


def test_a_similar_voice_is_the_other_speaker_of_nearly_that_pitch(tones):
    speakers = simulate(tones, similar_share=1).voices // 5
    assert {tuple(pair) for pair in speakers.tolist()} == {(0, 1), (1, 0), (2, 3), (3, 2)}


def test_pitch_tells_real_men_from_women(shared):
    folder = shared / "data" / "speech"
    genders = {row["speaker"]: row["gender"] for _, row in read_table(folder / "index.tsv", ["gender"])}
    speech = speaker_clips(folder, "test")
    pool = Voices([list(speech.values())])
    pool.measure_pitches()
    is_high = pool.log_pitches[2::5] > np.log(160)
    assert np.mean(is_high == [genders[speaker] == "F" for speaker in speech]) >= 0.9


@pytest.mark.parametrize("hertz", [75, 130, 310])
def test_the_pitch_of_a_sawtooth(hertz):
    assert median_pitch(signal.sawtooth(2 * np.pi * hertz * np.arange(RATE) / RATE)) == pytest.approx(hertz, rel=0.02)


def test_narrowband_enrollments_lose_both_ends_of_the_spectrum():
    wide, narrow = (simulate(BUNDLED, narrowband_share=share).enrollments for share in (0, 1))
    wide, narrow = (torch.fft.rfft(clips * torch.hann_window(RATE)).abs() for clips in (wide, narrow))
    gains = (narrow / wide).flatten(0, 1)
    low, middle, high = (gains[:, band].median() for band in (slice(40, 80), slice(800, 2000), slice(6700, 6900)))
    assert low < 0.2 * middle and high < 0.5 * middle


@pytest.mark.parametrize("rt60", [0.3, 0.7])
def test_a_rooms_echoes_fade_in_its_reverberation_time(rt60):
    """Schroeder's backward integral, from -5 to -25 dB."""
    one = torch.ones(1, 1, 1)
    tail = Rooms(rt60 * one, one, one, one).responses(Draws((0,), 1, range(1), CPU), 1)[0, 0, 400:].numpy()
    curve = 10 * np.log10(np.cumsum(tail[::-1] ** 2)[::-1] / np.sum(tail**2))
    assert 3 * np.sum((curve < -5) & (curve > -25)) / RATE == pytest.approx(rt60, rel=0.2)


def test_reverberation_is_scipys_convolution():
    generator = torch.Generator().manual_seed(0)
    waveform, response = (torch.randn(size, generator=generator) for size in (12000, RESPONSE_SAMPLES))
    expected = signal.fftconvolve(waveform, response)[RESPONSE_SAMPLES:12000]
    np.testing.assert_allclose(acoustics.reverberated(waveform, response), expected, atol=1e-2)
