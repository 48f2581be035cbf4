"""Shadows and highlights of a height field. Lengths are shares of the picture's shorter side."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn import constant, gaussian_blur, resample
from relightlab.physics import ggx, horizon

_NEAREST, _FARTHEST = 0.014, 0.5  # how far a ray is followed
#: Of red, green and blue, the share that spreads under the skin, and how far.
_SCATTERED, _SCATTER = (0.45, 0.2, 0.12), 0.011
_TIGHTER = 0.55  # the roughness of a sparkle, as a share of the surface's


def blur(pictures: Tensor, share: float) -> Tensor:
    """A Gaussian blur of (..., H, W) by a share of the shorter side. A wide one is made on a coarser grid."""
    size = pictures.shape[-2:]
    sigma = share * min(size)
    step = max(1, int(sigma / 1.5))
    if step == 1:
        return gaussian_blur(pictures, sigma)
    coarse = resample(pictures, [math.ceil(side / step) for side in size], "area")
    return resample(gaussian_blur(coarse, sigma / step), size, "bilinear")


def clearance(relief: Tensor, lamp: Tensor, steps: int) -> Tensor:
    """By how many radians each point of (B, 1, H, W) sees the unit `lamp` (B, 3) above its horizon."""
    elevation = lamp[:, 2, None, None, None].clamp(-0.9999, 0.9999).asin()
    return elevation - horizon(relief, lamp, steps, _NEAREST, _FARTHEST)


def cosine(normals: Tensor, direction: Tensor) -> Tensor:
    """⟨n, d⟩.  (B, 3, H, W), (B, 3) → (B, 1, H, W)."""
    (x, y, z), (right, up, out) = normals.split(1, dim=1), direction[..., None, None].split(1, dim=1)
    return (x * right).addcmul_(y, up).addcmul_(z, out)


def scattered(irradiance: Tensor) -> Tensor:
    """(B, 1, H, W) → (B, 3, H, W): what leaves the skin, which reddens the edge of a shadow."""
    shares = constant(_SCATTERED, irradiance)[:, None, None]
    return torch.addcmul(irradiance, shares, blur(irradiance, _SCATTER) - irradiance)


def highlight(normals: Tensor, lamp: Tensor, roughness: Tensor, sparkle: float = 0.0) -> Tensor:
    """(B, 1, H, W): π · D · F · V of GGX for a camera along z, per unit of reflectance and of irradiance.

    The share `sparkle` of it is a tighter lobe.
    """
    halfway = F.normalize(lamp + constant((0, 0, 1), lamp), dim=1)
    aligned = cosine(normals, halfway).relu().square()
    distribution = ggx(aligned, roughness)
    if sparkle:
        distribution = distribution.lerp(ggx(aligned, _TIGHTER * roughness), sparkle)
    facing = halfway[:, 2, None, None, None]
    return distribution * ((1 + 30 * (1 - facing) ** 5) / (4 * facing.square()).clamp(min=1))
