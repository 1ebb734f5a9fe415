"""Speech folders, and the mixtures simulated from them."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ps4_hf.data.acoustics import Room, narrowed
from ps4_hf.data.simulation import SPEEDS, Simulator
from ps4_hf.data.speech import find_speech
from ps4_hf.model.measures import si_sdr
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.muon import Muon
from ps4_hf.training.supervised import level_loss, separation_loss

VOICES = list(find_speech(VOICES_FOLDER).values())


def test_subfolders_and_an_index_give_the_same_speakers(tmp_path):
    folder = shutil.copytree(VOICES_FOLDER, tmp_path / "voices")
    indexed = find_speech(folder)
    (folder / "index.tsv").unlink()
    assert find_speech(folder) == indexed and list(indexed) == ["john", "ljspeech"]
    shutil.rmtree(folder / "john")
    with pytest.raises(ValueError, match="two speakers"):
        find_speech(folder)


def test_training_never_sees_the_test_speakers(shared):
    train, test = (find_speech(shared / "data" / "speech", split) for split in ("train", "test"))
    assert len(test) == 20 and len(train) > 400 and not train.keys() & test.keys()


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.sampled_from([0.5, 2, 9]))
def test_a_pair_is_the_sum_of_two_voices_and_follows_from_its_seed(seed, seconds):
    simulator = Simulator([VOICES], seconds, 1.0)
    pair = simulator.pair([seed])
    assert pair.targets.shape == (2, seconds * 16000) and pair.enrollments.shape == (2, 16000)
    assert np.allclose(pair.mixture, pair.targets.sum(0), atol=1e-6) and np.abs(pair.mixture).max() == pytest.approx(
        1, abs=1e-5
    )
    assert sorted(voice // len(SPEEDS) for voice in pair.voices) == [0, 1]
    assert np.array_equal(simulator.pair([seed]).mixture, pair.mixture)
    assert not np.array_equal(simulator.pair([seed + 1]).mixture, pair.mixture)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("solo", [False, True])
def test_a_scene_is_its_targets_plus_fainter_noise(seed, solo):
    pair = Simulator([VOICES], 1.0, 1.5).scene([seed], solo)
    speech = pair.targets.sum(0)
    assert 4.9 < 20 * np.log10(speech.std() / (pair.mixture - speech).std()) < 35.1
    assert pair.targets.any(1).tolist() == [True, not solo]
    assert pair.mixture.dtype == pair.enrollments.dtype == np.float32 and pair.enrollments.shape == (2, 24000)
    assert np.abs(pair.enrollments).max(1) == pytest.approx(1, abs=1e-5)


def test_voices_are_paired_within_their_group():
    simulator = Simulator([VOICES] * 3, 0.25, 0.25)
    groups = {tuple(voice // len(SPEEDS) // 2 for voice in simulator.pair([seed]).voices) for seed in range(30)}
    assert groups == {(0, 0), (1, 1), (2, 2)}


def test_a_narrow_microphone_loses_the_lowest_frequencies():
    noise = np.random.default_rng(0).standard_normal(16000, np.float32)
    gains = np.abs(np.fft.rfft(narrowed(noise, np.random.default_rng(0))) / np.fft.rfft(noise))
    assert np.median(gains[20:60]) < 0.2 * np.median(gains[800:2000])


@pytest.mark.parametrize("rt60", [0.3, 0.7])
def test_a_rooms_echoes_fade_in_its_reverberation_time(rt60):
    """Schroeder's backward integral, from -5 to -25 dB."""
    tail = Room(rt60, 0, 20, np.zeros(8)).response(np.random.default_rng(0))[400:]
    curve = 10 * np.log10(np.cumsum(tail[::-1] ** 2)[::-1] / np.sum(tail**2))
    assert 3 * np.sum((curve < -5) & (curve > -25)) / 16000 == pytest.approx(rt60, rel=0.25)


@pytest.mark.parametrize("gain", [0.1, 5])
def test_the_level_loss_wants_silence_for_an_absent_target_at_any_gain(gain):
    voice = torch.randn(800, generator=torch.Generator().manual_seed(0))
    mixture, target = torch.stack([voice, voice]), torch.stack([voice, 0 * voice])
    assert float(level_loss(gain * target, mixture, target)) == pytest.approx(0, abs=1e-4)
    assert float(level_loss(gain * mixture, mixture, target)) == pytest.approx((30 - 1.5) / 2, abs=0.01)
    silent = torch.zeros_like(mixture, requires_grad=True)
    (level_loss(silent, mixture, target) + separation_loss(silent, mixture, target)).backward()
    assert silent.grad.isfinite().all()


def test_si_sdr_of_an_orthogonal_error():
    time = torch.arange(1600) * 2 * torch.pi / 160
    assert float(si_sdr(-3 * (time.sin() + 0.1 * time.cos()) + 1, time.sin())) == pytest.approx(20, abs=1e-3)


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_agrees_with_pytorchs(shape):
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimizers = [Muon([ours], 0.01, 0.1), torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw")]
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()  # theirs iterates in bfloat16
