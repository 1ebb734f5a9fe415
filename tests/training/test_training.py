import csv
import json
import os
import shutil
import signal
import socket
import subprocess
from functools import partial
from pathlib import Path

import pytest
import soundfile
import torch
from huggingface_hub import ModelCard
from support.corpora import write_real_ps4
from support.teacher_files import (
    campplus_file,  # noqa: F401
    random_whisper_folder,  # noqa: F401
)
from support.training_runs import (
    EXAMPLES,
    SMALL,
    arguments,  # noqa: F401
    assert_same,
    command,
    inputs,  # noqa: F401
    no_plot,  # noqa: F401
    on_cpu,
    spoiling,
    weights,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ps4_hf import PS4Extractor
from ps4_hf.backends.precision import has_fast_bfloat16
from ps4_hf.teachers.speaker import SpeakerEncoder
from ps4_hf.teachers.whisper import Whisper
from ps4_hf.training.batches import Batch
from ps4_hf.training.checkpoints import Progress, RunFolder, settings
from ps4_hf.training.learner import Learner, load_model
from ps4_hf.training.loop import make_accelerator, train
from ps4_hf.training.objective import Objective
from ps4_hf.training.optimization import Stepper
from ps4_hf.training.parsing import parse_arguments
from ps4_hf.training.rows import read_rows
from ps4_hf.training.tally import Tally
from ps4_hf.training.validation import Validator

# ruff: noqa: F811

CPU = torch.device("cpu")


def test_a_run_with_all_four_losses(arguments, inputs, random_whisper_folder, campplus_file, capsys):
    teachers = {"whisper_model": random_whisper_folder, "speaker_model": campplus_file}
    teachers |= {"ce_weight": 1, "sim_weight": 0.5, "dnsmos_weight": 0.3}
    validation = {"max_validation_rows": 1, "validation_metrics": ["sim"], "best_metric": "sim"}
    args = arguments(**teachers, **validation, batch_size=1, max_steps=1, report_to=["tensorboard"])
    progress, output = train(args), Path(args.output_dir)

    before, after = weights(inputs / "base"), PS4Extractor.from_pretrained(output).state_dict()
    for key, tensor in before.items():
        assert torch.equal(tensor, after[key]) == key.startswith("speaker_encoder"), key
    (entry,) = progress.training
    assert entry["loss"] == pytest.approx(entry["ce"] + 0.5 * entry["sim"] + 0.5 * entry["vad"] + 0.3 * entry["dnsmos"])
    assert f"gain_db {entry['gain_db']:.4g}" in capsys.readouterr().out
    with (output / "history.csv").open() as file:
        logged = [(row["step"], row["kind"], bool(row["metric/sim"])) for row in csv.DictReader(file)]
    assert logged == [("0", "validation", True), ("1", "training", False), ("1", "validation", True)]
    assert (output / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert soundfile.read(output / "samples/1-latest.wav")[0].any()
    events = EventAccumulator(str(output / "logs/run")).Reload()
    assert events.Scalars("training/ce")[0].value == pytest.approx(entry["ce"])
    assert "samples/1-latest" in events.Tags()["audio"]
    card = ModelCard.load(output / "README.md")
    assert card.data.language == ["en", "zh"] and card.data.base_model is None
    assert campplus_file.name in card.text and f"{progress.validation[1]['ce']:.4f}" in card.text
    for shared in (card.content, (output / "checkpoint-1/progress.json").read_text()):
        assert str(inputs.parent) not in shared and str(campplus_file.parent) not in shared


def test_a_batchs_gradient_is_the_mean_of_its_rows_plain_gradients(arguments, random_whisper_folder, campplus_file):
    """Padding, recomputation, kept embeddings and one teacher at a time, against none of them."""
    teachers = {"whisper_model": random_whisper_folder, "speaker_model": campplus_file}
    args = arguments(**teachers, ce_weight=1, sim_weight=2, sim_margin=1)
    every = read_rows(args.dataset_name, [], "train")
    rows = [every[0], every[1].within(30, 0.4), every[-1]]
    objective, model = Objective.load(args, ["en", "zh"], CPU, torch.float32), load_model(args)
    objective.rows_at_once = 2
    # In float32, rounding alone switches some of the encoder's ReLUs, and the gradient jumps with them.
    model.double()
    objective.losses["ce"].double()
    for encoder in objective.losses["sim"].double().encoders[:1]:
        encoder.register_forward_pre_hook(lambda _, inputs: (inputs[0].double(), *inputs[1:]))
    trained = list(model.separator.parameters())
    ce, sim, vad = (objective.losses[name] for name in ("ce", "sim", "vad"))
    total = 0
    for row in rows:
        mixture, enrollment = (torch.from_numpy(clip.read())[None] for clip in (row.mixture, row.enrollment))
        output, language = model(mixture, enrollment).waveform, [row.language]
        total += ce(output, [row.transcript], language) + 0.5 * vad(output, [row.segments])
        total += 2 * sim(output, sim.anchors(mixture, enrollment, language), language)
    expected = torch.cat([slope.flatten() for slope in torch.autograd.grad(total / 3, trained)])

    learner, embedded = Learner(model, args, torch.float32).train(), []
    for encoder in (model.speaker_encoder, sim.encoders[0]):
        encoder.register_forward_hook(lambda _, __, output: embedded.append(output[0].requires_grad))
    for _ in range(2):
        tally = Tally()
        slopes = torch.autograd.grad(objective.loss(Batch.read(rows, CPU), learner, tally), trained)
        assert (torch.cat([slope.flatten() for slope in slopes]) - expected).norm() < 1e-5 * expected.norm()
        assert tally.means(args.weights())["loss"] == pytest.approx(total.item() / 3, rel=1e-4)
    assert embedded.count(False) == 3 + 3 + 2  # each enrollment by both encoders, and each mixture


@pytest.mark.parametrize("cue", [{}, {"speaker_cue": "context", "input_channels": ["real", "imag", "tf_map"]}])
def test_bfloat16_and_padding_leave_the_gradient_pointing_the_same_way(arguments, cue, monkeypatch):
    """Without the hardware, PyTorch's own kernels emulate the format."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", has_fast_bfloat16(CPU))
    args = arguments(model_name_or_path=None, model_config=SMALL | cue)
    every = read_rows(args.dataset_name, [], "train")
    rows = [every[0], every[2].within(30, 0.4), every[-1]]
    torch.manual_seed(0)
    objective, model, slopes = Objective.load(args, [], CPU, torch.float32), load_model(args), []
    for dtype, groups in ((torch.float32, [[row] for row in rows]), (torch.bfloat16, [rows])):
        learner = Learner(model, args, dtype).train()
        loss = sum(objective.loss(Batch.read(group, CPU), learner, Tally()) for group in groups)
        slopes.append(torch.cat([x.flatten() for x in torch.autograd.grad(loss, list(model.separator.parameters()))]))
    assert 0.99 < torch.cosine_similarity(*(slope.double() for slope in slopes), dim=0) < 1 - 1e-8


def test_long_and_unlabelled_rows_skip_a_loss_and_are_counted(arguments, random_whisper_folder, tmp_path, no_plot):
    corpus = tmp_path / "corpus"
    write_real_ps4(corpus, ["AMI"], {"TRAIN": 1}, seconds=100, enrollments=1)
    write_real_ps4(corpus, ["CHiME6"], {"TRAIN": 1}, seconds=0.5, enrollments=1)
    labels = corpus / "CHiME6/TRAIN/target_activity_segments.jsonl"
    labels.write_text(labels.read_text().splitlines()[0])
    args = arguments(dataset_name=corpus, ce_weight=1, whisper_model=random_whisper_folder, max_steps=1)
    progress = train(args)
    assert progress.skipped == {"ce/long_audio": 2, "vad/no_segments": 1}
    assert "too long for the CE loss: 2" in Path(args.output_dir, "README.md").read_text()
    assert progress.validation == []


@on_cpu
def test_two_processes_equal_one_with_the_doubled_batch(arguments, monkeypatch, no_plot):
    """The second step's gradient is NaN on the second process alone."""
    two = arguments("two", batch_size=3, max_steps=4)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": "2"}
    environments = [
        group | {"RANK": rank, "LOCAL_RANK": rank, "FAULT": fault} for rank, fault in (("0", ""), ("1", "nan"))
    ]
    launch = command(two)
    processes = [subprocess.Popen(launch, env=os.environ | one) for one in environments]
    try:
        with monkeypatch.context() as patch:
            patch.setattr(Objective, "__call__", spoiling({2}))
            progress = train(one := arguments("one", batch_size=6, max_steps=4))
        with monkeypatch.context() as patch:
            patch.setattr(Objective, "__call__", spoiling({5}))
            train(passes := arguments("passes", batch_size=2, gradient_accumulation_steps=3, max_steps=4))
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert_same(one.output_dir, two.output_dir, atol=2e-5)  # each of the three updates is about 1e-3
    assert_same(one.output_dir, passes.output_dir, atol=2e-5)
    theirs = json.loads(Path(two.output_dir, "checkpoint-4/progress.json").read_text())
    assert theirs["skipped"] == progress.skipped == {"nonfinite_steps": 1}
    assert theirs["training"][0] == pytest.approx(progress.training[0], rel=1e-4)
    assert theirs["validation"][1] == pytest.approx(progress.validation[1], rel=1e-4)


@on_cpu
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_run_killed_while_saving_resumes_to_the_same_bits(arguments, no_plot, capsys):
    schedule = {"max_steps": 7, "save_steps": 3, "eval_steps": 6, "logging_steps": 2}  # an epoch has four steps
    killed, whole = arguments("killed", **schedule), arguments("whole", **schedule)
    environment = os.environ | {"FAULT": "kill", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    assert subprocess.run(command(killed), env=environment, check=False).returncode == -signal.SIGKILL
    output = Path(killed.output_dir)
    assert list(output.glob(".*.partial"))
    assert_same(output, output / "checkpoint-3")

    assert train(killed) == train(whole)
    assert "Resuming after step 3" in capsys.readouterr().out
    assert_same(output / "checkpoint-7", Path(whole.output_dir, "checkpoint-7"))
    assert sorted(path.name for path in output.glob("*") if path.is_dir()) == [
        "checkpoint-6",
        "checkpoint-7",
        "samples",
    ]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_reported_and_spares_the_last_checkpoint(arguments, monkeypatch, no_plot, tmp_path):
    train(arguments(max_steps=1, validation_fraction=0))
    save = torch.save
    monkeypatch.setattr(torch, "save", lambda state, _: save(state, "/dev/full"))
    with pytest.raises(OSError, match="checkpoint-2: writing failed"):
        train(arguments(validation_fraction=0))
    assert not [*tmp_path.glob("run/checkpoint-2"), *tmp_path.glob("run/.*.partial")]
    assert_same(tmp_path / "run", tmp_path / "run/checkpoint-1")


def test_repeated_nonfinite_steps_stop_the_run(arguments, monkeypatch):
    monkeypatch.setattr(Objective, "__call__", spoiling({1, 3, 4}))
    with pytest.raises(ValueError, match="stopped at step 4: 2 steps in a row"):
        train(arguments(max_steps=9, max_nonfinite_steps=2, validation_fraction=0))


def test_loss_scaling_changes_no_update_and_backs_off_after_an_overflow(arguments):
    args, results = arguments(), []
    accelerator = make_accelerator(args)
    objective = Objective.load(args, [], accelerator.device, torch.float32)
    losses = [partial(objective.loss, Batch.read(read_rows(args.dataset_name, [], "train")[:2], accelerator.device))]
    for scaled in (False, True):
        learner = Learner(load_model(args), args, torch.float32)
        stepper = Stepper(accelerator, learner, args)
        stepper.scaler = torch.amp.GradScaler(accelerator.device.type, 1024, enabled=scaled)
        results.append((stepper.step(losses, 1e-3).sums, learner.learned()))
    torch.testing.assert_close(*results)
    objective.weights = {"vad": 1e38}
    assert stepper.step(losses, 1e-3) is None
    assert stepper.scaler.get_scale() == 512
    torch.testing.assert_close(*results)


def test_the_best_checkpoint_outlives_pruning_and_resuming(arguments, monkeypatch, no_plot, tmp_path):
    losses = iter([0.0, 3.0, 1.0, torch.nan, 2.0])
    monkeypatch.setattr(Validator, "__call__", lambda *_: {"loss": next(losses)})
    train(arguments(max_steps=2, eval_steps=1))
    second = weights(tmp_path / "run/checkpoint-2")
    assert train(arguments(max_steps=4, eval_steps=1, save_total_limit=1)).best_step == 2
    assert [path.name for path in tmp_path.glob("run/checkpoint-*")] == ["checkpoint-4"]
    torch.testing.assert_close(weights(tmp_path / "run"), second, atol=0, rtol=0)
    assert any(not torch.equal(second[key], last) for key, last in weights(tmp_path / "run/checkpoint-4").items())


def test_lora_trains_the_lstms_and_projections_and_merges(arguments, inputs, no_plot, monkeypatch, tmp_path):
    monkeypatch.chdir(inputs)
    train(args := arguments(lora_rank=2, model_name_or_path="base", optimizer="muon"))
    monkeypatch.chdir(tmp_path)
    assert not Path(args.output_dir, "model.safetensors").exists()
    PS4Extractor.from_pretrained(args.output_dir).save_pretrained("merged")
    before, after = weights(inputs / "base"), weights("merged")
    assert before.keys() == after.keys()
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    assert changed == {key for key in before if ".blocks." in key and (".rnn.weight" in key or ".proj.weight" in key)}


def test_nothing_of_the_users_is_overwritten_or_mixed_up(arguments, inputs, tmp_path, no_plot):
    with pytest.raises(ValueError, match="would overwrite its"):
        train(arguments(output_dir=inputs / "base"))
    train(arguments())
    (tmp_path / "run/modeling_ps4.py").unlink()  # the other code files may now be the user's own
    with pytest.raises(FileExistsError, match=r"\.py: saving the model's code would replace"):
        train(arguments())
    shutil.copy(tmp_path / "run/checkpoint-2/modeling_ps4.py", tmp_path / "run")
    for name, change in {
        "vad_weight": {"vad_weight": 1},
        "rows per step": {"batch_size": 2},
        "data": {"dataset_config_name": ["AMI"]},
        "starting model": {"model_name_or_path": tmp_path / "run"},
    }.items():
        with pytest.raises(ValueError, match=f"another run .*{name} was"):
            train(arguments(**change))
    with pytest.raises(ValueError, match="past this run's end"):
        train(arguments(max_steps=1))
    with RunFolder(tmp_path / "run").locked(), pytest.raises(ValueError, match="another run is writing"):
        train(arguments())
    assert train(arguments("copy", max_steps=3, resume_from_checkpoint=tmp_path / "run")).validation[1]["step"] == 2
    (tmp_path / "run/checkpoint-2/state.pt").write_bytes(b"PK")
    with pytest.raises(ValueError, match=r"state\.pt: it is missing or damaged"):
        train(arguments())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"report_to": ["tensorbored"]}, "did you mean tensorboard"),
        ({"best_metric": "ter"}, "offers only loss"),
        ({"validation_metrics": ["wer"]}, "unknown metric wer"),
        ({"model_config": {"hiden_size": 4}}, "did you mean hidden_size"),
        ({"model_name_or_path": None, "model_config": {"hidden_size": "wide"}}, "hidden_size"),
        ({"dataset_config_name": ["IMA"]}, "no subset 'IMA'"),
        ({"sim_weight": 1, "speaker_model": "/absent/avg_model"}, "no such file"),
        ({"validation_metrics": ["dnsmos"], "validation_fraction": 0}, "no validation rows"),
    ],
)
def test_mistakes_stop_the_run_before_anything_is_written(arguments, change, message):
    with pytest.raises((ValueError, OSError), match=message):
        train(args := arguments(**change))
    assert not Path(args.output_dir).exists()


