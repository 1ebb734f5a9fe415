"""The supervised task: its losses, its optimizer, and runs with it."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from support.corpora import hum, write_wav
from support.training_runs import (
    SMALL,
    arguments,  # noqa: F401
    assert_same,
    inputs,  # noqa: F401
    no_plot,  # noqa: F401
    on_cpu,
    spoiling,
    weights,
)

from ps4_hf import PS4Config, PS4Extractor
from ps4_hf.cli import app
from ps4_hf.model.measures import si_sdr
from ps4_hf.training import loop
from ps4_hf.training.loop import train
from ps4_hf.training.muon import Muon
from ps4_hf.training.objective import Objective
from ps4_hf.training.parsing import parse_arguments
from ps4_hf.training.rows import read_rows, solo_clips
from ps4_hf.training.supervised.losses import WAVEFORM_LOSSES, VoiceClassifier, level_loss, snr_loss
from ps4_hf.training.supervised.task import SupervisedTask
from ps4_hf.training.task import Share

# ruff: noqa: F811

CPU = torch.device("cpu")
SHORT = {"mixture_seconds": 0.3, "enrollment_seconds": 0.3}


@pytest.fixture
def speech(tmp_path):
    for speaker in range(3):
        for clip in range(2):
            write_wav(tmp_path / f"speech/{speaker}/{clip}.wav", hum(speaker, 16000, clip))
    return tmp_path / "speech"


@pytest.fixture
def small_flags(speech, tmp_path):
    """The shipped recipe, shrunk."""

    def flags(output="small", **changes):
        network = json.dumps(SMALL | {"freeze_speaker_encoder": False, "normalize_embedding": True})
        settings = SHORT | {"config": "small", "speech_folder": speech, "model_config": network, "batch_size": 2}
        settings |= {"speaker_pretraining_steps": 1, "warmup_steps": 0, "logging_steps": 1, "precision": "float32"}
        return [f"--{key}={value}" for key, value in (settings | {"output_dir": tmp_path / output} | changes).items()]

    return flags


def test_one_command_trains_the_encoder_and_then_the_whole_network(small_flags, speech, tmp_path, no_plot):
    more = shutil.copytree(speech, tmp_path / "more")
    flags = small_flags(max_steps=2, save_steps=1, speech_folder=f"{speech},{more}")
    assert not app(["train", *flags], prog_name="ps4", standalone_mode=False)
    first, second = json.loads((tmp_path / "small/checkpoint-2/progress.json").read_text())["training"]
    assert second.keys() - first.keys() == {"snr", "spectrum", "gain_db"} and "speaker_id" in first
    before, after = (
        weights(tmp_path / "small/checkpoint-1"),
        PS4Extractor.from_pretrained(tmp_path / "small").state_dict(),
    )
    changed = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert changed == {"separator", "speaker_encoder"}
    assert "6 speakers in `speech` and `more`" in (tmp_path / "small/README.md").read_text()


def test_the_shipped_recipes_model_fits_12_mb_in_float16():
    with torch.device("meta"):
        model = PS4Extractor(PS4Config(**parse_arguments(["--config", "small", "--speech_folder", "x"]).model_config))
    assert 2 * sum(weight.numel() for weight in model.state_dict().values()) < 12e6


@on_cpu
def test_a_supervised_run_resumes_to_the_same_bits(small_flags, tmp_path, no_plot):
    settings = {"max_steps": 4, "save_steps": 2, "decay_share": 0}
    train(parse_arguments(small_flags("whole", **settings)))
    shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "resumed/checkpoint-2")
    train(parse_arguments(small_flags("resumed", **settings)))
    assert_same(tmp_path / "whole", tmp_path / "resumed")


def test_a_timed_run_lowers_its_rate_to_the_end_and_counts_the_time_before_a_resume(small_flags, monkeypatch, no_plot):
    clock = iter(range(0, 10_000, 10))  # a step takes ten seconds
    monkeypatch.setattr(loop, "monotonic", lambda: next(clock))
    progress = train(parse_arguments(small_flags(max_minutes=1, decay_share=0.5, learning_rate=0.004)))
    assert [1000 * entry["learning_rate"] for entry in progress.training] == pytest.approx([4, 4, 4, 3, 2, 1])
    assert train(parse_arguments(small_flags(max_minutes=1, decay_share=0.5, learning_rate=0.004))).step == 6
    assert train(parse_arguments(small_flags(max_minutes=1.5, decay_share=0.5, learning_rate=0.004))).step == 9


def test_processes_and_passes_divide_the_same_scenes(small_flags):
    def rows(batch_size, processes, passes):
        flags = small_flags(batch_size=batch_size, vary_lengths=False, solo_every=2)
        args, found = parse_arguments(flags), []
        for process in range(processes):
            task = SupervisedTask(args, Share(CPU, process, processes, passes), PS4Config(**args.model_config))
            found += task.batches(5)
        return {name: torch.cat([getattr(batch, name) for batch in found]) for name in vars(found[0])}

    whole = rows(4, 1, 1)
    torch.testing.assert_close(rows(1, 2, 2), whole, atol=1e-4, rtol=0)
    assert whole["target"].any(1).tolist() == [True, True, True, False] * 2


def test_longer_mixtures_come_in_smaller_batches_and_further_enrollments_are_not_mixed(small_flags):
    args = parse_arguments(small_flags(batch_size=4, speaker_id_batch_size=5))
    task = SupervisedTask(args, Share(CPU), PS4Config(**args.model_config))
    batches = [task.batches(step)[0] for step in range(1, 21)]
    assert {batch.mixture.shape for batch in batches} == {(8, 4800), (4, 9600), (2, 19200)}
    assert {len(batch.enrollment) for batch in batches} == {10}


def test_real_rows_and_simulated_pairs_train_together(arguments, inputs, speech, no_plot, monkeypatch):
    """The skipped second step must leave no trace, not even in the speaker encoder's statistics."""
    both = SHORT | {"speech_folder": speech, "si_sdr_weight": 1, "level_weight": 1, "solo_every": 2}
    monkeypatch.setattr(Objective, "__call__", spoiling({2}))
    args = arguments(**both, model_config={"freeze_speaker_encoder": False}, save_steps=1, validation_fraction=0)
    assert {"si_sdr", "level", "vad"} < train(args).training[0].keys()
    key = "speaker_encoder.stem.norm.running_mean"
    assert not torch.equal(weights(inputs / "base")[key], weights(args.output_dir)[key])
    assert_same(*(Path(args.output_dir, f"checkpoint-{step}") for step in (1, 2)))


