import json
import time
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from support.training_runs import (
    arguments,  # noqa: F401
    inputs,  # noqa: F401
    no_plot,  # noqa: F401
    weights,
)

from ps4_hf import PS4Extractor
from ps4_hf.training.loop import train
from ps4_hf.training.optimization import Stepper

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("no_plot")

REPO = "tester/voice"
PUSH = {"push_to_hub": True, "hub_model_id": REPO, "hub_push_minutes": 0}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("ps4_hf.training.hub.FIRST_RETRY_SECONDS", 0.001)


def pushed_step(hub):
    return json.loads(hub.repo(REPO).files().get("last-checkpoint/progress.json", b"{}")).get("step")


def test_a_failed_push_is_retried_and_another_machine_resumes(hub, arguments, monkeypatch, capsys):
    schedule = {"max_steps": 4, "save_steps": 2, "eval_steps": 2}
    expected = train(whole := arguments("whole", **schedule))
    hub.fail(400, "POST .*/commit/", times=2)
    step, rates = Stepper.step, []

    def interrupted(self, batches, rate):
        """Ctrl-C in the fourth step, once the thread has got the second one through."""
        rates.append(rate)
        if len(rates) < 4:
            return step(self, batches, rate)
        deadline = time.monotonic() + 120
        while not pushed_step(hub) and time.monotonic() < deadline:
            time.sleep(0.02)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "step", interrupted)
        train(arguments("first", **schedule, **PUSH))
    assert capsys.readouterr().out.count(f"Pushing checkpoint-2 to {REPO} failed") == 2
    assert pushed_step(hub) == 2 and hub.repo(REPO).private

    resumed = [train(arguments("reader", **schedule, resume_from_checkpoint=REPO))]
    resumed.append(train(arguments("second", **schedule, **PUSH)))
    assert capsys.readouterr().out.count(f"Resuming after step 2, from {REPO}") == 2
    assert pushed_step(hub) == 4
    if not torch.accelerator.is_available():
        assert resumed == [expected, expected]
        torch.testing.assert_close(
            PS4Extractor.from_pretrained(REPO).state_dict(), weights(whole.output_dir), atol=0, rtol=0
        )
    assert not any(name.endswith(".wav") for name in hub.repo(REPO).files())
    with pytest.raises(ValueError, match=f"{REPO} holds another run"):
        train(arguments("third", **schedule, **PUSH, seed=1))


def test_an_adapter_of_the_released_model_is_pushed_with_its_warning(hub, arguments, inputs):
    hub.seed("TaurenMountain/PS4", inputs / "base")
    hub.seed("TaurenMountain/REAL-PS4", inputs / "corpus", repo_type="dataset")
    names = {"model_name_or_path": "TaurenMountain/PS4", "dataset_name": "TaurenMountain/REAL-PS4"}
    train(
        args := arguments("voice", **names, lora_rank=2, push_to_hub=True, hub_private=False, validation_fraction=0.02)
    )
    assert not hub.repo(REPO).private
    card = ModelCard(hub.repo(REPO).files()["README.md"].decode())
    assert (card.data.base_model, card.data.datasets) == ("TaurenMountain/PS4", ["TaurenMountain/REAL-PS4"])
    assert "has heard all of REAL-PS4" in card.text.partition("## Validation")[2]
    merged = PS4Extractor.from_pretrained(REPO).state_dict()
    torch.testing.assert_close(merged, PS4Extractor.from_pretrained(args.output_dir).state_dict())
    key = "separator.blocks.0.time.rnn.weight_hh_l0_reverse"
    assert not torch.equal(merged[key], weights(inputs / "base")[key])


def test_training_ends_although_no_push_gets_through_and_a_rerun_pushes(hub, arguments):
    hub.fail(400, "POST .*/commit/")
    with pytest.raises(OSError, match=r"saved in .* could not be pushed"):
        train(args := arguments(**PUSH, save_steps=1))
    assert Path(args.output_dir, "checkpoint-2").is_dir() and pushed_step(hub) is None
    hub.failures.clear()
    train(args)
    assert hub.repo(REPO).files()["model.safetensors"] == Path(args.output_dir, "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({}, {"private": True, "writable": False}, "refused .403.* choose another hub_model_id"),
        ({}, {"private": False}, "is public"),
        ({"model.safetensors": b"theirs"}, {"private": True}, "would replace the model"),
    ],
)
def test_the_repository_is_checked_before_the_first_step(hub, arguments, files, settings, message):
    hub.seed(REPO, files, **settings)
    with pytest.raises((OSError, ValueError), match=message):
        train(args := arguments(**PUSH))
    assert not Path(args.output_dir).exists() and hub.repo(REPO).files() == files


def test_pushing_needs_a_login(hub, arguments, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(ValueError, match="hf auth login"):
        train(arguments(**PUSH))
