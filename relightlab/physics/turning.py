"""A picture with a relief, seen from another viewpoint."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics.relief import pixel_grid
from relightlab.physics.views import View
from relightlab.utils.constants import constant

#: The cosine of the widest turn, 45°, for which one photo shows enough to be turned as a whole.
_WIDEST = math.cos(math.radians(45.01))


def is_moderate(view: View) -> Tensor:
    """(B,): whether a photo's hair and background can follow this change of view."""
    return view.rotation[:, 2, 2] >= _WIDEST


def parallax(relief: Tensor, view: View, pivot: Tensor, steps: int = 24) -> Tensor:
    """(B, 2, H, W): from each pixel of the new view to where the picture shows its point, as `pixel_grid` counts.

    The `relief` (B, 1, H, W) turns about the `pivot` (B, 3), which is right of and above the picture's centre and on
    the relief's scale. Lengths are shares of the shorter side, and the camera is far away. Each ray is followed from
    the top of the relief to its first hit, so near things hide far ones, and what the picture did not show is stretched
    over and leaves no hole.
    """
    height, width = relief.shape[2:]
    to_sides = constant((width, -height), relief)[:, None, None] / (2 * min(height, width))
    here, pivot = pixel_grid(relief), pivot[..., None, None]
    shift = torch.stack([view.shift[:, 0], -view.shift[:, 1]], dim=1)[..., None, None]
    across = (here * to_sides - pivot[:, :2] - shift) / view.scale[:, None, None, None]
    start = torch.einsum("bij,bihw->bjhw", view.rotation[:, :2], across) + pivot
    slope = (view.rotation[:, 2, :2] / view.rotation[:, 2, 2:].clamp(min=0.2))[..., None, None] / to_sides
    at_zero = start[:, :2] / to_sides - start[:, 2:] * slope

    def above(level: Tensor) -> Tensor:
        """How far the ray is above the relief where it has this height."""
        grid = torch.addcmul(at_zero, level, slope).movedim(1, -1)
        return level - F.grid_sample(relief, grid, padding_mode="border", align_corners=False)

    top, bottom = relief.amax((2, 3), keepdim=True) + 1e-4, relief.amin((2, 3), keepdim=True) - 1e-4
    stride, high = (top - bottom) / steps, top.expand_as(relief)
    for _ in range(steps - 1):
        high = torch.where(above(high - stride) > 0, high - stride, high)
    for _ in range(4):
        stride = stride / 2
        high = torch.where(above(high - stride) > 0, high - stride, high)
    over, under = above(high), above(high - stride)
    return torch.addcmul(at_zero, high - stride * over / (over - under).clamp(min=1e-9), slope) - here
