"""An image with a height map, seen from another viewpoint."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics.height_maps import pixel_grid
from relightlab.physics.views import View
from relightlab.utils.constants import constant

#: The cosine of the widest turn, 45°, for which one photo shows enough to be turned as a whole.
_WIDEST = math.cos(math.radians(45.01))


def is_moderate(view: View) -> Tensor:
    """Tell whether a change of view is at most 45°, so that a photo's hair and background can follow it.

    Args:
        view: B changes of viewpoint.

    Returns:
        Booleans (B,).

    Example:
        >>> import torch
        >>> from relightlab.physics import View, is_moderate
        >>> is_moderate(View.orbit(torch.tensor([[30.0, 0.0], [60.0, 0.0]])))
        tensor([ True, False])
    """
    return view.rotation[:, 2, 2] >= _WIDEST


def parallax(relief: Tensor, view: View, pivot: Tensor, steps: int = 24) -> Tensor:
    """Find, for each pixel of a new view, where the image shows the same point of a height map.

    Lengths are shares of the image's shorter side, and the camera is far away. Each ray is followed from the top of
    the height map to its first hit, so near things hide far ones, and what the image did not show is stretched over
    and leaves no hole.

    Args:
        relief: A height map (B, 1, H, W).
        view: The change of viewpoint.
        pivot: The point (B, 3) that it turns about: right of and above the image's centre, and a height.
        steps: How many heights are tried along each ray, before the hit is refined.

    Returns:
        Offsets (B, 2, H, W), to be added to `pixel_grid` for `grid_sample`.

    Example:
        >>> import torch
        >>> from relightlab.physics import View, parallax
        >>> flat, view = torch.zeros(1, 1, 2, 2), View.orbit(torch.tensor([[60.0, 0.0]]))
        >>> parallax(flat, view, pivot=torch.zeros(1, 3))[0, 0, 0].round(decimals=2)  # it looks half as wide
        tensor([-0.5000,  0.5000])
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
        """How far the ray is above the height map where it has this height."""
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
