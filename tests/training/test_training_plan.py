"""What is decided before any audio is read: arguments, the held-out rows, crops, batches and rates."""

from collections import Counter

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support.corpora import write_real_ps4
from support.training_runs import (
    EXAMPLES,
    arguments,  # noqa: F401
    inputs,  # noqa: F401
)

from ps4_hf.training.arguments import TrainingArguments
from ps4_hf.training.batches import Schedule
from ps4_hf.training.optimization import learning_rate
from ps4_hf.training.parsing import parse_arguments
from ps4_hf.training.rows import Clip, Row, given_validation_rows, read_rows, split

# ruff: noqa: F811


def row(samples=16000, subset="A", recording="r", segments=None, name="x"):
    return Row(subset, recording, Clip(name, samples), Clip("e", 16000), "en", "words", segments)


def test_the_defaults_are_the_authors_objective():
    args = parse_arguments([])
    assert args.weights() == {"ce": 1.0, "sim": 0.5, "vad": 0.5, "dnsmos": 0.3}
    assert (args.model_name_or_path, args.dataset_name) == ("TaurenMountain/PS4", "TaurenMountain/REAL-PS4")
    assert (args.whisper_model, args.whisper_trim, args.sim_margin) == ("openai/whisper-large-v3", False, 0.2)
    assert parse_arguments(["--config", str(EXAMPLES / "configs/paper.yaml")]).weights() == args.weights()


@pytest.mark.parametrize("config", sorted((EXAMPLES / "configs").iterdir()), ids=lambda path: path.name)
def test_every_config_parses_and_has_a_folder_of_its_own(config):
    speech = ["--speech_folder", "speech"] if config.stem == "small" else []
    by_path, by_name = (parse_arguments(["--config", name, *speech]) for name in (str(config), config.stem))
    assert by_path == by_name and by_name.output_dir == f"runs/{config.stem}"


def test_an_unknown_config_lists_the_shipped_ones():
    with pytest.raises(ValueError, match=r"smal: there is no such file, and the shipped configs are .*small"):
        parse_arguments(["--config", "smal"])


