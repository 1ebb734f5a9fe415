"""`from_pretrained` on everything that users have, and the way back to the Hub."""

import json
import os
import socket
from pathlib import Path

import peft
import pytest
import torch
import yaml
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file
from support.models import agreement, same_weights, tiny_model

from ps4_hf import PS4Config, PS4Extractor
from ps4_hf.export.conversion import card, convert
from ps4_hf.io.provenance import files_digest
from ps4_hf.pretrained import MINI_FOLDER, MINI_ID


def wesep_folder(folder, state, **features):
    """A release of the challenge: averaging made every tensor a float."""
    torch.save({"models": [{key: value.float() for key, value in state.items()}]}, folder / "avg_model.pt")
    settings = {"model_args": {"tse_model": {"separator": {"causal": False}, "speaker": {"features": features}}}}
    (folder / "config.yaml").write_text(yaml.dump(settings | {"gpus": (0, 1)}))  # a tuple gets a Python tag
    return folder


def test_the_authors_repository_as_it_is(hub, released_ps4, tmp_path):
    hub.seed("TaurenMountain/PS4", {released_ps4.name: released_ps4.read_bytes(), "README.md": b"# PS4"})
    expected = PS4Extractor.from_pretrained(released_ps4.parent)
    assert same_weights(PS4Extractor.from_pretrained("TaurenMountain/PS4", cache_dir=tmp_path), expected)
    assert any(tmp_path.rglob(released_ps4.name))
    hub.requests.clear()
    cached = PS4Extractor.from_pretrained("TaurenMountain/PS4", cache_dir=tmp_path, local_files_only=True)
    assert same_weights(cached, expected)
    assert not hub.requests
    hub.fail(403)
    assert same_weights(PS4Extractor.from_pretrained("TaurenMountain/PS4", cache_dir=tmp_path), expected)


def test_wesep_container_from_many_gpus(released_ps4, released_state, tmp_path):
    state = {f"module.{key}": value.float() for key, value in released_state("ps4").items()}
    torch.save({"models": [state]}, tmp_path / "avg_model.pt")
    assert same_weights(PS4Extractor.from_pretrained(tmp_path), PS4Extractor.from_pretrained(released_ps4))


@pytest.mark.parametrize("name", ["emb", "tfmap"])
def test_baselines_match_the_reference(name, released_state, vectors, tmp_path):
    folder = wesep_folder(tmp_path, released_state(f"bsrnn-{name}"), context={"enabled": True, "num_heads": 2})
    model, expected = PS4Extractor.from_pretrained(folder), vectors[f"read.bsrnn_{name}"]
    with torch.no_grad():
        output = model(vectors["read.mixture"][None], vectors["read.enrollment"][None]).waveform[0]
    assert agreement(output[: len(expected)], expected) > 80


def test_baseline_settings_are_read_or_refused(released_state, tmp_path):
    state = released_state("bsrnn-tfmap")
    model = PS4Extractor.from_pretrained(wesep_folder(tmp_path, state, context={"num_heads": 4}))
    assert model.separator.fusions[0].attention.num_heads == 4
    with pytest.raises(ValueError, match=r"context\.fusion is add"):
        PS4Extractor.from_pretrained(wesep_folder(tmp_path, state, context={"fusion": "add"}))
    with pytest.raises(ValueError, match="causal"):
        PS4Extractor.from_pretrained(wesep_folder(tmp_path, released_state("bsrnn-emb-causal")))


@pytest.mark.parametrize("fault", ["missing", "unexpected", "mismatched"])
def test_loading_is_strict(fault, tmp_path):
    tiny_model().save_pretrained(tmp_path)
    state, key = load_file(tmp_path / "model.safetensors"), "separator.blocks.1.band.proj.bias"
    changed = {
        "missing": {},
        "unexpected": {key: state[key], "extra": torch.ones(1)},
        "mismatched": {key: torch.ones(3)},
    }
    save_file({k: v for k, v in state.items() if k != key} | changed[fault], tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=f"1 {fault} weights"):
        PS4Extractor.from_pretrained(tmp_path)


