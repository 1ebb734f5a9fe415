"""The network: equal to the authors', and the same however it is run."""

import contextlib
import itertools
import os

import numpy as np
import peft
import pytest
import torch
from support.models import KINDS, agreement, tiny_model, using_threads

from ps4_hf import PS4Config, PS4Extractor
from ps4_hf.backends import kernels, precision, recomputation, tiling
from ps4_hf.backends.threads import side_by_side
from ps4_hf.io.extras import require
from ps4_hf.model import features, separator

CPU = torch.device("cpu")


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)) / 4


@pytest.mark.parametrize("clip", ["read", "meeting"])
def test_float32_matches_the_authors(released_ps4, vectors, clip):
    model = PS4Extractor.from_pretrained(released_ps4)
    with torch.no_grad():
        output = model(vectors[f"{clip}.mixture"][None], vectors[f"{clip}.enrollment"][None]).waveform[0]
    assert agreement(output, vectors[f"{clip}.ps4"]) > 80


def test_kaldi_features_match(vectors):
    fbank = features.kaldi_fbank(vectors["read.enrollment"][None])[0]
    assert torch.allclose(fbank - fbank.mean(0), vectors["read.enrollment.fbank"], atol=2e-3)


def test_bfloat16_stays_within_35_db(released_ps4, vectors, monkeypatch):
    """Without the hardware, PyTorch's own kernels emulate it, slowly."""
    monkeypatch.setattr(tiling, "TILE_VALUES", 1 << 17)  # so that this short clip runs as long ones do
    model = PS4Extractor.from_pretrained(released_ps4)
    inputs = vectors["read.mixture"][None, 16000:20000], vectors["read.enrollment"][None, 16000:24000]
    emulated = not precision.has_fast_bfloat16(CPU)
    with torch.no_grad():
        exact = model(*inputs).waveform
        with torch.backends.mkldnn.flags(enabled=False) if emulated else contextlib.nullcontext():  # noqa: SIM117
            with precision.running_in(torch.bfloat16, CPU):
                rounded = model(*inputs).waveform
    assert 35 < agreement(rounded, exact) < 80


@pytest.mark.parametrize("variant", KINDS)
def test_padded_rows_equal_the_clips_alone(variant):
    model = tiny_model(**KINDS[variant])
    mixture, enrollment = noise(4, 5000), noise(4, 6000, seed=1)
    lengths, enrolled = torch.tensor([5000, 1777, 3001, 1777]), torch.tensor([2500, 6000, 4001, 6000])
    with torch.no_grad():
        batch = model(mixture, enrollment, lengths, enrolled).waveform
        for row, (n, m) in enumerate(zip(lengths, enrolled, strict=True)):
            alone = model(mixture[row, None, :n], enrollment[row, None, :m]).waveform[0]
            assert agreement(batch[row, :n], alone) > 80
            assert not batch[row, n:].any()


@pytest.mark.parametrize("variant", KINDS)
@pytest.mark.parametrize(("threads", "samples"), [(1, 4000), (2, 4111), (5, 4000), (16, 256)])
def test_threaded_tiles_equal_whole_layers(variant, threads, samples, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 100)
    model, inputs = tiny_model(**KINDS[variant]), (noise(2, samples), noise(2, 3000, seed=1))
    whole = model(*inputs).waveform.detach()
    with torch.no_grad(), using_threads(threads):
        tiled, again = model(*inputs).waveform, model(*inputs).waveform
        assert torch.get_num_threads() == threads
    assert agreement(tiled, whole) > 100
    assert torch.equal(tiled, again)


@pytest.mark.parametrize("threads", [1, 3, None])
def test_recomputed_tiles_give_the_same_gradients(threads, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 200)
    monkeypatch.setattr(recomputation, "TILE_VALUES", 200)
    monkeypatch.setattr(recomputation, "TIME_TILE_VALUES", 200)
    if not threads:  # as with adapters, or on a GPU
        monkeypatch.setattr(separator, "RecomputedInThreads", recomputation.Recomputed)
    gradients = []
    for recompute in (False, True):
        model = tiny_model().train()
        model.separator.blocks[0].time.rnn.weight_hh_l0.requires_grad_(False)
        if recompute:
            model.activation_checkpointing_enable()
        with using_threads(threads or 1):
            model(noise(2, 4000), noise(2, 3000, seed=1)).waveform.square().sum().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad]))
    assert agreement(*gradients) > 90


def test_threads_keep_the_order_and_read_little_ahead():
    source = itertools.count()
    with using_threads(3):
        results = side_by_side(lambda n: (n, *side_by_side(lambda _: torch.get_num_threads(), [n])), source, ahead=2)
        assert list(itertools.islice(results, 5)) == [(n, 1) for n in range(5)]
        assert next(source) == 5 + 2
        with pytest.raises(ZeroDivisionError):
            list(side_by_side(lambda n: 1 / n, [2, 1, 0, 3]))