def test_a_weight_of_zero_loads_no_teacher(arguments, monkeypatch):
    for teacher in (Whisper, SpeakerEncoder):
        monkeypatch.setattr(teacher, "from_pretrained", lambda *_: pytest.fail("a teacher was loaded"))
    assert list(Objective.load(arguments(), ["en"], CPU, torch.float32).losses) == ["vad"]


def test_the_cpu_config_makes_its_own_data(tmp_path, random_whisper_folder, no_plot):
    flags = ["--max_steps", "1", "--batch_size", "1", "--max_validation_rows", "1", "--dnsmos_weight", "0"]
    flags += ["--whisper_model", str(random_whisper_folder), "--output_dir", str(tmp_path)]
    progress = train(parse_arguments(["--config", str(EXAMPLES / "configs/cpu.yaml"), *flags]))
    assert {"ce", "vad"} < progress.validation[-1].keys()
    assert (
        PS4Extractor.from_pretrained(tmp_path).config.lstm_size == PS4Extractor.from_pretrained("mini").config.lstm_size
    )


def test_a_checkpoint_that_lacks_a_setting_was_at_its_default(arguments):
    saved = Progress({name: value for name, value in settings(arguments()).items() if name != "scene_share"})
    saved.check_same_run(settings(arguments()), "run")
    with pytest.raises(ValueError, match=r"scene_share was 0\.0 and is now 0\.5"):
        saved.check_same_run(settings(arguments(scene_share=0.5)), "run")
