"""Seeded networks of each released kind, small enough to export and serve in a test, and voices to run them on."""

import torch

from ps4_hf import PS4Config, PS4Extractor, audio
from ps4_hf.pretrained import VOICES_FOLDER

SIZES = {
    "band_widths": [57, 200],
    "hidden_size": 8,
    "lstm_size": 8,
    "num_blocks": 1,
    "mask_sizes": [8],
    "speaker_channels": 16,
    "speaker_embedding_size": 8,
}
KINDS = {
    "ps4": {},
    "bsrnn_emb": {"speaker_features": "kaldi"},
    "bsrnn_tfmap": {
        "speaker_features": "kaldi",
        "speaker_cue": "context",
        "input_channels": ["real", "imag", "tf_map"],
    },
}
ENROLLMENT = VOICES_FOLDER / "john/enrollment.flac"


def small_model(kind="ps4"):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = PS4Extractor(PS4Config(**SIZES, **KINDS[kind])).eval()
        torch.nn.init.normal_(model.separator.fusions[0].gain.weight, std=3)  # a new model ignores the enrollment
    return model


def two_voices(seconds=2.0):
    """john's speech, and its mixture with another voice."""
    john, other = (audio.read(VOICES_FOLDER / name / "speech.flac", end=seconds) for name in ("john", "ljspeech"))
    return john / 2, (john + other) / 2
