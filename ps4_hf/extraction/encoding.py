"""Between the network's `EncodedSpeaker` and a saved speaker: its arrays, and which encoders they suit."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from ..io.provenance import bytes_digest, digest
from ..model.cues import EncodedSpeaker
from ..model.network import PS4Network

FRAME_ARRAYS = ("context", "magnitudes")


def to_arrays(encoded: EncodedSpeaker) -> dict[str, np.ndarray]:
    """A batch of one, without padding. Attention ignores the frames' order, so they are sorted, to hide the words."""
    arrays = {"embedding": encoded.embedding[0].float().numpy(force=True)}
    for name in FRAME_ARRAYS:
        batch, mask = getattr(encoded, name), getattr(encoded, f"{name}_mask")
        if batch is not None:
            frames = batch[mask].float().numpy(force=True)
            arrays[name] = frames[frames[:, -1].argsort(kind="stable")]
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray], device: torch.device) -> EncodedSpeaker:
    parts = {}
    for name in FRAME_ARRAYS:
        if name in arrays:
            parts[name] = torch.tensor(arrays[name][None], device=device)
            parts[f"{name}_mask"] = torch.ones(1, len(arrays[name]), dtype=torch.bool, device=device)
    return EncodedSpeaker(torch.tensor(arrays["embedding"][None], device=device), **parts)


def encoder_fingerprints(model: PS4Network) -> list[str]:
    """Of all that `encode_speaker` depends on. Training the separator leaves them as they are."""
    config = model.config
    cues = config.speaker_cue, "tf_map" in config.input_channels
    return fingerprints(model.speaker_encoder, config.speaker_features, config.n_fft, config.hop_length, *cues)


def fingerprints(encoder: nn.Module, *settings: object) -> list[str]:
    """One for the weights rounded to each half precision, so that a model loaded in either shares one with float32."""
    weights = [weight.cpu() for _, weight in sorted(encoder.state_dict().items()) if weight.is_floating_point()]
    found = []
    for dtype in (torch.bfloat16, torch.float16):
        rounded = (weight.to(dtype).flatten().view(torch.uint8).numpy().data for weight in weights)
        found.append(digest(bytes_digest(rounded), *settings))
    return found
