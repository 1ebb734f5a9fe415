"""CAM++ (Wang et al., 2023). Attribute names are its checkpoints' keys; activations are [batch, channels, frames]."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .resnet import MELS, pool_statistics, stage

BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, dilation
HEAD_CHANNELS, BOTTLENECK, GROWTH, EMBEDDING_SIZE = 32, 128, 32, 192
SEGMENT_FRAMES = 100


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _activation(channels: int) -> nn.Sequential:
    return _named(batchnorm=nn.BatchNorm1d(channels), relu=nn.ReLU(inplace=True))


class Head(nn.Module):
    """Two-dimensional convolutions that shrink the mel axis eightfold."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, HEAD_CHANNELS, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(HEAD_CHANNELS)
        self.layer1 = stage(HEAD_CHANNELS, HEAD_CHANNELS, 2, (2, 1))
        self.layer2 = stage(HEAD_CHANNELS, HEAD_CHANNELS, 2, (2, 1))
        self.conv2 = nn.Conv2d(HEAD_CHANNELS, HEAD_CHANNELS, 3, (2, 1), padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(HEAD_CHANNELS)

    def forward(self, features: Tensor) -> Tensor:
        x = self.bn1(self.conv1(features.mT[:, None])).relu_().contiguous(memory_format=torch.channels_last)
        return self.bn2(self.conv2(self.layer2(self.layer1(x)))).relu_().flatten(1, 2)


class ContextMask(nn.Module):
    """A convolution, gated by the mean of the whole clip plus that of each frame's segment."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.linear_local = nn.Conv1d(BOTTLENECK, GROWTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.linear1 = nn.Conv1d(BOTTLENECK, BOTTLENECK // 2, 1)
        self.linear2 = nn.Conv1d(BOTTLENECK // 2, GROWTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        context = x.mean(2, keepdim=True) + F.avg_pool1d(x, SEGMENT_FRAMES, ceil_mode=True)
        gate = self.linear2(self.linear1(context).relu()).sigmoid()
        return self.linear_local(x) * gate.repeat_interleave(SEGMENT_FRAMES, dim=2)[..., : x.shape[2]]


class DenseBlock(nn.ModuleDict):
    def __init__(self, inputs: int, layers: int, dilation: int) -> None:
        super().__init__()
        for index in range(layers):
            channels = inputs + index * GROWTH
            self[f"tdnnd{index + 1}"] = _named(
                nonlinear1=_activation(channels),
                linear1=nn.Conv1d(channels, BOTTLENECK, 1, bias=False),
                nonlinear2=_activation(BOTTLENECK),
                cam_layer=ContextMask(dilation),
            )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.values():
            x = torch.cat([x, layer(x)], dim=1)
        return x


class Statistics(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return pool_statistics(x)[..., None]


class CamPlusPlus(nn.Module):
    window = "povey"

    def __init__(self) -> None:
        super().__init__()
        self.head = Head()
        channels = BOTTLENECK
        stem = nn.Conv1d(HEAD_CHANNELS * MELS // 8, channels, 5, stride=2, padding=2, bias=False)
        layers: dict[str, nn.Module] = {"tdnn": _named(linear=stem, nonlinear=_activation(channels))}
        for number, (depth, dilation) in enumerate(BLOCKS, 1):
            layers[f"block{number}"] = DenseBlock(channels, depth, dilation)
            grown = channels + depth * GROWTH
            channels = grown // 2
            halve = nn.Conv1d(grown, channels, 1, bias=False)
            layers[f"transit{number}"] = _named(nonlinear=_activation(grown), linear=halve)
        dense = _named(
            linear=nn.Conv1d(2 * channels, EMBEDDING_SIZE, 1, bias=False),
            nonlinear=_named(batchnorm=nn.BatchNorm1d(EMBEDDING_SIZE, affine=False)),
        )
        self.xvector = _named(**layers, out_nonlinear=_activation(channels), stats=Statistics(), dense=dense)

    def forward(self, features: Tensor) -> Tensor:
        """[batch, frames, mels] to [batch, 192]."""
        return self.xvector(self.head(features))[..., 0]
