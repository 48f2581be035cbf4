"""Light for what no model has seen: hair, clothes and the backdrop, outside the face crops."""

import torch
from torch import Tensor

from relightlab.imaging.window import Window
from relightlab.physics import FRONTAL, Lighting, unit

#: How far past the terminator light reaches. It stands in for folds and strands, and forgives a wrong shape.
_BODY_WRAP = 0.35
_BACKDROP_WRAP = 1.0
#: The share of the body's light that is the backdrop's. A body that went black would show every fault of its mask.
_FROM_ROOM = 0.4
#: The photo's own shading counts as at least this, so that noise is not lifted.
_DIMMEST = 0.3
#: The shading under even light: about a body's under a photo's own, so that white clothes do not burn out.
_EVEN = 0.8
_FAINT = 5e-4
_LAMPS_AT_ONCE = 256


class Bodies:
    """People's masks (1, h, w) on a `grid` of the whole photo, each blown up like a cushion.

    `sides` are their faces' in pixels of the photo. The slope is that of the blurred mask, so a wrong outline makes
    no hard shadow.
    """

    def __init__(self, masks: list[Tensor], sides: list[float], grid: Window) -> None:
        self.grid = grid
        cells = [side * grid.size[0] / grid.picture[0] for side in sides]
        heights = [
            sum(
                share * width * side * _blurred(mask[0], width * side)
                for width, share in ((0.25, 1.2), (0.9, 3.0))
            )
            for mask, side in zip(masks, cells, strict=True)
        ]
        # A soft maximum, which leaves a valley and no crease where two people touch.
        down, across = torch.gradient(torch.stack([torch.as_tensor(each) for each in heights]).norm(3, dim=0))
        self._normals = unit(torch.stack([-across, down, torch.ones_like(down)]))
        self._side = sorted(cells)[len(cells) // 2]

    def shading(self, lighting: Lighting, even: float = 0.0) -> Tensor:
        """(3, h, w), under the lamps of one sample and `even` light."""
        direct = _wrapped(self._normals, lighting, _BODY_WRAP)
        return direct.lerp_(backdrop_shading(lighting), _FROM_ROOM).add_(_EVEN * even)

    def own_shading(self, lighting: Lighting) -> Tensor:
        """The same under the photo's own light, fit to divide by."""
        return self.shading(lighting).clamp(min=_DIMMEST)

    def continued(self, known: Tensor, base: Tensor) -> Tensor:
        """A field that starts as the faces have it, and about one face further out has turned into `base` (3, h, w).

        `known` (4, h, w) is the faces' field times a weight, and that weight.
        """
        # The narrowest Gaussian that reaches a known cell outweighs the others.
        near = sum(
            share * _blurred(known, width * self._side)
            for width, share in ((0.05, 1), (0.12, 0.1), (0.3, 0.01))
        )
        field, weight = torch.as_tensor(near).split([3, 1])
        return (field + _FAINT * base) / (weight + _FAINT)


def backdrop_shading(lighting: Lighting) -> Tensor:
    """(3, 1, 1): a room takes light from every side, most from the camera's."""
    return _wrapped(torch.tensor(FRONTAL)[:, None, None], lighting, _BACKDROP_WRAP)


def _wrapped(normals: Tensor, lighting: Lighting, wrap: float) -> Tensor:
    """Lambertian shading that reaches `wrap` past the terminator."""
    total = torch.zeros(3, normals[0].numel())
    lamps = (part[0].split(_LAMPS_AT_ONCE) for part in (lighting.directions, lighting.weights))
    for directions, weights in zip(*lamps, strict=True):
        total += weights.T @ (directions @ normals.flatten(1)).add_(wrap).clamp_(min=0)
    return total.view_as(normals) / (1 + wrap)


def _blurred(field: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of (..., h, w) that repeats its edges. It is too wide for a convolution to be quick."""
    return _gaussian(field.shape[-2], sigma) @ field @ _gaussian(field.shape[-1], sigma).T


def _gaussian(count: int, sigma: float) -> Tensor:
    borders = (torch.arange(1, count) - 0.5 - torch.arange(count)[:, None]) / sigma
    below = torch.special.ndtr(borders.clamp(-5, 5))
    return below.diff(prepend=torch.zeros(count, 1), append=torch.ones(count, 1))
