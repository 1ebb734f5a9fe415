"""What each scoring model makes of one 16 kHz array. The command and the `evaluate` modules both go through here."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ..annotations.timeline import Span
from ..audio import Samples
from ..teachers.dnsmos import Dnsmos
from ..teachers.speaker import SpeakerEncoder
from ..teachers.vad import FireRedVad
from .signals import at_peak


def embedding(encoder: SpeakerEncoder, samples: Samples) -> Samples:
    with _exact_input(encoder, samples) as waveform:
        return encoder(waveform)[0].numpy(force=True)


def cosine(first: Samples, second: Samples) -> float:
    return torch.cosine_similarity(torch.tensor(first).double(), torch.tensor(second).double(), dim=0).item()


def quality(dnsmos: Dnsmos, samples: Samples) -> dict[str, float]:
    """DNSMOS at the clip's own level."""
    with _exact_input(dnsmos, samples) as waveform:
        scores = [*dnsmos(waveform)[0].tolist(), dnsmos.p808(waveform).item()]
    return dict(zip(("sig", "bak", "ovrl", "p808"), scores, strict=True))


def speech(vad: FireRedVad, samples: Samples) -> list[Span]:
    """Where there is speech, once the clip is at the challenge's peak."""
    return vad(at_peak(samples))


@contextmanager
def _exact_input(model: nn.Module, samples: Samples) -> Iterator[Tensor]:
    """A batch of one on the model's device, to be scored in true float32 even inside a mixed-precision loop."""
    device = next(model.parameters()).device
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        yield torch.tensor(samples[np.newaxis], dtype=torch.float32, device=device)
