"""The squares of a photo that the geometry network looks at.

Squares are (B, 3): a centre, right of and above the photo's, and a side, all in the photo's shorter sides.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics import luminance, pixel_grid
from relightlab_field.atlas import sample
from relightlab_field.camera import size_of
from relightlab_field.landmark_net import SIDE


def whole(photos: Tensor) -> Tensor:
    """The photos' centre squares."""
    return F.pad(photos.new_ones(len(photos), 1), (2, 0))


def cut(photos: Tensor, squares: Tensor, edges: Tensor | None) -> Tensor:
    """(B, 3, SIDE, SIDE). Past its own edges, and past the squares `edges`, a photo repeats them."""
    height, width = size_of(photos)
    shorter = min(height, width)
    if shorter > SIDE:
        size = round(height * SIDE / shorter), round(width * SIDE / shorter)
        photos = F.interpolate(photos, size, mode="bilinear", antialias=True)

    def corners(square: Tensor) -> tuple[Tensor, Tensor]:
        """The centre, with y down, and half the side."""
        square = square[..., None, None]
        return torch.stack([square[:, 0], -square[:, 1]], dim=1), square[:, 2:] / 2

    centre, reach = corners(squares)
    places = centre + reach * pixel_grid(photos.new_empty(1, 1, SIDE, SIDE))
    if edges is not None:
        centre, reach = corners(edges)
        places = places.clamp(centre - reach, centre + reach)
    grid = torch.stack([places[:, 0] * (2 * shorter / width), places[:, 1] * (2 * shorter / height)], dim=1)
    return sample(photos, grid)


def harder(frames: Tensor, real: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `cut` in training. By chance a frame is its `real` photo, grey, cut off or far too close."""

    def chance(share: float) -> Tensor:
        return torch.rand_like(frames[:, :1, :1, :1]) < share

    is_real = real.amax((1, 2, 3), keepdim=True) > 0
    photos = torch.where(is_real & chance(0.55), real.clamp(0, 1), frames)
    photos = torch.where(chance(0.2), luminance(photos)[:, None], photos)
    across, up, side, kind = torch.rand_like(frames[:, 0, 0, :4]).split(1, dim=1)
    close = torch.cat([0.16 * across - 0.08, 0.16 * up - 0.11, 0.38 + 0.55 * side**2], dim=1)
    usual = whole(photos)
    return photos, torch.where(kind < 0.15, close, usual), torch.where(kind < 0.35, close, 9 * usual)
