import pytest
import torch
from torch.nn import functional as F

from relightlab_pix2pix.convolutions import Down, Up


@pytest.mark.parametrize("size", [(2, 2), (4, 6), (5, 3)])
@pytest.mark.parametrize(
    ("make", "name"), [(lambda: Down(5, 64), "conv2d"), (lambda: Up(64, 5, False), "conv_transpose2d")]
)
def test_the_inner_levels_products_are_torchs_convolutions(make, name, size, monkeypatch):
    torch.manual_seed(0)
    layer = make().to(memory_format=torch.channels_last)
    x = torch.randn(2, layer.in_channels, *size, requires_grad=True)

    def with_gradients(y):
        return y, *torch.autograd.grad(y.square().sum(), (x, layer.weight))

    expected = with_gradients(getattr(F, name)(x, layer.weight, stride=2, padding=1))
    monkeypatch.delattr(F, name)
    torch.testing.assert_close(with_gradients(layer(x)), expected, atol=1e-4, rtol=1e-4)
