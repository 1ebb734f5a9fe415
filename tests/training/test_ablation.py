import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy import stats
from support.corpora import write_real_ps4
from support.training_runs import (
    EXAMPLES,
    arguments,  # noqa: F401
    inputs,  # noqa: F401
    no_plot,  # noqa: F401
    weights,
)
from typer.testing import CliRunner

from ps4_hf.cli import app
from ps4_hf.training.ablation import run
from ps4_hf.training.ablation.plan import BASE, START, UNPROCESSED, Study
from ps4_hf.training.ablation.run import ablate
from ps4_hf.training.loop import train
from ps4_hf.training.optimization import Stepper

# ruff: noqa: F811

PAPER = EXAMPLES / "configs/paper.yaml"


def test_a_plain_config_leaves_each_loss_out_in_turn():
    study = Study.read(PAPER, {"max_steps": "100"})
    paper = study.variants[BASE].weights()
    assert list(study.variants) == [BASE, *(f"without {loss}" for loss in ("ce", "sim", "vad", "dnsmos"))]
    for loss in paper:
        assert study.variants[f"without {loss}"].weights() == {k: v for k, v in paper.items() if k != loss}
    assert {args.max_steps for args in study.variants.values()} == {100}
    assert list(study.seeds) == [42, 43] and [test["dataset"] for test in study.tests.values()] == ["REAL-TSE/REAL-T"]


def test_a_sweep_skips_the_configured_value():
    study = Study.read(PAPER, sweep={"vad_weight": ["0.5", " 2", "1e-1"]}, seeds=3)
    assert {name: args.vad_weight for name, args in study.variants.items()} == {
        BASE: 0.5,
        "vad_weight 2": 2,
        "vad_weight 0.1": 0.1,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("study: {seed: 2}", "did you mean seeds"),
        ("study: {seeds: 1000}", "200 runs"),
        ("study: {seeds: two}", "must be a count"),
        ("study: {leave_out: false}", "nothing to compare"),
        ("study: {sweep: {vad_wieght: [1]}}", "did you mean vad_weight"),
        ("study: {sweep: {vad_weight: [-1]}}", "'vad_weight -1': vad_weight is -1.0"),
        ("study: {variants: {a: {seed: 1}}}", "can't set seed"),
        ("study: {variants: {a b: {}, A-b: {}}}", "name is taken"),
        ("study: {variants: {a: {}, a: {}}}", "a is set twice"),
        ("study: {variants: [a]}", "variants must hold"),
        ("study: {tests: {a: {split: dev}}}", "names no dataset"),
        ("study: {tests: {a: {dataset: b, output: c}}}", "unknown key output"),
        ("push_to_hub: true", "can't share push_to_hub"),
    ],
)
def test_a_bad_study_names_the_file_and_the_cause(text, cause, tmp_path):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"study.yaml: .*{cause}"):
        Study.read(tmp_path / "study.yaml")


@pytest.fixture
def config(arguments, tmp_path):
    args = arguments()
    write_real_ps4(tmp_path / "test", ["AMI"], {"TRAIN": 2}, seconds=3, enrollments=1)
    study = {
        "sweep": {"learning_rate": [0.01]},
        "variants": {"../`odd` | name": {"vad_weight": 2}},
        "tests": {"=hums": {"dataset": str(tmp_path / "test"), "metrics": "leak"}},
    }
    kept = ("model_name_or_path", "dataset_name", "precision", "ce_weight", "sim_weight", "dnsmos_weight")
    path = tmp_path / "study.yaml"
    path.write_text(yaml.safe_dump({key: getattr(args, key) for key in kept} | {"study": study}))
    return path


def test_a_study_resumes_and_reports_what_its_runs_score(config, arguments, tmp_path, monkeypatch, no_plot):
    command, folder = ["ablate", str(config), "-o", str(tmp_path / "out"), "--max_steps", "2"], tmp_path / "out"
    step, steps = Stepper.step, []

    def interrupted(*given):
        steps.append(None)
        if len(steps) == 9:  # in the second seed's second run
            raise KeyboardInterrupt
        return step(*given)

    monkeypatch.setattr(Stepper, "step", interrupted)
    assert CliRunner().invoke(app, command).exit_code
    assert "one seed" in (folder / "table.md").read_text("utf-8")
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert len(steps) == 3 * 2 * 2 + 1 and (folder / "table.md").read_text("utf-8") in result.stdout
    assert (folder / "chart.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(folder.glob("runs/*/model.safetensors"))) == 6 and "`../ odd    name`" in result.stdout

    alone = arguments("alone", learning_rate=0.01, seed=43)
    train(alone)
    torch.testing.assert_close(weights(alone.output_dir), weights(folder / "runs/learning_rate-0.01-seed43"))
    with next(folder.glob("tests/*/scores.csv")).open() as scores, (folder / "results.csv").open() as results:
        leaks = [(row["system"], float(row["leak"])) for row in csv.DictReader(scores) if row["leak"]]
        rows = {row["variant"]: row for row in csv.DictReader(results)}
    swept, base = (np.mean([leak for name, leak in leaks if name.startswith(own)]) for own in ("learning", "as-"))
    assert float(rows["learning_rate 0.01"]["change"]) == pytest.approx(swept - base) and swept != base
    assert {START, UNPROCESSED} < rows.keys() and rows[BASE]["test"] == "'=hums"
    with next(folder.glob("tests/*/mixture_scores.csv")).open() as scores:
        unprocessed = np.array([float(row["leak"]) for row in csv.DictReader(scores)])
    seeds = np.reshape([leak for name, leak in leaks if name.startswith("as-")], (2, -1))
    by_recording = (unprocessed - seeds.mean(0)).reshape(2, -1).mean(1)
    welch = stats.ttest_ind(by_recording, seeds.mean(1) - seeds.mean(), equal_var=False).confidence_interval()
    assert float(rows[UNPROCESSED]["margin"]) == pytest.approx((welch.high - welch.low) / 2)

    # Once it is finished, only one run is opened again, to check that the data and the starting model are the same.
    trained = []
    monkeypatch.setattr(run, "train", trained.append)
    assert result.stdout.endswith(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    assert [Path(args.output_dir).name for args in trained] == ["as-configured-seed42"]

    # Interrupted on the way to a third seed, it still has the scores of the first two.
    def stopping(args):
        raise KeyboardInterrupt

    before = next(folder.glob("tests/*/scores.csv")).read_text().splitlines()
    monkeypatch.setattr(run, "train", stopping)
    assert CliRunner().invoke(app, [*command, "--seeds", "3"]).exit_code
    assert sorted(next(folder.glob("tests/*/scores.csv")).read_text().splitlines()) == sorted(before)


def test_a_wrong_test_or_a_taken_folder_stops_a_study_before_it_trains(config, tmp_path):
    with pytest.raises((ValueError, OSError), match="nowhere"):
        ablate(Study.read(config, tests=[str(tmp_path / "nowhere")]), tmp_path / "out")
    assert not (tmp_path / "out/runs").exists()
    Path(tmp_path, "table.md").write_text("mine")
    with pytest.raises(FileExistsError, match=r"table\.md"):
        ablate(Study.read(config), tmp_path)
