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
    """Make a Gaussian window for `filter_valid` and `filter_full`.

    Args:
        size: The number of weights.
        sigma: The standard deviation, in pixels.

    Returns:
        The weights, which sum to 1.

    Example:
        >>> from relightlab.nn import gaussian_window
        >>> [round(weight, 3) for weight in gaussian_window(3, 1.0)]
        [0.274, 0.452, 0.274]
    """
    weights = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * sigma**2))
    return tuple((weights / weights.sum()).tolist())


def planes_last(pictures: Tensor) -> Tensor:
    """Lay images out so that each pixel's B·C values are side by side in memory, as depthwise convolutions prefer.

    Args:
        pictures: Images (B, C, H, W).

    Returns:
        The same values and shape in float32, with other strides.

    Example:
        >>> import torch
        >>> from relightlab.nn import planes_last
        >>> planes_last(torch.zeros(2, 3, 4, 5)).stride()
        (3, 1, 30, 6)
    """
    return pictures.float().permute(2, 3, 0, 1).contiguous().permute(2, 3, 0, 1)


def filter_valid(pictures: Tensor, window: tuple[float, ...]) -> Tensor:
    """Filter images along both axes, and keep the pixels whose window lies inside the image.

    Args:
        pictures: Images (B, C, H, W).
        window: K weights.

    Returns:
        The images (B, C, H − K + 1, W − K + 1), in float32.

    Example:
        >>> import torch
        >>> from relightlab.nn import filter_valid
        >>> filter_valid(torch.ones(1, 1, 2, 3), (0.5, 0.5))
        tensor([[[[1., 1.]]]])
    """
    return _Filter.apply(pictures.float(), window, 0)


def filter_full(pictures: Tensor, window: tuple[float, ...]) -> Tensor:
    """Filter images along both axes, with zeros around them, and keep every pixel that the window reaches.

    For a symmetric window, this is the transpose of `filter_valid`.

    Args:
        pictures: Images (B, C, H, W).
        window: K weights.

    Returns:
        The images (B, C, H + K − 1, W + K − 1), in float32.

    Example:
        >>> import torch
        >>> from relightlab.nn import filter_full
        >>> filter_full(torch.ones(1, 1, 1, 1), (0.5, 0.5))[0, 0]
        tensor([[0.2500, 0.2500],
                [0.2500, 0.2500]])
    """
    return _Filter.apply(pictures.float(), window, len(window) - 1)


class _Filter(torch.autograd.Function):
    """A depthwise convolution, which for SSIM's short windows is quicker than `separable`.

    Its gradient is the same filter again, which is several times quicker than a convolution's own.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor, window: tuple[float, ...], padding: int) -> Tensor:
        ctx.window, ctx.padding = window, padding
        count = images.shape[0] * images.shape[1]
        planes = planes_last(images).permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        taps = constant(tuple(window), planes).repeat(count, 1, 1, 1)
        with torch.autocast(images.device.type, enabled=False):
            planes = F.conv2d(planes, taps, padding=(0, padding), groups=count)
            planes = F.conv2d(planes, taps.view(count, 1, -1, 1), padding=(padding, 0), groups=count)
        return planes[0].unflatten(0, images.shape[:2]).detach()  # so that it may be changed in place

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        return _Filter.apply(grad_output, ctx.window[::-1], len(ctx.window) - 1 - ctx.padding), None, None


def gaussian_blur(pictures: Tensor, sigma: float) -> Tensor:
    """Blur images with a Gaussian that is cut off at 2.5 sigma. Their edges are repeated.

    Args:
        pictures: Images (..., H, W).
        sigma: The standard deviation, in pixels.

    Returns:
        The images (..., H, W), in float32.

    Example:
        >>> import torch
        >>> from relightlab.nn import gaussian_blur
        >>> gaussian_blur(torch.tensor([[0.0, 0.0, 1.0, 1.0]]), 1.0)
        tensor([[0.0584, 0.3005, 0.6995, 0.9416]])
    """
    height, width = pictures.shape[-2:]
    return separable(pictures, (_gaussian, height, sigma), (_gaussian, width, sigma))


def _gaussian(side: int, sigma: float) -> Taps:
    radius = math.ceil(2.5 * sigma)
    window = gaussian_window(2 * radius + 1, sigma)
    return np.arange(side)[:, None] + np.arange(-radius, radius + 1), np.tile(window, (side, 1))


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Take each sample's mean under a mask, as a loss does.

    Args:
        values: Images (B, C, H, W).
        mask: Weights (B, 1, H, W), or None for the whole image.

    Returns:
        The means (B,). The mean under an empty mask is 0.

    Example:
        >>> import torch
        >>> from relightlab.nn import masked_mean
        >>> masked_mean(torch.tensor([[[[2.0, 8.0]]]]), torch.tensor([[[[1.0, 0.0]]]]))
        tensor([2.])
    """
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
    """Measure each sample's mean absolute difference in each feature map, and average it over the maps.

    Args:
        ours: The prediction's feature maps, each (B, C, H, W).
        true: The ground truth's feature maps, of the same shapes.

    Returns:
        The distances (B,), in float32.

    Example:
        >>> import torch
        >>> from relightlab.nn import feature_distance
        >>> feature_distance([torch.zeros(2, 8, 4, 4)], [torch.ones(2, 8, 4, 4)])
        tensor([1., 1.])
    """
    # In the order of channels-last memory, or the gradient comes back in the other layout and is slow.
    gaps = ((a - b).permute(0, 2, 3, 1).flatten(1) for a, b in zip(ours, true, strict=True))
    return torch.stack([gap.abs().mean(1, dtype=torch.float32) for gap in gaps]).mean(0)