def test_flags_override_the_file_and_both_are_typed(tmp_path):
    path = tmp_path / "run.yaml"
    lines = ["learning_rate: 3e-4", "max_steps: 1e3", "seed: 1", "precision: Float32", "hub_private: 'no'"]
    path.write_text(
        "\r\n".join([*lines, "dataset_config_name: AMI", "speaker_model: {zh: a}"]), "utf-8-sig", newline=""
    )
    flags = "--seed=2 --push_to_hub --batch-size 8 --model_name_or_path null --report_to a,b --whisper_trim True"
    assert parse_arguments(["--config", str(path), *flags.split()]) == TrainingArguments(
        **{"learning_rate": 3e-4, "max_steps": 1000, "precision": "float32", "hub_private": False},
        **{"dataset_config_name": ["AMI"], "speaker_model": {"zh": "a"}, "seed": 2, "push_to_hub": True},
        **{"batch_size": 8, "model_name_or_path": None, "report_to": ["a", "b"], "whisper_trim": True},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rte: 1", r"run\.yaml: unknown key learning_rte; did you mean learning_rate"),
        ("seed: 1\nseed: 2", "seed is set twice"),
        ("batch_size: 1.5", "must be a whole number"),
        ("batch_size: true", "must be a whole number"),
        ("batch_size: 0", "1 or more"),
        ("learning_rate: 0,001", "must be a number"),
        ("learning_rate: .nan", "learning_rate is nan"),
        ("ce_weight: -1", "0 or more"),
        ("output_dir:", "must be text"),
        ("optimizer: sgd", "one of adamw, muon"),
        ("- seed", "key: value"),
        ("seed: [", r"run\.yaml"),
        ("{si_sdr_weight: 1, speaker_id_weight: 1}", "needs --speech_folder"),
        ("{ce_weight: 0, sim_weight: 0, vad_weight: 0, dnsmos_weight: 0}", "every loss"),
        ("{task: supervised, snr_weight: 1, speech_folder: [a, b]}", "give max_steps or max_minutes"),
        ("{task: supervised, snr_weight: 1, vad_weight: 2}", "no effect: vad_weight"),
        ("decay_share: 65", "1 at most"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        parse_arguments(["--config", str(tmp_path / "run.yaml")])


def test_a_misspelt_flag_is_an_error():
    with pytest.raises(ValueError, match="did you mean --max_steps"):
        parse_arguments(["--max_step", "3"])


@pytest.mark.parametrize(
    ("changes", "fraction"),
    [
        ({}, 0),
        ({"model_name_or_path": "saved/checkpoint_epoch037.pt", "dataset_name": "data/REAL-PS4/"}, 0),
        ({"dataset_name": "my-corpus"}, 0.02),
        ({"model_name_or_path": "mini"}, 0.02),
        ({"validation_fraction": 0.1}, 0.1),
    ],
)
def test_no_checkpoint_is_picked_on_recordings_that_the_start_has_heard(changes, fraction):
    assert TrainingArguments(**changes).validation_fraction == fraction


def test_the_rate_holds_for_an_epoch_and_then_falls_exponentially():
    rates = [learning_rate(TrainingArguments(), step, 30, 10) for step in (0, 9, 19, 29)]
    assert rates == pytest.approx([1e-5, 1e-5, 10**-5.5, 1e-6])
    linear = TrainingArguments(learning_rate=1, final_lr_ratio=1, warmup_steps=1, decay_steps=3)
    assert [learning_rate(linear, step, 6, 0) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=60), st.integers(1, 9), st.integers(0, 3))
def test_an_epoch_has_every_row_in_full_steps_whenever_it_is_asked_for(lengths, size, epoch):
    rows = [row(8000 * length, name=str(index)) for index, length in enumerate(lengths)]
    schedule = Schedule(rows, size, 0)
    steps = range(epoch * schedule.steps_per_epoch, (epoch + 1) * schedule.steps_per_epoch)
    batches = [schedule[step] for step in range(steps.stop)][steps.start :]
    assert {len(batch) for batch in batches} == {size}
    assert len(Counter(one for batch in batches for one in batch)) == len(rows) > len(batches) * size - size
    assert Schedule(rows, size, 0)[steps[-1]] == batches[-1]


def test_batches_hold_rows_of_similar_length_in_a_new_order_each_epoch():
    lengths = 160 * np.random.default_rng(0).integers(500, 3000, 700)  # as in REAL-PS4, ten rows share a mixture
    rows = [row(int(length), name=f"{index}-{copy}") for index, length in enumerate(lengths) for copy in range(10)]
    schedule = Schedule(rows, 4, 0)
    epochs = [[schedule[epoch * 1750 + step] for step in range(1750)] for epoch in range(2)]
    samples = np.array([[one.mixture.samples for one in batch] for batch in epochs[0]])
    assert (np.ptp(samples, axis=1) == 0).mean() < 0.05  # not one mixture's rows alone
    assert (samples.max(1) / samples.min(1)).max() < 1.11
    assert abs(np.corrcoef(samples[:, 0], np.arange(1750))[0, 1]) < 0.1
    assert epochs[0] != epochs[1]


def test_a_long_row_is_cropped_to_where_its_target_talks(tmp_path):
    soundfile.write(tmp_path / "ramp.wav", np.linspace(0, 0.5, 100 * 16000), 16000, "FLOAT")
    long = row(100 * 16000, segments=[[1, 3], [60, 80], [85, 95]], name=str(tmp_path / "ramp.wav")).within(30, 0.5)
    assert long.cropped and long.segments == [(0, 20), (25, 30)] and long.enrollment.samples == 8000
    np.testing.assert_allclose(long.mixture.read(), np.linspace(60 / 90, 1, 30 * 16000), atol=1e-5)
    assert row(30 * 16000).within(30, 10) == row(30 * 16000)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.floats(0.001, 0.99))
def test_whole_recordings_are_held_out_of_each_subset(counts, fraction):
    rows = [row(subset=str(subset), recording=str(n)) for subset, count in enumerate(counts) for n in range(count)] * 2
    training, validation = split(rows, None, TrainingArguments(validation_fraction=fraction))
    assert not set(training) & set(validation) and len(training + validation) == len(rows)
    assert {one.subset for one in training} == {one.subset for one in rows}
    assert {one.subset for one in validation} == {str(subset) for subset, count in enumerate(counts) if count > 1}


def test_a_datasets_own_validation_split_is_used(arguments, tmp_path):
    written = write_real_ps4(tmp_path / "own", ["AMI"], {"TRAIN": 2, "VALIDATION": 1}, seconds=0.3, enrollments=1)
    args = arguments(dataset_name=tmp_path / "own")
    rows = read_rows(args.dataset_name, [], "train")
    training, validation = split(rows, given_validation_rows(args), args)
    assert training == rows
    assert {one.mixture.path for one in validation} == {str(written[-1]["mixture"])}
    with pytest.raises(ValueError, match="every training row"):
        split(rows, rows, args)