def test_a_released_checkpoint_is_checked_too(released_state, tmp_path):
    state = released_state("ps4")
    del state["mask.31.5.bias"]
    torch.save({"model": state}, tmp_path / "a.pt")
    with pytest.raises(ValueError, match="1 missing weights"):
        PS4Extractor.from_pretrained(tmp_path / "a.pt")


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickled_code_never_runs(tmp_path):
    torch.save({"model": MakesFolder(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(ValueError, match=r"a\.pt.*never loaded"):
        PS4Extractor.from_pretrained(tmp_path / "a.pt", weights_only=False)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("keep", [0, 0.01, 0.5])
def test_damaged_files_are_named(keep, tmp_path):
    tiny_model().save_pretrained(tmp_path / "ours")
    torch.save({"model": tiny_model().state_dict()}, tmp_path / "theirs.pt")
    for source, path in [("ours", tmp_path / "ours/model.safetensors"), ("theirs.pt", tmp_path / "theirs.pt")]:
        path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
        with pytest.raises(ValueError, match=rf"{source}.*damaged"):
            PS4Extractor.from_pretrained(tmp_path / source)


def test_revision_and_token(hub, tmp_path):
    for seed, revision in enumerate(["main", "v2"]):
        tiny_model(seed).save_pretrained(tmp_path / revision)
        hub.seed("me/voices", tmp_path / revision, revision=revision, private=True)
    with pytest.raises(OSError, match="private"):
        PS4Extractor.from_pretrained("me/voices", token=False)
    with pytest.raises(OSError, match="v3"):
        PS4Extractor.from_pretrained("me/voices", revision="v3")
    model = PS4Extractor.from_pretrained("me/voices", revision="v2", token=hub.env["HF_TOKEN"])
    assert same_weights(model, tiny_model(1))


@pytest.fixture(params=["ours", "shards", "adapter", "released"])
def published(request, hub, tmp_path, monkeypatch):
    """A repository of each kind, "me/voices", on a Hub for which nothing waits."""
    monkeypatch.setattr("time.sleep", lambda _: None)
    folder, kind = tmp_path / "published", request.param
    tiny_model().save_pretrained(folder, max_shard_size="20KB" if kind == "shards" else "1GB")
    if kind == "adapter":
        base, folder = PS4Extractor.from_pretrained(folder), tmp_path / "adapter"
        peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["proj"])).save_pretrained(folder)
    return kind, hub.seed("me/voices", {"avg_model.pt": b"?", "config.yaml": b"a: 1"} if kind == "released" else folder)


def refusal(cause, **options):
    with pytest.raises(OSError, match=rf'\Ame/voices: .*{cause}.*use "mini".*\Z'):  # one line
        PS4Extractor.from_pretrained("me/voices", **options)


@pytest.mark.parametrize("stage", ["api/models", r"resolve/.*(safetensors|pt)$"])
@pytest.mark.parametrize(("status", "cause"), [(403, "403"), (429, "rate limit"), (500, "500")])
def test_a_refusing_hub_gets_one_line(hub, published, stage, status, cause, caplog):
    hub.fail(status, stage)
    refusal(cause)
    assert all("rate limit" in message.lower() for message in caplog.messages)
    refusal("not in the cache", local_files_only=True)


def test_a_gated_model_gets_one_line(published):
    published[1].gated = True
    refusal("gated", token=False)


@pytest.mark.parametrize("connects", [False, True])
def test_an_unreachable_or_silent_hub_gets_one_line(hub, connects, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if connects:
            deaf.listen()
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        refusal("can't be reached")


@pytest.mark.parametrize("published", ["ours", "shards", "adapter"], indirect=True)
def test_a_rate_limit_is_waited_out_unless_the_model_is_cached(hub, published):
    hub.fail(429, "api/models", times=1)
    assert same_weights(PS4Extractor.from_pretrained("me/voices"), tiny_model())
    hub.fail(429)
    hub.requests.clear()
    assert same_weights(PS4Extractor.from_pretrained("me/voices"), tiny_model())
    assert len({request.path for request in hub.requests}) == len(hub.requests)


def test_a_subfolder(hub, tmp_path):
    tiny_model().save_pretrained(tmp_path / "runs" / "best")
    hub.seed("me/runs", tmp_path / "runs")
    for source in (tmp_path / "runs", "me/runs"):
        assert same_weights(PS4Extractor.from_pretrained(source, subfolder="best"), tiny_model())


def test_a_folder_named_mini_counts_if_it_holds_a_model(mini, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mini").mkdir()
    assert same_weights(PS4Extractor.from_pretrained("mini"), mini)
    tiny_model().save_pretrained("base")
    config = peft.LoraConfig(r=2, target_modules=["proj"])
    peft.get_peft_model(PS4Extractor.from_pretrained("base"), config).save_pretrained("mini")
    assert same_weights(PS4Extractor.from_pretrained("mini"), tiny_model())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_dtype_and_device_map(dtype, tmp_path, pair):
    tiny_model().save_pretrained(tmp_path)
    model = PS4Extractor.from_pretrained(tmp_path, dtype=dtype, device_map="auto")
    mixture, enrollment = sum(pair[0])[:8000], pair[1][0][:16000]
    assert model.dtype == dtype
    assert agreement(model.extract(mixture, enrollment), tiny_model().extract(mixture, enrollment)) > 20


def test_an_adapter_loads_merged(tmp_path):
    tiny_model().save_pretrained(tmp_path / "base")
    config = peft.LoraConfig(
        r=2, target_modules=["proj"], target_parameters=["rnn.weight_hh_l0"], init_lora_weights=False
    )
    adapted = peft.get_peft_model(PS4Extractor.from_pretrained(tmp_path / "base"), config)
    adapted.save_pretrained(tmp_path / "adapter")
    inputs = torch.randn(2, 1, 4000)
    with torch.no_grad():
        expected = adapted(*inputs).waveform
        assert agreement(PS4Extractor.from_pretrained(tmp_path / "adapter")(*inputs).waveform, expected) > 80
        assert agreement(tiny_model()(*inputs).waveform, expected) < 40


def test_an_adapter_of_mini_finds_those_very_weights(mini, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = peft.LoraConfig(r=2, target_modules=["proj"])
    peft.get_peft_model(PS4Extractor.from_pretrained("mini"), config).save_pretrained("adapter")
    path = Path("adapter/adapter_config.json")
    saved = json.loads(path.read_text())
    assert saved["base_model_name_or_path"] == MINI_ID == f"mini@{files_digest([MINI_FOLDER / 'model.safetensors'])}"
    for other in ("mini", "mini@0123456789abcdef"):
        path.write_text(json.dumps(saved | {"base_model_name_or_path": other}))
        with pytest.raises((ValueError, OSError), match=rf"adapter: .*{other}"):
            PS4Extractor.from_pretrained("adapter")
    path.write_text(json.dumps(saved))
    tiny_model().save_pretrained("mini")
    assert same_weights(PS4Extractor.from_pretrained("adapter"), mini)


def test_convert(released_ps4, tmp_path):
    original = convert(str(released_ps4), tmp_path / "hub")
    assert same_weights(PS4Extractor.from_pretrained(tmp_path / "hub"), original)
    written = ModelCard.load(tmp_path / "hub" / "README.md")
    assert (written.data.license, written.data.datasets) == ("apache-2.0", ["TaurenMountain/REAL-PS4"])
    assert str(released_ps4.parent) not in written.content + (tmp_path / "hub" / "config.json").read_text()
    with pytest.raises(FileExistsError):
        convert(str(released_ps4), tmp_path / "hub")


def test_the_published_card_is_the_one_that_convert_writes():
    published = Path(__file__).parents[2] / "model_card" / "ps4.md"
    with torch.device("meta"):
        assert published.read_text().strip() == card(PS4Extractor(PS4Config()), "TaurenMountain/PS4").content.strip()
