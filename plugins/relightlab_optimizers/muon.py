"""The Muon optimiser."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_PADDING = 16  # Gram matrices are padded to a multiple of this, so that more of them share a batch


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al. 2024), for convolution kernels as well as matrices.

    The update is scaled to AdamW's typical size (Liu et al. 2025), so one learning rate serves both. A weight's rows
    are cut into so many `blocks`, by default one, and each is made orthogonal by itself. A step overwrites the
    gradients.
    """

    def __init__(self, params: list[dict[str, Any]], momentum: float, blocks: dict[Tensor, int]) -> None:
        super().__init__(params, {"momentum": momentum})
        self._blocks = blocks

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        alike = defaultdict(list)
        for group in self.param_groups:
            for weight in self._add_momentum(group):
                matrices, update = _as_matrices(weight, self._blocks.get(weight, 1))
                alike[math.ceil(update.shape[1] / _PADDING)].append((group, matrices, update))
        for items in alike.values():
            factors = orthogonal_factors([update for *_, update in items])
            for (group, matrices, _), (left, right) in zip(items, factors, strict=True):
                decay, rate = 1 - group["lr"] * group["weight_decay"], 0.2 * group["lr"]
                matrices.baddbmm_(left, right, beta=decay, alpha=-rate * math.sqrt(right.shape[2]))

    def _add_momentum(self, group: dict[str, Any]) -> list[Tensor]:
        """Turn each gradient into Nesterov's update, and return the weights that have one."""
        weights = [weight for weight in group["params"] if weight.grad is not None]
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        if weights:
            gradients = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
            torch._foreach_lerp_(gradients, momenta, group["momentum"])
        return weights


def _as_matrices(weight: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Views of a weight and of its gradient, (count, rows, columns) with rows ≤ columns.

    The order of the columns does not matter, so it is that of the memory, which needs no copy.
    """
    assert weight.grad is not None
    order = [0, *sorted(range(1, weight.dim()), key=weight.stride, reverse=True)]
    matrices = weight.permute(order).view(count, len(weight) // count, -1)
    gradients = weight.grad.permute(order).reshape(matrices.shape)
    return (matrices.mT, gradients.mT) if matrices.shape[1] > matrices.shape[2] else (matrices, gradients)


def orthogonal_factors(batches: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """For each X of (N, rows, columns), two factors whose product is X with its singular values brought near 1.

    These are five Newton-Schulz steps X ← p(X·Xᵀ)·X, taken on the small matrices X·Xᵀ alone, and on all at once.
    """
    gram = _grams(batches)
    energy = gram.diagonal(dim1=1, dim2=2).sum(1).clamp_(min=1e-24)[:, None, None]
    factor = _polynomial(gram.div_(energy))
    product = factor * energy.rsqrt()
    for step in range(1, 5):
        # A step makes the errors in X·Xᵀ twelve times as large. TF32 bears three steps, and then needs a new start.
        if step == 2 and _rounds_float32():
            batches = [left @ x for left, x in zip(_unpadded(product, batches), batches, strict=True)]
            gram = _grams(batches)
            product = factor = _polynomial(gram)
        else:
            gram = factor @ gram @ factor
            factor = _polynomial(gram)
            product = factor @ product
    return list(zip(_unpadded(product, batches), batches, strict=True))


def _grams(batches: Sequence[Tensor]) -> Tensor:
    """Every X·Xᵀ, padded with zeros to one size."""
    side = max(x.shape[1] for x in batches)
    grams = batches[0].new_zeros(sum(len(x) for x in batches), side, side)
    for gram, x in zip(_unpadded(grams, batches), batches, strict=True):
        gram.baddbmm_(x, x.mT)
    return grams


def _unpadded(padded: Tensor, batches: Sequence[Tensor]) -> list[Tensor]:
    parts = padded.split([len(x) for x in batches])
    return [part[:, : x.shape[1], : x.shape[1]] for part, x in zip(parts, batches, strict=True)]


def _rounds_float32() -> bool:
    """Whether the user lets torch multiply float32 matrices at a lower precision."""
    backends: Any = torch.backends
    return any(one.matmul.fp32_precision in ("tf32", "bf16") for one in (backends.cuda, backends.mkldnn))


def _polynomial(gram: Tensor) -> Tensor:
    value = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    value.diagonal(dim1=1, dim2=2).add_(3.4445)
    return value
