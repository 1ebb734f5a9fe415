"""The CPU's ways of running the network all give the plain result."""

import itertools
import os

import numpy as np
import peft
import pytest
import torch
from support.models import KINDS, agreement, noise, output_and_gradient, tiny_model, using_threads
from support.standins import overlap, seeded_ps4

from ps4_hf.backends import kernels, plain, precision, tiles
from ps4_hf.backends.choice import choose_backend
from ps4_hf.backends.threads import side_by_side
from ps4_hf.io.extras import require
from ps4_hf.model.lstm import BidirectionalLstm

CPU = torch.device("cpu")


@pytest.fixture
def small_tiles(monkeypatch):
    """So that short clips run as long ones do."""
    monkeypatch.setattr(tiles, "TILE_VALUES", 100)
    monkeypatch.setattr(plain, "CPU_PIECE_VALUES", 200)


@pytest.fixture
def any_cpu_has_bfloat16(monkeypatch):
    """Without the hardware, PyTorch's own kernels emulate it, slowly."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", precision.has_fast_bfloat16(CPU))
    monkeypatch.setattr(precision, "has_fast_bfloat16", lambda _: True)


@pytest.mark.parametrize("variant", KINDS)
@pytest.mark.parametrize(
    ("threads", "lengths"), [(1, None), (2, [1777, 4000, 3001]), (5, [4000, 300, 300]), (16, None)]
)
def test_tiles_equal_whole_layers(variant, threads, lengths, small_tiles):
    model, mixture = tiny_model(**KINDS[variant]), noise(3, 4000)
    with torch.no_grad(), using_threads(threads):
        speaker, backend = model.encode_speaker(noise(3, 3000, seed=1)), choose_backend(model, torch.float32)
        whole = model(mixture, mixture_lengths=lengths, speaker=speaker).waveform
        tiled, again = backend(mixture, speaker, lengths), backend(mixture, speaker, lengths)
        assert torch.get_num_threads() == threads
    assert agreement(tiled, whole) > 100
    assert torch.equal(tiled, again)


@pytest.mark.parametrize("lengths", [None, [1777, 4000, 3001]])
@pytest.mark.parametrize(("threads", "adapted"), [(1, False), (2, False), (5, False), (2, True)])
def test_recomputing_gives_the_same_gradients(threads, adapted, lengths, small_tiles):
    model, mixture = tiny_model().train(), noise(3, 4000)
    model.separator.blocks[0].time.rnn.weight_hh_l0.requires_grad_(False)
    if adapted:
        matrices = ["rnn.weight_ih_l0", "rnn.weight_hh_l0_reverse"]
        config = peft.LoraConfig(r=2, target_modules=["proj"], target_parameters=matrices, init_lora_weights=False)
        peft.get_peft_model(model, config)
    speaker = model.encode_speaker(noise(3, 3000, seed=1))
    _, expected = output_and_gradient(model, model(mixture, mixture_lengths=lengths, speaker=speaker).waveform)
    with using_threads(threads):
        runs = (choose_backend(model, torch.float32, "recompute")(mixture, speaker, lengths) for _ in range(2))
        (_, gradient), (_, again) = (output_and_gradient(model, waveform) for waveform in runs)
    assert agreement(gradient, expected) > 90
    assert torch.equal(gradient, again)


def test_rounding_at_the_released_size(any_cpu_has_bfloat16, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_VALUES", 1 << 17)
    model, (mixture, enrollment) = seeded_ps4(), overlap(1.25)
    inputs = mixture[16000:], enrollment[16000:24000]
    exact = model.separate(*inputs, "float32")
    assert 35 < agreement(model.separate(*inputs, "bfloat16"), exact) < 80
    assert 30 < agreement(model.separate(*inputs, "int8"), exact) < 80


@pytest.mark.parametrize("variant", KINDS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_every_dtype_runs_in_every_precision_or_is_refused(variant, dtype, any_cpu_has_bfloat16, monkeypatch):
    inputs = noise(4000).numpy(), noise(3000, seed=1).numpy()
    exact, model = tiny_model(**KINDS[variant]).separate(*inputs, "float32"), tiny_model(**KINDS[variant]).to(dtype)
    for name, tile in itertools.product(["auto", "float32", "bfloat16", "int8"], [tiles.TILE_VALUES, 100]):
        monkeypatch.setattr(tiles, "TILE_VALUES", tile)
        assert agreement(model.separate(*inputs, name), exact) > 20, name
    with pytest.raises(ValueError, match="no hardware"):
        model.separate(*inputs, "float16")
    raw = model(*(torch.from_numpy(x / np.abs(x).max())[None] for x in inputs)).waveform[0].detach()
    assert model.dtype == dtype and agreement(raw, exact) > 20


def test_threads_keep_the_order_and_read_little_ahead():
    source = itertools.count()
    with using_threads(3):
        results = side_by_side(lambda n: (n, *side_by_side(lambda _: torch.get_num_threads(), [n])), source, ahead=2)
        assert list(itertools.islice(results, 5)) == [(n, 1) for n in range(5)]
        assert next(source) == 5 + 2
        with pytest.raises(ZeroDivisionError):
            list(side_by_side(lambda n: 1 / n, [2, 1, 0, 3]))


def test_int8_products_do_not_saturate():
    """The worst case for 16-bit sums: every weight and every input is at the end of its range."""
    lstm, steps = BidirectionalLstm(32, 16).requires_grad_(False), torch.ones(5, 3, 32)
    for weight in lstm.parameters():
        if weight.ndim == 2:
            weight.fill_(0.02)
    assert agreement(kernels.Int8Lstm(lstm)(steps), lstm(steps)) > 50


@pytest.mark.parametrize("threads", [1, 4])
def test_int8_carries_its_state_between_tiles_and_follows_new_weights(threads, small_tiles):
    model, inputs = tiny_model(), (noise(2, 4000).numpy(), noise(3000, seed=1).numpy())
    for seed in (1, 2):
        model.load_state_dict(tiny_model(seed).state_dict())
        with using_threads(threads):
            assert 40 < agreement(model.separate(*inputs, "int8"), model.separate(*inputs, "float32")) < 100


def test_int8_is_refused_where_it_cannot_run():
    model, inputs = tiny_model(), (noise(1, 4000), noise(1, 3000))
    with pytest.raises(ValueError, match="can't train"):
        choose_backend(model, torch.int8, "recompute")
    with pytest.raises(ValueError, match=r"isn't supported on mps; choose from auto, float32$"):
        precision.resolve_precision("int8", torch.device("mps"))
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["proj"]))
    with pytest.raises(ValueError, match="adapter merged"):
        adapted.separate(*(x[0].numpy() for x in inputs), "int8")


def test_onnx_runtime_is_loaded_without_its_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr("importlib.import_module", lambda _: os.environ.get("ORT_DISABLE_TELEMETRY"))
    assert require("onnxruntime", "onnx") == "1"


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_any_array_reaches_the_device_as_float32_at_peak_one(dtype):
    model, seen = tiny_model(), []
    model.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    clip = np.r_[-32768, 3000 * noise(4000).numpy()].astype(dtype)[::-1]
    model.separate(clip, clip)
    assert [(x.dtype, x.abs().max()) for x in seen] == [(torch.float32, 1)]


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_precision_needs_the_hardware(native, expected, monkeypatch):
    # AVX-512 alone satisfies oneDNN, which then emulates bfloat16.
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": native})
    monkeypatch.setattr(precision, "has_onednn", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True, raising=False)
    assert precision.resolve_precision("auto", CPU) == expected
    with pytest.raises(ValueError, match="no hardware"):
        precision.resolve_precision("float16", CPU)
