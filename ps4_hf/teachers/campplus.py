"""CAM++ (Wang et al., 2023). Attribute names are its checkpoints' keys; activations are [batch, channels, frames]."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..model.padding import fill_padding, own_mean
from .resnet import MELS, pool_statistics, stage, strided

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

    def forward(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        x = self.bn1(self.conv1(features.mT[:, None])).relu_()
        x = fill_padding(x, lengths).contiguous(memory_format=torch.channels_last)
        for block in (*self.layer1, *self.layer2):
            x, _ = block(x, lengths)
        return fill_padding(self.bn2(self.conv2(x)).relu_().flatten(1, 2), lengths)


class ContextMask(nn.Module):
    """A convolution, gated by the mean of the whole clip plus that of each frame's segment."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.linear_local = nn.Conv1d(BOTTLENECK, GROWTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.linear1 = nn.Conv1d(BOTTLENECK, BOTTLENECK // 2, 1)
        self.linear2 = nn.Conv1d(BOTTLENECK // 2, GROWTH, 1)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        x, own = fill_padding(x, lengths), fill_padding(torch.ones_like(x[:, :1]), lengths)
        means, shares = (F.avg_pool1d(part, SEGMENT_FRAMES, ceil_mode=True) for part in (x, own))
        context = own_mean(x, lengths) + means / shares.clamp(min=1 / SEGMENT_FRAMES)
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

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        for layer in self.values():
            first, bottleneck, second, context_mask = layer.children()
            x = torch.cat([x, context_mask(second(bottleneck(first(x))), lengths)], dim=1)
        return x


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
        self.xvector = _named(**layers, out_nonlinear=_activation(channels), dense=dense)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[batch, frames, mels] to [batch, 192]."""
        *layers, dense = self.xvector
        x, lengths = self.head(features, lengths), strided(lengths, 2)  # the first of these layers halves the frames
        for layer in layers:
            x = layer(x, lengths) if isinstance(layer, DenseBlock) else layer(x)
        return dense(pool_statistics(x, lengths)[..., None])[..., 0]
