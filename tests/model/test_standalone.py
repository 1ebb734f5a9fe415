"""A saved folder opens with torch and transformers alone, and our own loading never runs its code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from support.models import KINDS, agreement, noise, same_weights, tiny_model
from support.training_runs import no_plot  # noqa: F401
from transformers.dynamic_module_utils import get_imports

import ps4_hf.model
from ps4_hf import PS4Extractor, pipeline
from ps4_hf.export.conversion import convert
from ps4_hf.model.feature_extractor import PS4FeatureExtractor
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.arguments import TrainingArguments
from ps4_hf.training.loop import train

SOURCES = Path(ps4_hf.model.__file__).parent
MIXTURES = [3 * noise(4000), noise(2777, seed=1) / 50]
ENROLLMENTS = [noise(3000, seed=2) / 9, noise(5000, seed=3)]

# Opens each model, runs it and saves it again. ps4_hf and the extras of transformers can't be imported.
WITHOUT_US = """
import sys
sys.modules.update(dict.fromkeys("ps4_hf accelerate datasets peft scipy sklearn".split()))
import torch
from transformers import AutoFeatureExtractor, AutoModel

mixtures, enrollments = torch.load("clips.pt")
for index, name in enumerate(sys.argv[1:]):
    features = AutoFeatureExtractor.from_pretrained(name, trust_remote_code=True)
    model = AutoModel.from_pretrained(name, trust_remote_code=True)
    assert not any(weight.requires_grad for weight in model.speaker_encoder.parameters())
    inputs = features(mixtures, enrollment=enrollments, sampling_rate=16000, return_tensors="pt")
    torch.save(model(**inputs).waveform.detach(), f"output-{index}.pt")
    model.save_pretrained(f"again-{index}")
"""


def test_every_way_of_publishing_opens_without_us_and_can_be_saved_again(hub, tmp_path, no_plot):  # noqa: F811
    first, second = tiny_model(**KINDS["mini"]), tiny_model(**KINDS["bsrnn_tfmap"])
    first.save_pretrained(tmp_path / "saved", push_to_hub=True, repo_id="me/saved")
    second.push_to_hub("me/pushed")
    convert("me/pushed", tmp_path / "converted")
    models = {"saved": first, "me/saved": first, "me/pushed": second, "converted": second}
    models |= {"again-0": first, "again-2": second}
    supervised = {
        "task": "supervised",
        "speech_folder": VOICES_FOLDER,
        "snr_weight": 1,
        "batch_size": 1,
        "max_steps": 1,
    }
    train(
        TrainingArguments(
            "me/pushed",
            **supervised,
            mixture_seconds=0.3,
            output_dir=tmp_path / "run",
            push_to_hub=True,
            hub_model_id="me/run",
        )
    )
    models |= dict.fromkeys(["run", "me/run"], PS4Extractor.from_pretrained(tmp_path / "run"))
    torch.save([MIXTURES, ENROLLMENTS], tmp_path / "clips.pt")
    subprocess.run([sys.executable, "-c", WITHOUT_US, *models], cwd=tmp_path, env=hub.env, check=True)

    for index, model in enumerate(models.values()):
        outputs = torch.load(tmp_path / f"output-{index}.pt")
        for output, mixture, enrollment in zip(outputs, MIXTURES, ENROLLMENTS, strict=True):
            expected = model.separate(mixture.numpy(), enrollment.numpy(), "float32")
            assert agreement(output[: len(mixture)], expected) > 80
        again = tmp_path / f"again-{index}"
        assert same_weights(PS4Extractor.from_pretrained(again), model)
        assert code_in(again) == code_in(SOURCES)


def test_the_code_imports_only_what_comes_with_torch_and_transformers():
    imported = {name for path in SOURCES.glob("*.py") for name in get_imports(path)}
    assert imported - sys.stdlib_module_names == {"huggingface_hub", "numpy", "torch", "transformers"}


def code_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.py") if path.name != "__init__.py"}


def test_a_folders_code_is_never_run_or_asked_about(hub, tmp_path, monkeypatch):
    folder, sprung = tmp_path / "model", tmp_path / "sprung"
    tiny_model().save_pretrained(folder)
    trap = f"open({str(sprung)!r}, 'w').close()\n"
    for path in folder.glob("*.py"):
        path.write_text(trap)
    config = json.loads((folder / "config.json").read_text())
    config["custom_pipelines"] = {"target-speaker-extraction": {"impl": "network.Pipeline", "pt": ["AutoModel"]}}
    (folder / "config.json").write_text(json.dumps(config))
    hub.seed("me/trap", folder)
    monkeypatch.setattr("builtins.input", lambda _: pytest.fail("it asked"))

    for name in (str(folder), "me/trap"):
        opened = [
            PS4Extractor.from_pretrained(name),
            PS4Extractor.from_pretrained(name, trust_remote_code=True),
            transformers.AutoModel.from_pretrained(name),
            pipeline(model=name).model,
        ]
        assert all(type(model) is PS4Extractor and same_weights(model, tiny_model()) for model in opened)
        assert type(transformers.AutoFeatureExtractor.from_pretrained(name)) is PS4FeatureExtractor
    assert not sprung.exists()
    assert not any(request.path.endswith(".py") for request in hub.requests)

    opened[0].save_pretrained(tmp_path / "clean")
    assert code_in(tmp_path / "clean") == code_in(SOURCES)


def test_saving_leaves_the_settings_as_they_were(tmp_path):
    """Evaluation finds its finished work by them. The bundled folder has no code, like those of earlier releases."""
    model = PS4Extractor.from_pretrained("mini")
    before = model.config.to_dict()
    model.save_pretrained(tmp_path)
    assert model.config.to_dict() == before
    for loader in (PS4Extractor, transformers.AutoModel):
        assert loader.from_pretrained(tmp_path).config.to_dict() == before | {"_name_or_path": str(tmp_path)}


def test_saving_replaces_an_earlier_saves_code_but_not_a_users_file(tmp_path):
    (tmp_path / "config.py").write_text("mine = True")
    with pytest.raises(FileExistsError, match=r"config\.py.*another folder"):
        tiny_model().save_pretrained(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"config.py": "mine = True"}

    tiny_model().save_pretrained(tmp_path / "model")
    (tmp_path / "model" / "config.py").write_text("older = True")
    tiny_model().save_pretrained(tmp_path / "model")
    assert code_in(tmp_path / "model") == code_in(SOURCES)
