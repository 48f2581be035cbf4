"""Light for what no model has seen: hair, clothes and the backdrop, outside the face crop."""

import torch
from scipy import ndimage
from torch import Tensor

from relightlab.physics import Lighting, unit

#: How far past the terminator light reaches. It stands in for folds and strands, and forgives a wrong shape.
_BODY_WRAP = 0.35
_BACKDROP_WRAP = 1.0
#: The share of the body's light that is the backdrop's. A body that went black would show every fault of its mask.
_FROM_ROOM = 0.4
_LAMPS_AT_ONCE = 256


def inflate(mask: Tensor, face: float) -> Tensor:
    """Normals (3, H, W) of a mask (1, H, W) blown up like a cushion, for a face that is `face` pixels wide.

    The slope is that of the blurred mask, so a wrong outline makes no hard shadow.
    """
    height = sum(
        share * width * face * ndimage.gaussian_filter(mask[0].numpy(), width * face, mode="nearest")
        for width, share in ((0.25, 1.2), (0.9, 3.0))
    )
    down, across = torch.gradient(torch.as_tensor(height))
    return unit(torch.stack([-across, down, torch.ones_like(down)]))


def body_shading(normals: Tensor, lighting: Lighting) -> Tensor:
    """(3, H, W), under the lamps of one sample."""
    return _wrapped(normals, lighting, _BODY_WRAP).lerp_(backdrop_shading(lighting), _FROM_ROOM)


def backdrop_shading(lighting: Lighting) -> Tensor:
    """(3, 1, 1): a room takes light from every side, most from the camera's."""
    return _wrapped(torch.tensor([0.0, 0.0, 1.0])[:, None, None], lighting, _BACKDROP_WRAP)


def _wrapped(normals: Tensor, lighting: Lighting, wrap: float) -> Tensor:
    """Lambertian shading that reaches `wrap` past the terminator."""
    total = torch.zeros(3, normals[0].numel())
    lamps = (part[0].split(_LAMPS_AT_ONCE) for part in (lighting.directions, lighting.weights))
    for directions, weights in zip(*lamps, strict=True):
        total += weights.T @ (directions @ normals.flatten(1)).add_(wrap).clamp_(min=0)
    return total.view_as(normals) / (1 + wrap)
