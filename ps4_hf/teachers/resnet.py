"""WeSpeaker's ResNet34. Attribute names are its checkpoints' keys; maps are [batch, channels, mels, frames].

`lengths` counts each row's own frames. Past them every map is zero, as a convolution's own padding would be.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ..model.padding import fill_padding, own_mean, own_variance

MELS = 80
VARIANCE_FLOOR = 1e-7


def pool_statistics(x: Tensor, lengths: Tensor | None = None) -> Tensor:
    """[batch, features, frames] to [batch, 2 * features]: the means, then the deviations."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    return torch.cat([own_mean(x, lengths), (own_variance(x, lengths) + VARIANCE_FLOOR).sqrt()], dim=1)[..., 0]


def strided(lengths: Tensor | None, stride: int) -> Tensor | None:
    """The frames that a padded convolution of this stride leaves of each row."""
    return None if lengths is None else (lengths + stride - 1) // stride


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1: nn.Module = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2: nn.Module = nn.BatchNorm2d(outputs)
        self.shortcut = nn.Sequential()
        if stride != (1, 1):
            self.shortcut.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        lengths = strided(lengths, self.conv1.stride[1])
        y = fill_padding(self.bn1(self.conv1(x)).relu_(), lengths)
        return fill_padding(self.bn2(self.conv2(y)).add_(self.shortcut(x)).relu_(), lengths), lengths


def stage(inputs: int, outputs: int, blocks: int, stride: tuple[int, int]) -> nn.ModuleList:
    rest = (ResidualBlock(outputs, outputs) for _ in range(blocks - 1))
    return nn.ModuleList([ResidualBlock(inputs, outputs, stride), *rest])


def fold_norms(network: nn.Module) -> None:
    """Merge each loaded `bnN` into its `convN`, which saves a pass over every map and a copy for the gradient."""
    for module in list(network.modules()):
        for conv, norm in (("conv1", "bn1"), ("conv2", "bn2")):
            if hasattr(module, norm):
                setattr(module, conv, fuse_conv_bn_eval(getattr(module, conv), getattr(module, norm)))
                setattr(module, norm, nn.Identity())


class ResNet34(nn.Module):
    window = "hamming"

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 32, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(32)
        self.layer1 = stage(32, 32, 3, (1, 1))
        self.layer2 = stage(32, 64, 4, (2, 2))
        self.layer3 = stage(64, 128, 6, (2, 2))
        self.layer4 = stage(128, 256, 3, (2, 2))
        self.seg_1 = nn.Linear(2 * 256 * MELS // 8, 256)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """[batch, frames, mels] to [batch, 256]."""
        x = self.bn1(self.conv1(features.mT[:, None])).relu_()
        x = fill_padding(x, lengths).contiguous(memory_format=torch.channels_last)
        for block in (*self.layer1, *self.layer2, *self.layer3, *self.layer4):
            x, lengths = block(x, lengths)
        return self.seg_1(pool_statistics(x.flatten(1, 2), lengths))
