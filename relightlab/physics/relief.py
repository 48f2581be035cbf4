"""A surface as a height field: made from normals, and casting shadows.

A relief is (B, 1, H, W): the height towards the camera, in lengths of the picture's shorter side.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_STEEPEST = 0.25  # the least z of a normal that is believed, a slope of about 4
_NEAREST, _FARTHEST = 0.03, 0.6  # how far across the picture a ray is followed


def integrate_normals(normals: Tensor) -> Tensor:
    """The relief of mean 0 whose slopes are nearest to those of (B, 3, H, W) normals, by least squares."""
    height, width = normals.shape[2:]
    x, y, z = normals.float().unbind(1)
    per_pixel = 1 / (min(height, width) * z.clamp(min=_STEEPEST))
    right, down = -x * per_pixel, y * per_pixel
    right = F.pad((right[..., 1:] + right[..., :-1]) / 2, (1, 1))
    down = F.pad((down[:, 1:] + down[:, :-1]) / 2, (0, 0, 1, 1))
    # Poisson's equation with free edges is diagonal in the cosine basis.
    (rows, row_values), (columns, column_values) = (_cosines(n, normals.device) for n in (height, width))
    values = row_values[:, None] + column_values
    with torch.autocast(normals.device.type, enabled=False):
        spectrum = rows @ -(right.diff(dim=2) + down.diff(dim=1)) @ columns.T
        return (rows.T @ (spectrum / torch.where(values > 0, values, math.inf)) @ columns)[:, None]


def _cosines(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The orthonormal DCT-II matrix, and the negative second difference's eigenvalue for each of its rows."""
    index = torch.arange(count, device=device)
    frequency = math.pi * index / count
    return F.normalize((frequency[:, None] * (index + 0.5)).cos(), dim=1), 2 - 2 * frequency.cos()


def pixel_grid(pictures: Tensor) -> Tensor:
    """(2, H, W): the centres of the pixels of (B, C, H, W), across and down, in `grid_sample`'s range of −1..1."""
    rows, columns = ((2 * torch.arange(n, device=pictures.device) + 1) / n - 1 for n in pictures.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def clearance(relief: Tensor, light: Tensor, steps: int = 12) -> Tensor:
    """How far above its horizon each point sees the lamp (B, 3), in radians; below 0 it is in shadow.

    It marches from each pixel towards the lamp, in steps that grow, and keeps the steepest rise on the way.
    """
    count, _, height, width = relief.shape
    light, side = F.normalize(light.float(), dim=1), min(height, width)
    across = F.normalize(light[:, :2], dim=1) * light.new_tensor([2 * side / width, -2 * side / height])
    reach = _NEAREST * (_FARTHEST / _NEAREST) ** torch.linspace(0, 1, steps, device=relief.device)
    start = pixel_grid(relief).movedim(0, -1).contiguous()
    grid = start + (reach[:, None] * across[:, None])[:, :, None, None]  # (B, steps, H, W, 2)
    ahead = F.grid_sample(relief.float(), grid.flatten(1, 2), padding_mode="border", align_corners=False)
    rise = (ahead.view(count, steps, height, width) - relief) / reach[:, None, None]
    return light[:, 2, None, None, None].clamp(-1, 1).asin() - rise.max(1, keepdim=True).values.atan()
