import pytest
import torch

from ps4_hf.teachers import winograd
from ps4_hf.teachers.dnsmos import Dnsmos


def outcomes(module, x, monkeypatch):
    """The output and a gradient, directly and then in tiles."""
    for pays in (False, True):
        monkeypatch.setattr(winograd, "pays", lambda pays=pays: pays)
        output = module(x.requires_grad_())
        yield output, torch.autograd.grad(output.square().sum(), x)[0]


@pytest.mark.parametrize(("frames", "bins"), [(18, 6), (41, 23)])
def test_tiles_give_the_direct_convolution_and_its_gradient(frames, bins, monkeypatch):
    torch.manual_seed(0)
    layer = winograd.WinogradConv(5, 7, 3, padding=1).requires_grad_(False)
    direct, tiled = outcomes(layer, torch.randn(1, 5, frames, bins), monkeypatch)
    torch.testing.assert_close(tiled, direct, atol=2e-4, rtol=0)
    assert not torch.equal(tiled[0], direct[0])


def test_dnsmos_scores_and_teaches_the_same_either_way(monkeypatch):
    torch.manual_seed(0)
    (scores, slope), (tiled_scores, tiled_slope) = outcomes(Dnsmos(), 0.1 * torch.randn(1, 80_000), monkeypatch)
    torch.testing.assert_close(tiled_scores, scores, atol=1e-4, rtol=0)
    assert torch.cosine_similarity(slope, tiled_slope) > 0.999
