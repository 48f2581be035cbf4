"""Resizing by exact area weights, and cropping."""

import torch
from torch import Tensor


def resize(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """(..., H, W) → (..., *size). Each new pixel is the mean over the area that it covers."""
    for dim, new in zip((-2, -1), size, strict=True):
        if pictures.shape[dim] != new:
            pictures = _resize_along(pictures.float(), dim, new)
    return pictures


def _resize_along(pictures: Tensor, dim: int, new: int) -> Tensor:
    old = pictures.shape[dim]
    edges = torch.arange(new + 1, dtype=torch.float64) * old / new
    shape = (new, 1) if dim == -2 else (new,)
    total = pictures.new_zeros(())
    for tap in range(-(-old // new) + 1):
        pixel = edges[:-1].floor() + tap
        overlap = (torch.minimum(edges[1:], pixel + 1) - torch.maximum(edges[:-1], pixel)).clamp(min=0)
        values = pictures.index_select(dim, pixel.long().clamp(max=old - 1).to(pictures.device))
        total = total + values * (overlap * new / old).to(pictures).view(shape)
    return total


def cover(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize (..., H, W), keeping its proportions, until it just covers `size`."""
    height, width = pictures.shape[-2:]
    scale = max(size[0] / height, size[1] / width)
    return resize(pictures, (max(size[0], round(height * scale)), max(size[1], round(width * scale))))


def centre_crop(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """The middle `size` of (..., H, W)."""
    top, left = (pictures.shape[-2] - size[0]) // 2, (pictures.shape[-1] - size[1]) // 2
    return pictures[..., top : top + size[0], left : left + size[1]]
