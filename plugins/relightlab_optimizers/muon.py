"""The Muon optimiser."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_SMALL = 10_000  # entries of a matrix, below which bfloat16 saves no time


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al. 2024), for convolution kernels as well as matrices.

    The update is scaled to AdamW's typical size (Liu et al. 2025), so one learning rate serves both. Each group
    of a grouped convolution is its own matrix, which keeps the groups independent.
    """

    def __init__(
        self,
        params: list[dict[str, Any]],
        momentum: float,
        groups: dict[Tensor, int],
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(params, {"momentum": momentum})
        self._groups, self._dtype = groups, dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)  # matrices of one shape are orthogonalised together
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                count = self._groups.get(weight, 1)
                update = _as_stored(weight.grad.lerp(momentum, group["momentum"]))
                update = update.reshape(count, len(weight) // count, -1)
                alike[update.shape[1:]].append((_as_stored(weight), update))
            for shape, items in alike.items():
                weights, updates = zip(*items, strict=True)
                matrices = torch.cat(updates).to(self._dtype if math.prod(shape) > _SMALL else torch.float32)
                directions = orthogonalise(matrices).split([len(update) for update in updates])
                for weight, direction in zip(weights, directions, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.add_(
                        direction.reshape(weight.shape), alpha=-group["lr"] * 0.2 * math.sqrt(max(shape))
                    )


def _as_stored(kernel: Tensor) -> Tensor:
    """A channels-last kernel then flattens without a copy. The order of a matrix's columns does not matter."""
    return kernel.movedim(1, -1) if kernel.dim() == 4 else kernel


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (N, rows, columns) near 1 by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    if x.dtype != torch.float32 or x.shape[2] < 2 * x.shape[1]:
        for _ in range(5):
            x = _polynomial(x @ x.mT) @ x
        return x
    # The same steps on the small matrix X·Xᵀ alone, which bfloat16 is too coarse for.
    gram = x @ x.mT
    product = factor = _polynomial(gram)
    for _ in range(4):
        gram = factor @ gram @ factor
        factor = _polynomial(gram)
        product = factor @ product
    return product @ x


def _polynomial(gram: Tensor) -> Tensor:
    value = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    value.diagonal(dim1=1, dim2=2).add_(3.4445)
    return value
