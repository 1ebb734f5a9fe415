"""The network: equal to the authors', and the same however it is run."""

import contextlib

import pytest
import torch
from models import agreement, tiny_model

from ps4_hf import PS4Config, PS4Extractor, features
from ps4_hf.model import precision, recomputation, separator, tiling

VARIANTS = {
    "ps4": {},
    "tfmap": {"input_channels": ["real", "imag", "tf_map"], "speaker_cue": "context", "speaker_features": "kaldi"},
    "mini": {"input_channels": ["magnitude", "tf_map"], "compression": 0.3, "fused_blocks": 2},
}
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


@pytest.mark.parametrize("variant", VARIANTS)
def test_padded_rows_equal_the_clips_alone(variant):
    model = tiny_model(**VARIANTS[variant])
    mixture, enrollment = noise(4, 5000), noise(4, 6000, seed=1)
    lengths, enrolled = torch.tensor([5000, 1777, 3001, 1777]), torch.tensor([2500, 6000, 4001, 6000])
    with torch.no_grad():
        batch = model(mixture, enrollment, lengths, enrolled).waveform
        for row, (n, m) in enumerate(zip(lengths, enrolled, strict=True)):
            alone = model(mixture[row, None, :n], enrollment[row, None, :m]).waveform[0]
            assert agreement(batch[row, :n], alone) > 80
            assert not batch[row, n:].any()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("threads", "samples"), [(1, 4000), (2, 4111), (5, 4000), (16, 256)])
def test_threaded_tiles_equal_whole_layers(variant, threads, samples, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 100)
    model, inputs = tiny_model(**VARIANTS[variant]), (noise(2, samples), noise(2, 3000, seed=1))
    whole, before = model(*inputs).waveform.detach(), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.no_grad():
            tiled, again = model(*inputs).waveform, model(*inputs).waveform
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert agreement(tiled, whole) > 100
    assert torch.equal(tiled, again)


@pytest.mark.parametrize("threads", [1, 3, None])
def test_recomputed_tiles_give_the_same_gradients(threads, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_VALUES", 200)
    monkeypatch.setattr(recomputation, "TILE_VALUES", 200)
    monkeypatch.setattr(recomputation, "TIME_TILE_VALUES", 200)
    if threads:
        threaded = tiling.Threaded()
        threaded.threads = threads
        monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
        monkeypatch.setattr(recomputation, "Threaded", lambda: threaded)
    else:  # as with adapters, or on a GPU
        monkeypatch.setattr(separator, "RecomputedInThreads", recomputation.Recomputed)
    gradients = []
    for recompute in (False, True):
        model = tiny_model().train()
        model.separator.blocks[0].time.rnn.weight_hh_l0.requires_grad_(False)
        if recompute:
            model.activation_checkpointing_enable()
        model(noise(2, 4000), noise(2, 3000, seed=1)).waveform.square().sum().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad]))
    assert agreement(*gradients) > 90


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
