"""Winograd's 3x3 convolution (Lavin and Gray, 2016), for scoring on a CPU.

DNSMOS spends two thirds of its time in two wide convolutions, which torch already runs at the CPU's peak. Computing
them in tiles of 6x6 outputs takes a fifth of the multiplications. There is no gradient, so training doesn't use this.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # at which the polynomials are multiplied, beside infinity
INPUTS, OUTPUTS = len(POINTS) + 1, len(POINTS) - 1  # a tile's side
ROWS_AT_ONCE = 3  # of tiles, so that the intermediate values stay in the cache


def _evaluation(terms: int) -> Tensor:
    """[points, terms]: a polynomial's coefficients to its values."""
    powers = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([powers, torch.eye(terms, dtype=torch.float64)[-1:]])


class WinogradConv(nn.Module):
    """Stands in for a 3x3 convolution with a padding of 1."""

    def __init__(self, direct: nn.Conv2d) -> None:
        super().__init__()
        self.direct, self.bias = direct, 0.0 if direct.bias is None else direct.bias.detach()
        self.spread, self.gather = _evaluation(INPUTS).inverse().T.float(), _evaluation(OUTPUTS).T.float()
        kernels = torch.einsum("it,jf,octf->jico", _evaluation(3), _evaluation(3), direct.weight.double())
        self.kernels = kernels.flatten(0, 1).float().contiguous()

    def forward(self, maps: Tensor) -> Tensor:
        """[1, channels, frames, bins], best with the channels last in memory."""
        batch, channels, frames, bins = maps.shape
        if batch != 1 or frames < ROWS_AT_ONCE * OUTPUTS:
            return self.direct(maps)
        rows, columns = -(-frames // OUTPUTS), -(-bins // OUTPUTS)
        result = maps.new_empty(rows, OUTPUTS, columns * OUTPUTS * self.direct.out_channels)
        for row in range(0, rows, ROWS_AT_ONCE):
            out = result[row : row + ROWS_AT_ONCE]
            count, first, stop = len(out), row * OUTPUTS - 1, (row + len(out)) * OUTPUTS + 1
            margins = (0, 0, 1, OUTPUTS * columns + 1 - bins, max(0, -first), max(0, stop - frames))
            padded = F.pad(maps[0, :, max(0, first) : stop].permute(1, 2, 0), margins)
            strip = padded.flatten(1).unfold(0, INPUTS, OUTPUTS).mT
            x = torch.bmm(self.spread.expand(count, -1, -1), strip).view(count, INPUTS, -1, channels)
            x = self.spread @ x.unfold(2, INPUTS, OUTPUTS).permute(4, 1, 0, 2, 3).reshape(INPUTS, -1)
            x = torch.bmm(x.view(INPUTS**2, -1, channels), self.kernels)
            x[INPUTS + 1] += self.bias  # every output takes the value at the point (1, 1) once
            x = (self.gather @ x.view(INPUTS, -1)).view(OUTPUTS, INPUTS, count, columns, -1)
            torch.bmm(self.gather.expand(count, -1, -1), x.permute(2, 1, 3, 0, 4).reshape(count, INPUTS, -1), out=out)
        return result.view(1, rows * OUTPUTS, columns * OUTPUTS, -1)[:, :frames, :bins].permute(0, 3, 1, 2)
