"""Gaussian filters and masked means."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

#: Up to this side, multiplying by a band matrix is quicker than a convolution, for all its zeros.
_LONGEST_BAND = 192


def gaussian_window(size: int, sigma: float) -> tuple[float, ...]:
    taps = [math.exp(-((i - (size - 1) / 2) ** 2) / (2 * sigma**2)) for i in range(size)]
    return tuple(tap / sum(taps) for tap in taps)


def filter_valid(pictures: Tensor, window: tuple[float, ...]) -> Tensor:
    """Filter (B, C, H, W) along both axes, in float32, keeping the pixels whose window lies inside."""
    height, width = pictures.shape[2:]
    if max(height, width) <= _LONGEST_BAND:
        down, across = (_band(side, window, pictures.device) for side in (height, width))
        with torch.autocast(pictures.device.type, enabled=False):
            return down.T @ (pictures.float().contiguous() @ across)
    # As one picture of B·C channels, which fills the CPU's vector registers.
    planes = pictures.float().reshape(1, -1, *pictures.shape[2:])
    count = planes.shape[1]
    taps = planes.new_tensor(window).repeat(count, 1, 1, 1)
    with torch.autocast(pictures.device.type, enabled=False):
        planes = F.conv2d(F.conv2d(planes, taps, groups=count), taps.view(count, 1, -1, 1), groups=count)
    return planes.reshape(*pictures.shape[:2], *planes.shape[2:])


@lru_cache(maxsize=64)
def _band(side: int, window: tuple[float, ...], device: torch.device) -> Tensor:
    """(side, side − len(window) + 1): a row of pixels times this matrix is that row, filtered."""
    with torch.inference_mode(False):
        band = torch.zeros(side, side - len(window) + 1)
        for offset, tap in enumerate(window):
            band.diagonal(-offset).fill_(tap)
        return band.to(device)


def gaussian_blur(pictures: Tensor, sigma: float) -> Tensor:
    """Blur (B, C, H, W), repeating its edges."""
    radius = math.ceil(2.5 * sigma)
    return filter_valid(
        F.pad(pictures, (radius,) * 4, mode="replicate"), gaussian_window(2 * radius + 1, sigma)
    )


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Each sample's mean under a mask.  (B, C, H, W), (B, 1, H, W) or None → (B,); 0 under an empty mask."""
    if mask is None:
        return values.reshape(len(values), -1).mean(1)
    return (values.mean(1, keepdim=True) * mask).flatten(1).sum(1) / mask.flatten(1).sum(1).clamp(min=1e-6)
