"""Resizing by exact area weights, and cropping."""

import numpy as np
import torch
from torch import Tensor

from relightlab.nn.separable import overlaps


def resize(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize images so that each new pixel is the mean over the area that it covers, which keeps their energy.

    Args:
        pictures: Images (..., H, W), in linear light.
        size: The new height and width.

    Returns:
        The images (..., *size), in float32 unless they had that size already.

    Example:
        >>> import torch
        >>> from relightlab.data import resize
        >>> resize(torch.tensor([[0.0, 3.0, 6.0]]), (1, 2))
        tensor([[1., 5.]])
    """
    for dim, new in zip((-2, -1), size, strict=True):
        if pictures.shape[dim] != new:
            pictures = _resize_along(pictures.float(), dim, new)
    return pictures


def _resize_along(images: Tensor, dim: int, new: int) -> Tensor:
    """Data fingerprints cover the result, so it is summed in a fixed order. A matrix product rounds by the machine."""
    old = images.shape[dim]
    edges = np.arange(new + 1) * old / new
    pixels, lengths = (torch.from_numpy(each.T) for each in overlaps(edges[:-1], edges[1:]))
    total = images.new_zeros(())
    for pixel, length in zip(pixels.clamp(max=old - 1).to(images.device), lengths, strict=True):
        weight = (length * new / old).to(images)
        total = total + images.index_select(dim, pixel) * (weight[:, None] if dim == -2 else weight)
    return total


def cover(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize images, keeping their proportions, until they just cover a size.

    Args:
        pictures: Images (..., H, W).
        size: The least height and width.

    Returns:
        The images, with one side as in `size` and the other at least as long.

    Example:
        >>> import torch
        >>> from relightlab.data import cover
        >>> cover(torch.zeros(3, 100, 200), (32, 32)).shape
        torch.Size([3, 32, 64])
    """
    height, width = pictures.shape[-2:]
    scale = max(size[0] / height, size[1] / width)
    return resize(pictures, (max(size[0], round(height * scale)), max(size[1], round(width * scale))))


def centre_crop(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """Crop images to their middle.

    Args:
        pictures: Images (..., H, W).
        size: The height and width to keep, which are at most H and W.

    Returns:
        A view (..., *size) of the images.

    Example:
        >>> import torch
        >>> from relightlab.data import centre_crop
        >>> centre_crop(torch.tensor([[1, 2, 3, 4]]), (1, 2))
        tensor([[2, 3]])
    """
    top, left = (pictures.shape[-2] - size[0]) // 2, (pictures.shape[-1] - size[1]) // 2
    return pictures[..., top : top + size[0], left : left + size[1]]
