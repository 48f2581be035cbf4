"""Gaussian filters and masked means."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

_TILE = 128


def gaussian_window(size: int, sigma: float) -> tuple[float, ...]:
    taps = [math.exp(-((i - (size - 1) / 2) ** 2) / (2 * sigma**2)) for i in range(size)]
    return tuple(tap / sum(taps) for tap in taps)


def filter_valid(pictures: Tensor, window: tuple[float, ...]) -> Tensor:
    """Filter (..., H, W) along both axes, in float32, keeping the pixels whose window lies inside.

    It multiplies tiles by a banded matrix, which a CPU does several times faster than a depthwise convolution.
    """
    reach = len(window) - 1
    band = _band(window, pictures.device)
    with torch.autocast(pictures.device.type, enabled=False):
        pictures = pictures.float()
        for _ in range(2):
            tiles = [
                pictures[..., at : at + _TILE + reach] for at in range(0, pictures.shape[-1] - reach, _TILE)
            ]
            parts = [tile.contiguous() @ band[: tile.shape[-1], : tile.shape[-1] - reach] for tile in tiles]
            pictures = (parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)).mT
    return pictures


@lru_cache(maxsize=32)
def _band(window: tuple[float, ...], device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # the cached matrix must also serve training
        band = torch.zeros(_TILE + len(window) - 1, _TILE)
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
