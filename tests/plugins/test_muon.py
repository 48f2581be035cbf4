from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from relightlab.interfaces.optimizer import OptimizerSettings
from relightlab_optimizers import Muon

aten = torch.ops.aten


def optimizer_of(model, weight_decay=0.0, **settings):
    group = {"params": list(model.parameters()), "lr": 0.1, "weight_decay": weight_decay}
    (optimizer,) = Muon(OptimizerSettings(**settings)).create([group], model)
    return optimizer


def update_of(layer, gradient, **settings):
    """The first step's change as a matrix, without its rate."""
    nn.init.zeros_(layer.weight).grad = gradient.clone()
    optimizer_of(layer, **settings).step()
    return layer.weight.detach().flatten(1) / -0.02


def newton_schulz(matrix):
    """As published, on the whole matrix, and in float64."""
    x = matrix.double() / matrix.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x.float() * max(x.shape) ** 0.5


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_three_steps_are_the_published_ones(layout):
    layers = [nn.Conv2d(5, 7, 3, bias=False), nn.ConvTranspose2d(9, 4, 2, bias=False)]
    layers += [nn.Linear(3, 40, bias=False), nn.Linear(30, 20, bias=False)]
    model = nn.ModuleList(layers).to(memory_format=layout)
    expected, optimizer = deepcopy(model).requires_grad_(False), optimizer_of(model, weight_decay=0.5)
    momenta = [torch.zeros_like(weight) for weight in model.parameters()]
    for _ in range(3):
        for weight, twin, momentum in zip(model.parameters(), expected.parameters(), momenta, strict=True):
            weight.grad = torch.randn_like(weight)
            momentum.mul_(0.9).add_(weight.grad)
            update = newton_schulz((weight.grad + 0.9 * momentum).flatten(1))
            twin.mul_(0.95).sub_(0.02 * update.view(twin.shape))
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("rows", [12, 24])
def test_the_update_points_along_the_polar_factor(rows):
    gradient = torch.randn(rows, 8)
    u, _, vt = torch.linalg.svd(gradient, full_matrices=False)
    inner = u.T @ update_of(nn.Linear(8, rows, bias=False), gradient) @ vt.T / rows**0.5
    assert torch.allclose(inner, inner.diag().diag(), atol=1e-4)
    assert inner.diag().min() > 0.65 and inner.diag().max() < 1.25


@pytest.mark.parametrize(
    ("inputs", "outputs", "groups", "block_rows", "blocks"),
    [
        (64, 32, 1, None, 1),
        (64, 32, 2, None, 2),
        (64, 32, 1, 8, 4),
        (64, 32, 1, 6, 4),
        (64, 60, 2, 8, 6),
        (64, 31, 1, 8, 1),
        (12, 32, 1, 8, 1),
    ],
)
def test_groups_and_blocks_are_matrices_of_their_own(inputs, outputs, groups, block_rows, blocks):
    layer = nn.Conv2d(inputs, outputs, 1, groups=groups, bias=False)
    gradient = torch.randn_like(layer.weight)
    expected = torch.cat([newton_schulz(block) for block in gradient.flatten(1).chunk(blocks)])
    assert torch.allclose(update_of(layer, gradient, block_rows=block_rows), expected, atol=1e-3)


def test_a_gradient_of_zero_changes_nothing():
    assert not update_of(nn.Linear(8, 4, bias=False), torch.zeros(4, 8)).any()


class Tf32(TorchDispatchMode):
    """Rounds the factors of every product of matrices to ten bits, as a GPU may."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation.overloadpacket in (aten.bmm, aten.baddbmm, aten.baddbmm_):
            rounded = ((x.view(torch.int32) + 0x1000) & ~0x1FFF for x in args[-2:])
            args = (*args[:-2], *(x.view(torch.float32) for x in rounded))
        return operation(*args, **kwargs or {})


@pytest.fixture
def tf32_allowed():
    chosen, torch.backends.cuda.matmul.fp32_precision = torch.backends.cuda.matmul.fp32_precision, "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = chosen


def test_tf32_does_not_blow_up_a_gradient_of_low_rank(tf32_allowed):
    for _ in range(5):
        gradient = torch.linalg.qr(torch.randn(16, 16)).Q / torch.arange(1, 17) ** 3 @ torch.randn(16, 400)
        with Tf32():
            update = update_of(nn.Linear(400, 16, bias=False), gradient)
        assert torch.linalg.matrix_norm(update, 2) / 400**0.5 < 1.3
        assert torch.cosine_similarity(update.flatten(), newton_schulz(gradient).flatten(), dim=0) > 0.98


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations += [] if operation.is_view else [operation]
        return operation(*args, **kwargs or {})


def test_a_further_layer_costs_two_kernels_and_no_value_is_read():
    def kernels(count):
        model = nn.ModuleList(nn.Conv2d(4 + n, 3 + n, 3, bias=False) for n in range(count)).to("meta")
        optimizer = optimizer_of(model)
        for weight in model.parameters():
            weight.grad = torch.empty_like(weight)
        optimizer.step()  # the meta device has no value to read
        with Counting() as counting:
            optimizer.step()
        return len(counting.operations)

    assert kernels(12) - kernels(2) == 2 * 10
