"""Light for what no model has seen: hair, clothes and the backdrop, outside the face crop."""

import torch
from scipy import ndimage
from torch import Tensor

from relightlab.nn import gaussian_blur
from relightlab.physics import Lighting, unit

#: How far past the terminator light reaches. It stands in for folds and strands, and forgives a wrong shape.
_BODY_WRAP = 0.25
_BACKDROP_WRAP = 1.0
_LAMPS_AT_ONCE = 256


def inflate(mask: Tensor, radius: float) -> Tensor:
    """Normals (3, H, W) of a mask (1, H, W) blown up like a cushion whose edges are rounded by `radius` pixels."""
    levels = [(mask[0] > level).numpy() for level in (0.25, 0.5, 0.75)]
    depth = torch.stack(
        [
            torch.from_numpy(ndimage.distance_transform_edt(inside)).float()
            if not inside.all()
            else torch.full(inside.shape, radius)
            for inside in levels
        ]
    ).mean(0)
    height = radius * (1 - (1 - depth / radius).clamp(min=0).square()).sqrt()
    height = gaussian_blur(height[None, None], radius / 10)[0, 0]
    down, across = torch.gradient(height)
    return unit(torch.stack([-across, down, torch.ones_like(height)]))


def body_shading(normals: Tensor, lighting: Lighting, wrap: float = _BODY_WRAP) -> Tensor:
    """Wrapped Lambertian shading, (3, H, W), under the lamps of one sample."""
    total = torch.zeros(3, normals[0].numel())
    lamps = (part[0].split(_LAMPS_AT_ONCE) for part in (lighting.directions, lighting.weights))
    for directions, weights in zip(*lamps, strict=True):
        total += weights.T @ (directions @ normals.flatten(1)).add_(wrap).clamp_(min=0)
    return total.view_as(normals) / (1 + wrap)


def backdrop_shading(lighting: Lighting) -> Tensor:
    """(3, 1, 1): a room takes light from every side, most from the camera's."""
    return body_shading(torch.tensor([0.0, 0.0, 1.0])[:, None, None], lighting, _BACKDROP_WRAP)
