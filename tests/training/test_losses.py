import csv

import pytest
import torch
from safetensors.torch import load_file
from support.models import agreement
from support.standins import seeded
from support.teacher_files import (
    campplus_file,  # noqa: F401
    random_whisper,
    resnet34_file,  # noqa: F401
)
from torch.nn.utils.rnn import pad_sequence

from ps4_hf import audio
from ps4_hf.teachers.resnet import ResNet34
from ps4_hf.teachers.speaker import SpeakerEncoder
from ps4_hf.teachers.whisper import Whisper
from ps4_hf.training.losses import ActivityLoss, Anchors, QualityLoss, SimilarityLoss, TranscriptLoss

# ruff: noqa: F811

NAMES = ["ce", "sim", "vad", "dnsmos"]


def noise(*shape, seed=0):
    return 0.1 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def whisper():
    return Whisper(*random_whisper())


@pytest.fixture
def per_row(request, whisper, campplus_file):
    """One of the losses, as a function of waveforms and lengths alone."""
    name, dtype = request.param if isinstance(request.param, tuple) else (request.param, torch.float32)
    if name in ("ce", "trimmed ce"):
        loss = TranscriptLoss(Whisper(*random_whisper(), trim=name != "ce")).to(dtype)
        return lambda x, lengths=None: loss(x, ["some words"] * len(x), ["en"] * len(x), lengths, "none")
    if name in ("sim", "resnet"):
        encoder = SpeakerEncoder.from_pretrained(campplus_file) if name == "sim" else SpeakerEncoder(seeded(ResNet34()))
        loss = SimilarityLoss(encoder, margin=2).to(dtype)
        enrollment, mixture = noise(2, 192 if name == "sim" else 256).to(dtype)
        return lambda x, lengths=None: loss(
            x, Anchors([enrollment] * len(x), [mixture] * len(x)), ["en"] * len(x), lengths, "none"
        )
    if name == "vad":
        return lambda x, lengths=None: ActivityLoss()(x, [[(0.1, 0.3)]] * len(x), lengths, "none")
    return lambda x, lengths=None: QualityLoss().to(dtype)(x, lengths, "none")


def gradient(loss, waveform, lengths=None):
    waveform = waveform.clone().requires_grad_()
    values = loss(waveform, lengths)
    return values.detach(), torch.autograd.grad(values.sum(), waveform)[0]


@pytest.mark.parametrize(
    ("per_row", "samples"),
    [((name, torch.float64), 90_000 if name == "dnsmos" else 8000) for name in NAMES],  # doubled into two windows
    indirect=["per_row"],
    ids=NAMES,
)
def test_gradients_equal_finite_differences(per_row, samples):
    waveform, direction, step = noise(1, samples).double(), noise(1, samples, seed=1).double(), 1e-9
    value, slopes = gradient(per_row, waveform)
    slope = (per_row(waveform + step * direction) - value).item() / step
    assert abs(slope) > 1e-4
    assert (slopes * direction).sum().item() == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(
    "per_row", [(name, torch.float64) for name in ["ce", "trimmed ce", "sim", "resnet", "vad"]], indirect=True
)
def test_a_padded_row_has_its_own_loss_and_gradient(per_row):
    batch, lengths = noise(3, 41_000).double(), [9001, 41_000, 33_333]
    values, slopes = gradient(per_row, batch, lengths)
    for row, length in enumerate(lengths):
        value, slope = gradient(per_row, batch[row, None, :length])
        assert values[row].item() == pytest.approx(value.item(), rel=1e-6)
        assert agreement(slopes[row, :length], slope[0]) > 60


@pytest.mark.parametrize("per_row", [*NAMES, "trimmed ce"], indirect=True)
def test_padding_is_ignored_and_silence_has_a_finite_gradient(per_row):
    batch = noise(2, 41_000)
    batch[0], batch[1, 40_000:] = 0, torch.nan
    values, slopes = gradient(per_row, batch, torch.tensor([41_000, 40_000]))
    assert values.isfinite().all() and slopes.isfinite().all()
    assert slopes[1, :40_000].any() and not slopes[1, 40_000:].any()
    torch.testing.assert_close(values[1:], per_row(batch[1:, :40_000]))