def test_a_corpus_is_remixed_from_its_own_enrollments(arguments, no_plot):
    args = arguments(**SHORT, si_sdr_weight=0.5, batch_size=1)
    (entry,) = train(args).training
    assert entry["loss"] == pytest.approx(0.5 * entry["vad"] + 0.5 * entry["si_sdr"])
    # Of the six recordings with two speakers each, two are held out.
    assert "simulated from 8 speakers" in Path(args.output_dir, "README.md").read_text()
    rows = read_rows(args.dataset_name, [], "train")
    owners = {Path(row.enrollment.path): (row.recording, row.speaker) for row in rows}
    assert all(len({owners[path] for path in clips}) == 1 for people in solo_clips(rows) for clips in people)
    with pytest.raises(ValueError, match="two enrollments each"):
        solo_clips(rows[:1])


@pytest.fixture
def voice_then_stranger():
    """Two rows of one mixture. The second's target is absent."""
    voice = torch.randn(2000, generator=torch.Generator().manual_seed(0))
    return torch.stack([voice, voice]), torch.stack([voice, 0 * voice])


@pytest.mark.parametrize("name", WAVEFORM_LOSSES)
def test_a_loss_prefers_the_target_and_has_a_gradient_at_silence(name, voice_then_stranger):
    loss, (mixture, target) = WAVEFORM_LOSSES[name], voice_then_stranger
    assert loss(target, mixture, target) < loss(mixture + mixture.flip(1), mixture, target)
    silent = torch.zeros_like(mixture, requires_grad=True)
    loss(silent, mixture, target).backward()
    assert silent.grad.isfinite().all()


@pytest.mark.parametrize("gain", [0.1, 5])
def test_the_level_loss_wants_silence_for_an_absent_target_at_any_gain(gain, voice_then_stranger):
    mixture, target = voice_then_stranger
    assert float(level_loss(gain * target, mixture, target)) == pytest.approx(0, abs=1e-4)
    assert float(level_loss(gain * mixture, mixture, target)) == pytest.approx((30 - 1.5) / 2, abs=0.01)


def test_the_snr_loss_counts_a_wrong_gain_and_stops_at_its_limits(voice_then_stranger):
    mixture, target = voice_then_stranger
    assert float(snr_loss(target, mixture, target)) == pytest.approx((-25 - 30 / 3) / 2, abs=0.01)
    assert float(snr_loss(0.5 * mixture, mixture, target)) == pytest.approx((-6.02 - 6.02 / 3) / 2, abs=0.05)


def test_the_margin_raises_the_loss_and_a_speakers_next_speed_is_no_wrong_answer():
    classifier, voice = VoiceClassifier(10, 10, margin=0.5), torch.tensor([4])
    torch.nn.init.eye_(classifier.weight)
    own, next_speed, next_speaker = torch.eye(10)[[4, 3, 5], None]
    assert classifier.loss(own + next_speed, voice) < 0.1
    assert classifier.loss(own + next_speaker, voice).item() == pytest.approx(24 * 0.5, abs=0.01)


def test_si_sdr_of_an_orthogonal_error():
    time = torch.arange(1600) * 2 * torch.pi / 160
    assert float(si_sdr(-3 * (time.sin() + 0.1 * time.cos()) + 1, time.sin())) == pytest.approx(20, abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_agrees_with_pytorchs(shape, dtype):
    torch.manual_seed(0)
    ours, theirs = ([torch.full(shape, 0.01, requires_grad=True) for _ in range(2)] for _ in range(2))
    optimizers = [Muon(ours, 0.01, 0.1, dtype), torch.optim.Muon(theirs, 0.01, 0.1, adjust_lr_fn="match_rms_adamw")]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn(shape)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (torch.stack(ours) - torch.stack(theirs)).norm() < 0.05 * (torch.stack(theirs) - 0.01).norm()
