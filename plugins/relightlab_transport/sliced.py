"""Sliced mass transport: match two clouds of points along one set of axes after another."""

import torch
from torch import Tensor

_BINS = 128


def random_axes(count: int, dimensions: int) -> Tensor:
    """(count, D, D) orthonormal bases, always the same ones."""
    generator = torch.Generator().manual_seed(0)
    return torch.linalg.qr(torch.randn(count, dimensions, dimensions, generator=generator)).Q.contiguous()


def transport(points: Tensor, target: Tensor, axes: Tensor, smoothing: float) -> Tensor:
    """Move `points` (D, N) towards the distribution of `target` (D, M), with one step for each of `axes`.

    A step matches the two histograms along each axis: x ← G⁻¹(F(x)), for their cumulative sums F and G. Both are
    first blurred by `smoothing`, as if every point were a Gaussian cloud of samples, which keeps the map smooth.
    """
    both = torch.cat([points, target], dim=1)
    low, high = both.amin(1, keepdim=True), both.amax(1, keepdim=True)
    centre = (low + high) / 2
    points, target, low, high = (values - centre for values in (points, target, low, high))
    # One grid serves every axis, since no projection of the bounding box is longer than its diagonal.
    reach = float(high.norm()) + 3 * smoothing
    width = 2 * reach / (_BINS - 2)
    bins = torch.arange(_BINS, device=points.device)
    blur = (-0.5 * ((bins[:, None] - bins) * width / smoothing).square()).clamp(min=-14).softmax(1)
    for basis in axes:
        scaled = basis / width
        place = (scaled @ points).add_((_BINS - 1) / 2)  # (D, N), in bins
        below = place.long()
        beyond = place.sub_(below)
        wanted = (scaled @ target).add_((_BINS - 1) / 2)
        shift = _shifts(_histograms(below, beyond) @ blur, _histograms(wanted.long(), wanted.frac()) @ blur)
        moves = shift.gather(1, below).addcmul_(beyond, shift.diff().gather(1, below))
        # The clamp keeps a coordinate in which all points agree, such as a grey image's chroma, as it is.
        points = torch.addmm(points, basis.T, moves, alpha=width).clamp_(low, high)
    return points + centre


def _histograms(below: Tensor, beyond: Tensor) -> Tensor:
    """(D, bins), each summing to 1. A point is shared between the bins on its two sides."""
    empty = beyond.new_zeros(len(below), _BINS)
    whole, passed = empty.scatter_add(1, below, torch.ones_like(beyond)), empty.scatter_add(1, below, beyond)
    return (whole - passed + passed.roll(1, dims=1)) / below.shape[1]


def _shifts(have: Tensor, want: Tensor) -> Tensor:
    """G⁻¹(F(x)) − x at each bin's centre, in bins."""
    rank, totals = have.cumsum(1) - have / 2, want.cumsum(1)
    index = torch.searchsorted(totals, rank).clamp(max=_BINS - 1)
    short = (totals.gather(1, index) - rank) / want.gather(1, index)
    return index + 0.5 - short.clamp(0, 1) - torch.arange(_BINS, device=have.device)
