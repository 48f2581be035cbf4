"""Gaussian filters and masked means."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn.separable import Taps, separable
from relightlab.utils.constants import constant


def gaussian_window(size: int, sigma: float) -> tuple[float, ...]:
    """`size` weights that sum to 1."""
    taps = [math.exp(-((i - (size - 1) / 2) ** 2) / (2 * sigma**2)) for i in range(size)]
    return tuple(tap / sum(taps) for tap in taps)


def planes_last(pictures: Tensor) -> Tensor:
    """(B, C, H, W) with each pixel's B·C values side by side in memory, which fills the CPU's vector registers."""
    return pictures.float().permute(2, 3, 0, 1).contiguous().permute(2, 3, 0, 1)


def filter_valid(pictures: Tensor, window: tuple[float, ...]) -> Tensor:
    """Filter (B, C, H, W) along both axes, in float32, keeping the pixels whose window lies inside."""
    return _Filter.apply(pictures.float(), window, 0)


def filter_full(pictures: Tensor, window: tuple[float, ...]) -> Tensor:
    """Likewise, but keeping all that the window touches. For a symmetric one it is the transpose of `filter_valid`."""
    return _Filter.apply(pictures.float(), window, len(window) - 1)


class _Filter(torch.autograd.Function):
    """Its gradient is the same filter again, which is several times quicker than a convolution's own."""

    @staticmethod
    def forward(ctx: Any, pictures: Tensor, window: tuple[float, ...], padding: int) -> Tensor:
        ctx.window, ctx.padding = window, padding
        count = pictures.shape[0] * pictures.shape[1]
        planes = planes_last(pictures).permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        taps = constant(tuple(window), planes).repeat(count, 1, 1, 1)
        with torch.autocast(pictures.device.type, enabled=False):
            planes = F.conv2d(planes, taps, padding=(0, padding), groups=count)
            planes = F.conv2d(planes, taps.view(count, 1, -1, 1), padding=(padding, 0), groups=count)
        return planes[0].unflatten(0, pictures.shape[:2]).detach()  # so that it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        return _Filter.apply(grad_output, ctx.window[::-1], len(ctx.window) - 1 - ctx.padding), None, None


def gaussian_blur(pictures: Tensor, sigma: float) -> Tensor:
    """Blur (B, C, H, W), repeating its edges."""
    return separable(pictures, pictures.shape[2:], _blurring, sigma)


def _blurring(old: int, new: int, sigma: float) -> Taps:
    radius = math.ceil(2.5 * sigma)
    window = gaussian_window(2 * radius + 1, sigma)
    return np.arange(new)[:, None] + np.arange(-radius, radius + 1), np.tile(window, (new, 1))


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Each sample's mean under a mask.  (B, C, H, W), (B, 1, H, W) or None → (B,); 0 under an empty mask."""
    if mask is None:
        return values.reshape(len(values), -1).mean(1)
    sides = zip(mask.shape[2:], values.shape[2:], strict=False)
    if any(side not in (1, own) for side, own in sides) and values.shape[2:] != (1, 1):
        raise ValueError(
            f"masked_mean got values of {tuple(values.shape)} and a mask of {tuple(mask.shape)}. Crop the mask "
            "as the values are cropped."
        )
    return (values.mean(1, keepdim=True) * mask).flatten(1).sum(1) / mask.flatten(1).sum(1).clamp(min=1e-6)


def feature_distance(ours: Sequence[Tensor], true: Sequence[Tensor]) -> Tensor:
    """Each sample's mean absolute difference in a feature map (B, C, H, W), averaged over the maps."""
    # In the order of channels-last memory, or the gradient comes back in the other layout and is slow.
    gaps = ((a - b).permute(0, 2, 3, 1).flatten(1) for a, b in zip(ours, true, strict=True))
    return torch.stack([gap.abs().mean(1, dtype=torch.float32) for gap in gaps]).mean(0)