@pytest.mark.parametrize("backward", [False, True])
def test_int8_products_do_not_saturate(backward):
    """The worst case for 16-bit sums: every weight and every input is at the end of its range."""
    weights = [torch.full((64, 32), 0.02), torch.full((64, 16), 0.02), noise(64), noise(64, seed=1)]
    inputs = torch.ones(5, 3, 32), [torch.ones(1, 3, 16), noise(1, 3, 16)]
    exact, rounded = (make(weights, backward)(*inputs) for make in (kernels.float_kernel, kernels.int8_kernel))
    assert min(map(agreement, rounded, exact)) > 50


def test_int8_stays_within_30_db(released_ps4, vectors):
    model = PS4Extractor.from_pretrained(released_ps4)
    inputs = vectors["read.mixture"][16000:20000].numpy(), vectors["read.enrollment"][16000:24000].numpy()
    assert 30 < agreement(model.separate(*inputs, "int8"), model.separate(*inputs, "float32")) < 80


@pytest.mark.parametrize("threads", [1, 4])
def test_int8_carries_its_state_between_tiles_and_follows_new_weights(threads, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 100)
    model, inputs = tiny_model(), (noise(2, 4000).numpy(), noise(3000, seed=1).numpy())
    for seed in (1, 2):
        model.load_state_dict(tiny_model(seed).state_dict())
        with using_threads(threads):
            assert 40 < agreement(model.separate(*inputs, "int8"), model.separate(*inputs, "float32")) < 100


def test_int8_is_refused_where_it_cannot_run():
    model, inputs = tiny_model(), (noise(1, 4000), noise(1, 3000))
    with pytest.raises(ValueError, match="can't train"), precision.running_in(torch.int8, CPU):
        model(*inputs)
    assert model(*inputs).waveform.requires_grad
    with pytest.raises(ValueError, match=r"isn't supported on mps; choose from auto, float32$"):
        precision.resolve_precision("int8", torch.device("mps"))
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["proj"]))
    with pytest.raises(ValueError, match="adapter merged"):
        adapted.separate(*(x[0].numpy() for x in inputs), "int8")


def test_onnx_runtime_is_loaded_without_its_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr("importlib.import_module", lambda _: os.environ.get("ORT_DISABLE_TELEMETRY"))
    assert require("onnxruntime", "onnx") == "1"


def test_a_loaded_model_runs_its_lstms_in_the_mode_in_which_cudnn_has_gradients():
    model, modes = tiny_model().eval(), []
    model.separator.blocks[0].time.rnn.register_forward_hook(lambda rnn, *_: modes.append(rnn.training))
    for gradients in (True, False):
        with torch.set_grad_enabled(gradients):
            model(noise(1, 4000), noise(1, 3000))
    assert modes == [True, False]


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_any_array_reaches_the_device_as_float32_at_peak_one(dtype):
    model, seen = tiny_model(), []
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    clip = np.r_[-32768, 3000 * noise(4000).numpy()].astype(dtype)[::-1]
    model.separate(clip, clip)
    assert [(x.dtype, x.abs().max()) for x in seen] == [(torch.float32, 1)] * 2


def test_the_enrollment_shapes_the_output():
    model, mixture = tiny_model(), noise(1, 4000)
    first, second = (model(mixture, noise(1, 3000, seed=seed)).waveform.detach() for seed in (1, 2))
    assert agreement(first, second) < 80


@pytest.mark.parametrize("frozen", [True, False])
def test_a_frozen_encoder_stays_frozen_after_loading(frozen, tmp_path):
    tiny_model(freeze_speaker_encoder=frozen).save_pretrained(tmp_path)
    model = PS4Extractor.from_pretrained(tmp_path).train()
    assert model.speaker_encoder.norm.training != frozen
    assert {p.requires_grad for p in model.speaker_encoder.parameters()} == {not frozen}
    assert all(p.requires_grad for p in model.separator.parameters())


@pytest.mark.parametrize(
    "settings", [{"band_widths": [3]}, {"hop_length": 0}, {"speaker_cue": "add"}, {"input_channels": ["phase"]}]
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PS4Config(**settings)


def test_wrong_shapes_are_explained():
    model = tiny_model()
    with pytest.raises(ValueError, match="batch, samples"):
        model(noise(4000), noise(4000))
    with pytest.raises(ValueError, match="mixture"):
        model(noise(1, 4000), noise(1, 4000), torch.tensor([5000]))


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_precision_needs_the_hardware(native, expected, monkeypatch):
    # AVX-512 alone satisfies oneDNN, which then emulates bfloat16.
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": native})
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    assert precision.resolve_precision("auto", CPU) == expected
    with pytest.raises(ValueError, match="no hardware"):
        precision.resolve_precision("float16", CPU)
