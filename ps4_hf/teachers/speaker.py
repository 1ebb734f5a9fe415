"""The speaker encoders behind the similarity loss and metric."""

import os
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils import convert_conv2d_weight_memory_format

from ..audio import SAMPLE_RATE
from ..loading.released import read_tensors
from ..model.features import KALDI_FRAME, KALDI_HOP, kaldi_fbank, kaldi_frames
from ..model.padding import Lengths, fill_padding, lengths_if_padded, own_mean, row_lengths
from .campplus import CamPlusPlus
from .frozen import Frozen
from .loading import model_files
from .resnet import MELS, ResNet34, fold_norms

DEFAULT_SOURCES = {
    "en": "Wespeaker/wespeaker-voxceleb-resnet34-LM",
    "zh": "Wespeaker/wespeaker-cnceleb-resnet34-LM",
}
# What WeSpeaker and the makers of CAM++ call their files.
WEIGHT_FILES = ("avg_model", "avg_model.pt", "model_5.pt", "campplus_cn_common.bin", "campplus_cn_en_common.pt")
NETWORKS: dict[str, type[ResNet34 | CamPlusPlus]] = {
    "seg_1.weight": ResNet34,
    "xvector.dense.linear.weight": CamPlusPlus,
}
MIN_SAMPLES = KALDI_FRAME + 8 * KALDI_HOP  # ResNet34 keeps every eighth frame, and a deviation needs two


def default_source(language: str) -> str:
    """The benchmark's encoder for a language: CN-Celeb's for Chinese, and multilingual VoxCeleb's for any other."""
    return DEFAULT_SOURCES.get(language, DEFAULT_SOURCES["en"])


class SpeakerEncoder(Frozen):
    """A frozen ResNet34 or CAM++ with its features, differentiable down to the waveform."""

    def __init__(self, network: ResNet34 | CamPlusPlus) -> None:
        super().__init__()
        fold_norms(network.eval())
        self.network = convert_conv2d_weight_memory_format(network, torch.channels_last)
        self.freeze()

    @classmethod
    def from_pretrained(cls, source: str | os.PathLike[str]) -> Self:
        """Load a checkpoint file, or one of `WEIGHT_FILES` from a folder or a Hub repository."""
        path = _weights_file(source)
        state = read_tensors(path)
        kinds = [kind for key, kind in NETWORKS.items() if isinstance(state, dict) and key in state]
        if not kinds:
            raise ValueError(f"{path}: the weights are neither WeSpeaker's ResNet34 nor CAM++")
        network = kinds[0]()
        try:  # `projection` is the classifier that the encoder was trained with
            network.load_state_dict({key: value for key, value in state.items() if not key.startswith("projection.")})
        except RuntimeError as error:
            raise ValueError(f"{path}: the weights don't fit {kinds[0].__name__}: {str(error)[:300]}") from error
        return cls(network)

    def forward(self, waveform: Tensor, lengths: Lengths = None) -> Tensor:
        """[batch, samples] in [-1, 1] to [batch, embedding], not normalised."""
        shortest = min(row_lengths(waveform, lengths))
        if shortest < MIN_SAMPLES:
            seconds, least = shortest / SAMPLE_RATE, MIN_SAMPLES / SAMPLE_RATE
            raise ValueError(f"the audio lasts {seconds:g} s, but a speaker embedding needs {least:g} s")
        own = lengths_if_padded(waveform, lengths)
        frames = kaldi_frames(own)
        features = kaldi_fbank(fill_padding(waveform, own), MELS, self.network.window)
        centred = fill_padding(features - own_mean(features, frames, dim=1), frames, dim=1)
        return self.network(centred, frames).to(waveform.dtype)


def _weights_file(source: str | os.PathLike[str]) -> Path:
    path = model_files(source, "speaker model", WEIGHT_FILES)
    if path.is_file():
        return path
    for name in WEIGHT_FILES:
        if (path / name).is_file():
            return path / name
    raise ValueError(f"speaker model {source}: it has none of {', '.join(WEIGHT_FILES)}; name the file itself")
