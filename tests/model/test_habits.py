"""What users of transformers do with any model: a feature extractor, `labels`, `Trainer` and `torch.compile`."""

import runpy
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from functorch.compile import make_boxed_func
from support.models import KINDS, agreement, noise, output_and_gradient, same_weights, tiny_model
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from transformers import AutoFeatureExtractor, AutoModel, Trainer, TrainingArguments

from ps4_hf import PS4Extractor
from ps4_hf.model.feature_extractor import PS4FeatureExtractor

EXAMPLE = Path(__file__).parents[2] / "examples/finetune_trainer.py"
FEATURES = PS4FeatureExtractor()
CLIP = noise(3000).numpy()


def row(samples, seed=0, level=1.0):
    voice, other, enrollment = (level * noise(samples, seed=seed + part).numpy() for part in range(3))
    return {"mixture": voice + other, "enrollment": enrollment[500:], "labels": voice + np.float32(0.1 * level)}


ROWS = [row(4000), row(2500, seed=3, level=1e-6), row(3111, seed=6, level=3000)]
COLUMNS = {name: [one[name] for one in ROWS] for name in ROWS[0]}


@pytest.fixture
def own_accelerator():
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


def test_clips_are_at_peak_one_and_labels_keep_their_share_of_the_mixture():
    batch = FEATURES(**COLUMNS, sampling_rate=16000, padding=True, pad_to_multiple_of=1024)
    assert batch.mixture.shape == batch.labels.shape == (3, 4096)
    assert batch.mixture_lengths.tolist() == [4000, 2500, 3111]
    assert batch.enrollment_lengths.tolist() == [3500, 2000, 2611]
    for name, scale in [("mixture", "mixture"), ("enrollment", "enrollment"), ("labels", "mixture")]:
        for padded, one in zip(batch[name], ROWS, strict=True):
            expected = np.pad(one[name] / np.abs(one[scale]).max(), (0, 4096 - len(one[name])))
            np.testing.assert_allclose(padded, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "clip",
    [
        CLIP.tolist(),
        CLIP.astype(np.float64),
        CLIP[None],
        [CLIP[:, None]],
        torch.tensor(CLIP),
        (CLIP * 2**30).astype(np.int32),
        {"array": CLIP, "sampling_rate": 16000},
    ],
    ids=["list", "float64", "batch", "column", "tensor", "integers", "audio"],
)
def test_any_form_of_a_clip_gives_the_same_batch(clip):
    batch = FEATURES(clip, enrollment=clip, sampling_rate=16000, return_tensors="pt")
    for name in ("mixture", "enrollment"):
        torch.testing.assert_close(batch[name], torch.tensor(CLIP[None] / np.abs(CLIP).max()))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"sampling_rate": 44100}, "44100 Hz, but the model needs 16000"),
        ({"enrollment": {"array": CLIP, "sampling_rate": 8000}}, "`enrollment`.*8000 Hz"),
        ({"mixture": [{"mixture": CLIP, "sampling_rate": 48000}]}, "row 0.*48000 Hz"),
        ({"mixture": np.stack([CLIP, CLIP])}, "2 mixtures.*mono"),
        ({"mixture": [np.stack([CLIP, CLIP])]}, r"\(2, 3000\).*mono"),
        ({"mixture": []}, "empty"),
        ({"mixture": "meeting.wav"}, "is a file"),
        ({"mixture": CLIP * np.nan}, "NaN"),
        ({"enrollment": 0 * CLIP}, "silent"),
        ({"labels": CLIP[1:]}, "2999"),
        ({"truncation": True}, "never cut"),
        ({"padding": "max_length", "max_length": 5000}, "longest"),
    ],
)
def test_bad_input_is_explained(inputs, cause):
    with pytest.raises(ValueError, match=cause):
        FEATURES(**{"mixture": CLIP, "enrollment": CLIP, "sampling_rate": 16000} | inputs)


@pytest.mark.parametrize("batched", [False, True])
def test_rows_collate_alike_before_and_after_map(batched):
    expected = FEATURES(**COLUMNS, sampling_rate=16000, return_tensors="pt")
    mapped = datasets.Dataset.from_list(ROWS).map(lambda one: FEATURES(**one, sampling_rate=16000), batched=batched)
    for rows in (ROWS, mapped):
        (batch,) = torch.utils.data.DataLoader(rows, batch_size=3, collate_fn=FEATURES)
        torch.testing.assert_close(dict(batch), dict(expected))
    torch.testing.assert_close(dict(FEATURES.pad(mapped[:])), dict(expected))


def si_sdr_by_correlation(estimate, reference):
    squared = np.corrcoef(estimate, reference)[0, 1] ** 2
    return 10 * np.log10(squared / (1 - squared))


