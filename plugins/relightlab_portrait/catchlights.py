"""Takes the old light's reflections out of the irises, and puts the new light's in."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn import constant, gaussian_blur, resample
from relightlab.physics import luminance, pixel_grid
from relightlab_portrait.shading import blur

#: The radii of an adult's iris and cornea, as shares of half the side of an aligned crop, which is 120 mm.
_IRIS, _CORNEA = 0.045, 0.065
#: A catchlight's standard deviation in radii of the cornea, and its peak under a light of 1.
_SPREAD, _PEAK = 0.085, 0.9


def corneas(albedo: Tensor, eyes: Tensor, size: torch.Size) -> Tensor:
    """(B, 3, *size): the x and y of the nearer cornea's normals, and its mask.

    An iris is the dark part of what the mask `eyes` shows, on either side of that mask's centre.
    """
    grey = blur(luminance(albedo)[:, None], 0.012)
    usual = (grey * eyes).sum((2, 3), keepdim=True) / (eyes.sum((2, 3), keepdim=True) + 1e-6)
    weights = eyes.square() * (-5 * (grey / (usual + 1e-6)).clamp(max=4)).exp() + 1e-12
    places, mask = _places(albedo), resample(eyes, size, "bilinear")
    fine, middle = _places(mask), _centre(places, eyes + 1e-9)[:, :1]
    left, right = (
        _centre(places, weights * side + 1e-15) for side in (places[:1] < middle, places[:1] >= middle)
    )
    offset = fine - torch.where(fine[:1] < middle, left, right)
    inside = (4 * (1.1 - offset.square().sum(1, keepdim=True).sqrt() / _IRIS)).clamp(0, 1)
    return torch.cat([offset / _CORNEA, inside * (3 * mask - 0.5).clamp(0, 1)], dim=1)


def without_catchlights(albedo: Tensor, iris: Tensor) -> Tensor:
    """Small bright spots under the mask `iris` get the colour round them, by a morphological opening."""
    reach = max(1, round(0.008 * min(albedo.shape[2:])))

    def dilated(images: Tensor) -> Tensor:
        images = F.max_pool2d(images, (1, 2 * reach + 1), 1, (0, reach))
        return F.max_pool2d(images, (2 * reach + 1, 1), 1, (reach, 0))

    return albedo.lerp(albedo.minimum(1.5 * gaussian_blur(dilated(-dilated(-albedo)), 0.7)), iris)


def catchlight(cornea: Tensor, light: Tensor) -> Tensor:
    """(B, 1, H, W): the reflection of `light` (B, 3). Where pixels are coarse it is wider, with the same energy."""
    halfway = F.normalize(F.normalize(light, dim=1) + constant((0, 0, 1), light), dim=1)
    variance = _SPREAD**2 + (0.8 / (min(cornea.shape[2:]) * _CORNEA)) ** 2
    apart = (cornea[:, :2] - halfway[:, :2, None, None]).square().sum(1, keepdim=True)
    peak = _PEAK * _SPREAD**2 / variance * light.norm(dim=1)[:, None, None, None]
    return peak * cornea[:, 2:] * (apart / (-2 * variance)).clamp(min=-30).exp()


def _places(images: Tensor) -> Tensor:
    """(2, H, W): x to the right and y up, in halves of the shorter side."""
    height, width = images.shape[2:]
    shorter = min(height, width)
    return pixel_grid(images) * constant((width / shorter, -height / shorter), images)[:, None, None]


def _centre(places: Tensor, weights: Tensor) -> Tensor:
    return (places * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)
