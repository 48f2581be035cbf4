"""Shadows and highlights of a height field. Lengths are shares of the picture's shorter side."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn import gaussian_blur
from relightlab.physics import lambert, pixel_grid

_NEAREST, _FARTHEST = 0.014, 0.5  # how far a ray is followed
#: Of red, green and blue, the share that spreads under the skin, and how far.
_SCATTERED, _SCATTER = (0.45, 0.2, 0.12), 0.011


def blur(pictures: Tensor, share: float) -> Tensor:
    """A Gaussian blur of (B, C, H, W) by a share of the shorter side. A wide one is made on a coarser grid."""
    size = pictures.shape[2:]
    sigma = share * min(size)
    step = max(1, int(sigma / 1.5))
    if step == 1:
        return gaussian_blur(pictures, sigma)
    coarse = F.adaptive_avg_pool2d(pictures, (math.ceil(size[0] / step), math.ceil(size[1] / step)))
    return F.interpolate(gaussian_blur(coarse, sigma / step), size, mode="bilinear")


def clearance(relief: Tensor, lamp: Tensor, steps: int) -> Tensor:
    """By how many radians each point of (B, 1, H, W) sees the unit `lamp` (B, 3) above its horizon.

    The march finds the horizon without a gradient, and only the point that forms it is read again with one.
    """
    count, _, height, width = relief.shape
    side = min(height, width)
    across = F.normalize(lamp[:, :2], dim=1) * lamp.new_tensor([2 * side / width, -2 * side / height])
    start = pixel_grid(relief).movedim(0, -1).contiguous()

    def rise(reach: Tensor) -> Tensor:
        """(B or 1, N, H or 1, W or 1) → (B, N, H, W)."""
        grid = torch.addcmul(start, reach[..., None], across[:, None, None, None])
        ahead = F.grid_sample(relief, grid.flatten(1, 2), padding_mode="border", align_corners=False)
        return (ahead.view(count, -1, height, width) - relief) / reach

    reaches = _NEAREST * (_FARTHEST / _NEAREST) ** torch.linspace(0, 1, steps, device=relief.device)
    with torch.no_grad():
        rises = rise(reaches[None, :, None, None])
    if torch.is_grad_enabled() and (relief.requires_grad or lamp.requires_grad):
        steepest = rise(reaches[rises.max(1, keepdim=True).indices])
    else:
        steepest = rises.amax(1, keepdim=True)
    return lamp[:, 2, None, None, None].clamp(-0.9999, 0.9999).asin() - steepest.atan()


def scattered(irradiance: Tensor) -> Tensor:
    """(B, 1, H, W) → (B, 3, H, W): what leaves the skin, which reddens the edge of a shadow."""
    shares = irradiance.new_tensor(_SCATTERED)[:, None, None]
    return torch.addcmul(irradiance, shares, blur(irradiance, _SCATTER) - irradiance)


def highlight(normals: Tensor, lamp: Tensor, roughness: Tensor) -> Tensor:
    """(B, 1, H, W): π · D · F · V of GGX for a camera along z, per unit of reflectance and of irradiance."""
    halfway = F.normalize(lamp + lamp.new_tensor([0, 0, 1]), dim=1)
    alpha = roughness.square()
    distribution = alpha / (lambert(normals, halfway).square() * (alpha - 1) + 1).square()
    facing = halfway[:, 2, None, None, None]
    return distribution * (1 + 30 * (1 - facing) ** 5) / (4 * facing.square()).clamp(min=1)