def test_the_loss_is_minus_the_si_sdr_of_each_rows_own_samples():
    model, batch = tiny_model(), FEATURES(ROWS)
    outputs = [model.separate(one["mixture"], one["enrollment"], "float32") for one in ROWS]
    expected = -np.mean(list(map(si_sdr_by_correlation, outputs, COLUMNS["labels"])))
    batch["labels"][0] *= 1e-7
    batch["labels"][1, 2500:] = -100
    assert model(**batch).loss.item() == model(**batch)[0].item() == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ValueError, match="labels' shape"):
        model(**batch | {"labels": batch["labels"][0]})


def test_a_silent_label_is_left_out_of_the_loss():
    model, silent = tiny_model(), ROWS[1] | {"labels": np.zeros(2500)}
    results = []
    for rows in ([ROWS[0]], [ROWS[0], silent], [silent]):
        loss = model(**FEATURES(rows)).loss
        gradients = torch.autograd.grad(loss, list(model.separator.parameters()))
        results.append(torch.cat([loss.detach()[None], *(gradient.flatten() for gradient in gradients)]))
    assert agreement(results[1], results[0]) > 60
    assert not results[2].any()


def test_the_trainer_example_learns_and_its_checkpoints_open(tmp_path, monkeypatch, own_accelerator):
    start, output = tiny_model(), tmp_path / "tuned"
    start.save_pretrained(tmp_path / "start")
    monkeypatch.setattr(sys, "argv", ["finetune_trainer.py", str(output), "--model", str(tmp_path / "start")])
    example = runpy.run_path(EXAMPLE)
    example["main"]()

    tuned = PS4Extractor.from_pretrained(output)
    assert same_weights(AutoModel.from_pretrained(output / "checkpoint-6"), tuned)
    assert same_weights(tuned.speaker_encoder, start.speaker_encoder)
    held_out = AutoFeatureExtractor.from_pretrained(output / "checkpoint-6")(example["rows_between"](4, 5.5))
    assert tuned(**held_out).loss < start(**held_out).loss


def test_the_trainer_resumes_and_predicts_with_a_dataset(tmp_path, own_accelerator):
    """The encoder learns too, and each epoch ends with a batch of one."""
    rows = datasets.Dataset.from_list([one | {"note": "unused"} for one in ROWS])
    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2, "max_steps": 4, "save_steps": 2}

    def trained(checkpoint=None):
        arguments = TrainingArguments(str(tmp_path), **sizes, gradient_checkpointing=True, use_cpu=True)
        trainer = Trainer(
            tiny_model(freeze_speaker_encoder=False), arguments, data_collator=FEATURES, train_dataset=rows
        )
        trainer.train(resume_from_checkpoint=checkpoint)
        return trainer

    whole, resumed = trained(), trained(str(tmp_path / "checkpoint-2"))
    assert same_weights(whole.model, resumed.model) and not same_weights(whole.model, tiny_model())
    for prediction, one in zip(whole.predict(rows).predictions, ROWS, strict=True):
        expected = whole.model.separate(one["mixture"], one["enrollment"], "float32")
        assert agreement(prediction[: len(expected)], expected) > 80


@pytest.mark.parametrize(("kind", "padded"), [("ps4", False), ("bsrnn_tfmap", True)])
def test_the_network_compiles_to_one_graph_with_its_gradients(kind, padded):
    model = tiny_model(**KINDS[kind], num_blocks=1, band_widths=[64, 65], freeze_speaker_encoder=not padded).train()
    batch = {name: x for name, x in FEATURES(ROWS).items() if padded or "lengths" not in name}
    backend = CompileCounterWithBackend("eager")
    output, expected = torch.compile(model, fullgraph=True, backend=backend)(**batch), model(**batch)
    waveform, gradient = output_and_gradient(model, output.waveform)
    expected_waveform, expected_gradient = output_and_gradient(model, expected.waveform)
    assert backend.frame_count == 1
    assert output.loss.item() == pytest.approx(expected.loss.item(), abs=1e-3)
    assert agreement(waveform, expected_waveform) > 80 and agreement(gradient, expected_gradient) > 60


def test_the_compiled_graph_does_not_grow_with_the_audio():
    layer, sizes = tiny_model().separator.blocks[0].time, []

    def count(graph, _):
        sizes.append(len(graph.graph.nodes))
        return make_boxed_func(graph)

    compiled = torch.compile(layer, fullgraph=True, dynamic=False, backend=aot_autograd(fw_compiler=count))
    for frames in (5, 50):
        x, lengths = noise(2, 3, frames, 8), torch.tensor([frames, 3])
        _, gradient = output_and_gradient(layer, compiled(x, lengths))
        assert agreement(gradient, output_and_gradient(layer, layer(x, lengths))[1]) > 80
    assert len(sizes) == 4 and sizes[:2] == sizes[2:]  # a forward and a backward graph for each length
