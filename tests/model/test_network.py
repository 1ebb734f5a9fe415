"""The network: equal to the authors', and the same for a row of a padded batch as for that clip alone."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support.models import KINDS, agreement, noise, output_and_gradient, reference_module, tiny_model
from support.standins import overlap, seeded_ps4

from ps4_hf import PS4Config, PS4Extractor
from ps4_hf.loading import released
from ps4_hf.model import features, lstm
from ps4_hf.model.cues import EncodedSpeaker

EXPECTED = load_file(Path(__file__).with_name("expected.safetensors"))["waveform"]  # of `seeded_ps4` on `CLIPS`
CLIPS = torch.from_numpy(overlap(1.5)[0][16000:]), torch.from_numpy(overlap(1.5)[1][:24000])
LENGTHS, ENROLLED = [1777, 5000, 3001, 1777], [2500, 6000, 4001, 6000]


def test_the_released_size_gives_the_expected_output():
    with torch.no_grad():
        assert agreement(seeded_ps4()(*(clip[None] for clip in CLIPS)).waveform[0], EXPECTED) > 80


def test_the_expected_output_is_the_authors(shared, released_state):
    ours, theirs = seeded_ps4().state_dict(), released_state("ps4")
    for key, tensor in theirs.items():
        theirs[key] = ours.get(released._rename(key, first_block=1), tensor).view_as(tensor)
    with torch.no_grad():
        assert agreement(reference_module(shared, "baseline").Baseline(theirs)(*CLIPS), EXPECTED) > 80


@pytest.mark.parametrize("clip", ["read", "meeting"])
def test_float32_matches_the_authors(released_ps4, vectors, clip):
    model = PS4Extractor.from_pretrained(released_ps4)
    with torch.no_grad():
        output = model(vectors[f"{clip}.mixture"][None], vectors[f"{clip}.enrollment"][None]).waveform[0]
    assert agreement(output, vectors[f"{clip}.ps4"]) > 80


def test_kaldi_features_match(vectors):
    fbank = features.kaldi_fbank(vectors["read.enrollment"][None])[0]
    assert torch.allclose(fbank - fbank.mean(0), vectors["read.enrollment.fbank"], atol=2e-3)


@pytest.mark.parametrize("variant", KINDS)
def test_a_padded_batch_is_one_pass_that_equals_its_clips_alone(variant):
    model, passes = tiny_model(**KINDS[variant], freeze_speaker_encoder=False), []
    mixture, enrollment = noise(4, 5000), noise(4, 6000, seed=1)
    alone = []
    for row, (n, m) in enumerate(zip(LENGTHS, ENROLLED, strict=True)):
        output = model(mixture[row, None, :n], enrollment[row, None, :m]).waveform[0]
        alone.append(torch.nn.functional.pad(output, (0, 5000 - n)))
    expected, expected_gradient = output_and_gradient(model, torch.stack(alone))
    for part in (model.separator, model.speaker_encoder):
        part.register_forward_hook(lambda part, *_: passes.append(part))
    batch, gradient = output_and_gradient(model, model(mixture, enrollment, LENGTHS, torch.tensor(ENROLLED)).waveform)
    assert passes == [model.speaker_encoder, model.separator]
    assert min(map(agreement, batch, expected)) > 80 and agreement(gradient, expected_gradient) > 60
    assert not batch[0, LENGTHS[0] :].any()


def test_padding_stays_out_of_a_learning_encoders_statistics():
    results = []
    for width in (3000, 6000):  # the first has no padding, and so runs PyTorch's own batch norm
        model = tiny_model(freeze_speaker_encoder=False).train()
        embedding = model.encode_speaker(noise(3, 6000)[:, :width], [3000] * 3).embedding
        statistics = torch.cat([buffer.flatten() for buffer in model.speaker_encoder.buffers()])
        results.append([*output_and_gradient(model, embedding), statistics])
    assert min(map(agreement, *results)) > 70


@pytest.mark.parametrize("variant", KINDS)
def test_an_encoded_speaker_replaces_the_enrollment(variant):
    model, mixture, enrollments = tiny_model(**KINDS[variant]), noise(2, 4000), [noise(1, 2500), noise(1, 6000, seed=1)]
    with torch.no_grad():
        speaker = EncodedSpeaker.join([model.encode_speaker(enrollment) for enrollment in enrollments])
        for row, output in enumerate(model(mixture, speaker=speaker).waveform):
            assert agreement(output, model(mixture[row, None], enrollments[row]).waveform[0]) > 80


@pytest.mark.parametrize(("n_fft", "hop", "samples"), [(512, 128, 3000), (768, 384, 3071), (256, 100, 999)])
def test_the_transforms_equal_pytorchs(n_fft, hop, samples):
    waveform, window = noise(2, samples), torch.hann_window(n_fft)
    spectrum = torch.stft(waveform, n_fft, hop, window=window, return_complex=True)
    torch.testing.assert_close(features.stft(waveform, n_fft, hop), spectrum.mT)
    changed = spectrum * noise(*spectrum.shape, seed=1)
    expected = torch.istft(changed, n_fft, hop, window=window, length=samples)
    assert agreement(features.istft(changed.mT, n_fft, hop, samples), expected) > 100


def test_the_lstm_equals_pytorchs_also_with_its_weights_laid_out_for_cudnn():
    ours, theirs, steps = lstm.BidirectionalLstm(5, 4), torch.nn.LSTM(5, 4, bidirectional=True), noise(7, 3, 5)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(steps), theirs(steps)[0])
    weights = list(theirs.parameters())
    views = lstm.in_one_buffer(weights)
    torch.testing.assert_close(views, weights)
    assert [view.storage_offset() for view in views] == [0, 80, 288, 304, 144, 224, 320, 336]


def test_a_loaded_model_runs_its_lstms_in_the_mode_in_which_cudnn_has_gradients(monkeypatch):
    model, modes, run = tiny_model(num_blocks=1).eval(), [], torch.lstm
    monkeypatch.setattr(torch, "lstm", lambda *arguments: modes.append(arguments[6]) or run(*arguments))
    for gradients in (True, False):
        with torch.set_grad_enabled(gradients):
            model(noise(1, 4000), noise(1, 3000))
    assert modes == [True, True, False, False]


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