def test_real_teachers_prefer_the_clean_target(shared, campplus_file):
    folder = shared / "data/lossless"
    with (folder / "index.tsv").open() as file:
        words = {row["path"]: row["transcript"].capitalize() for row in csv.DictReader(file, delimiter="\t")}
    names = ["5694/5694-64025-0015.flac", "2277/2277-149896-0010.flac", "5694/5694-64029-0023.flac"]
    target, other, enrollment = (torch.from_numpy(audio.read(folder / name)) for name in names)
    delay = 4 * 16000
    target, other = pad_sequence([target, torch.cat([other[-delay // 8 :], other, other[:delay]])], batch_first=True)
    outputs, mixture, english = torch.stack([target, target + other, other]), (target + other)[None], ["en"] * 3

    similarity = SimilarityLoss(SpeakerEncoder.from_pretrained(campplus_file), margin=0.5)
    anchors = Anchors(*(3 * part for part in similarity.anchors(mixture, enrollment[None], ["en"])))
    sim = similarity(outputs, anchors, english, reduction="none")
    assert sim[1].item() == pytest.approx(0.5, abs=1e-5)
    transcript = TranscriptLoss(Whisper.from_pretrained("openai/whisper-tiny"))
    ce = transcript(outputs, [words[names[0]]] * 3, english, reduction="none")
    vad = ActivityLoss()(outputs, [[(0, 5.065)]] * 3, reduction="none")
    for clean, mixed, wrong in (ce, sim, vad):
        assert clean < min(mixed, wrong) - 0.05
    # DNSMOS can't know who is wanted, so only the overlap should bother it.
    clean, mixed = QualityLoss()(outputs[:2, :80_000], reduction="none")
    assert clean < mixed - 0.05


def test_the_activity_loss_equals_the_authors(shared):
    vectors = load_file(shared / "reference/vectors.safetensors")
    loss = ActivityLoss()(vectors["read.mixture"][None], [[[0, 1.234], [2.5, 3.75]]])
    torch.testing.assert_close(loss, vectors["read.mixture.vad_loss"][0])


def test_rows_that_whisper_cannot_take_are_skipped_and_counted(whisper):
    loss, waveform = TranscriptLoss(whisper), noise(1, 100 * 16000).expand(5, -1).requires_grad_()
    texts = ["cut words", "a" + " a" * 444, " ", "kept", "a" + " a" * 443]
    mean = loss(waveform, texts, ["en"] * 5, [100 * 16000, 8000, 8000, 30 * 16000, 8000])
    assert loss.skipped == {"long_audio": 1, "long_transcript": 1, "no_transcript": 1}
    kept = loss(waveform[3:], texts[3:], ["en"] * 2, [30 * 16000, 8000], "none")
    torch.testing.assert_close(mean, kept.mean())
    assert torch.autograd.grad(mean, waveform)[0].any(1).tolist() == [False, False, False, True, True]
    nothing = loss(waveform[:1], texts[:1], ["en"])
    assert nothing == 0 and not torch.autograd.grad(nothing, waveform)[0].any()


def test_each_row_meets_its_own_languages_encoder(campplus_file, resnet34_file):
    encoders = {
        "zh": SpeakerEncoder.from_pretrained(campplus_file),
        "en": SpeakerEncoder.from_pretrained(resnet34_file),
    }
    loss, waveform, languages = SimilarityLoss(encoders), noise(3, 4000), ["en", "zh", "en"]
    for row, language, embedding in zip(waveform, languages, loss.embed(waveform, languages), strict=True):
        torch.testing.assert_close(embedding, encoders[language](row[None])[0], atol=1e-3, rtol=1e-4)
    with pytest.raises(ValueError, match="no speaker encoder for 'de'"):
        loss.embed(waveform, ["de"] * 3)
    with pytest.raises(ValueError, match="languages must be a list"):
        loss.embed(waveform[:2], "en")
