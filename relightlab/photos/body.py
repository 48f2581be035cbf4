"""Light for what no model has seen: the hair, clothes and background outside the face crops."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from relightlab.imaging.window import Window
from relightlab.nn import gaussian_blur
from relightlab.physics import FRONTAL, Lighting, inflate, unit

Background = Literal["auto", "relight", "keep", "black"]

#: In sides of the face: the radius of a body's rounded edge, and the blur that hides a wrong matte.
_ROUNDING, _SMOOTHING = 1.5, 0.4
#: How far past the terminator light reaches. It stands in for folds and strands, and forgives a wrong shape.
_BODY_WRAP, _ROOM_WRAP = 0.35, 1.0
#: The share of a body's light that is the room's. A body that went black would show every fault of its matte.
_FROM_ROOM = 0.4
#: The photo's own shading counts as at least this, so that noise is not lifted.
_DIMMEST = 0.3
#: The shading under even light: about a body's under a photo's own, so that white clothes do not burn out.
_EVEN = 0.8
#: The weight of the bodies' own guess against the faces' change of light.
_FAINT = 5e-4
_LIGHTS_AT_ONCE = 256


class Room(NamedTuple):
    """The background's `shading` under the photo's light, and the `correction` of its white balance and exposure."""

    shading: Tensor = torch.ones(3, 1, 1)
    correction: Tensor = torch.ones(3, 1, 1)

    def gain(self, background: Background, lighting: Lighting, even: float, strength: float) -> Tensor:
        """(3, 1, 1): what the new light multiplies it by."""
        if background != "relight":
            return torch.full((3, 1, 1), float(background == "keep"))
        return 1 - strength + strength * self.correction * (room_shading(lighting) / self.shading + even)


class Bodies(NamedTuple):
    """A rounded shape for the people, on a coarse `grid` of the whole photo."""

    grid: Window
    normals: Tensor  # (3, h, w)
    shading: Tensor  # (3, h, w), under the photo's own light
    side: int  # of the median face, in cells

    @classmethod
    def of(cls, mattes: Tensor, sides: list[float], grid: Window, lighting: Lighting) -> "Bodies":
        """From each person's matte (N, 1, h, w) and face side in pixels."""
        cells = [max(1, round(side * grid.size[0] / grid.extent[0])) for side in sides]
        shorter = min(grid.size)
        heights = [
            shorter * gaussian_blur(inflate(matte, _ROUNDING * side / shorter), _SMOOTHING * side)[0]
            for matte, side in zip(mattes, cells, strict=True)
        ]
        # A soft maximum, which leaves a valley and no crease where two people touch.
        down, across = torch.gradient(torch.stack(heights).norm(3, dim=0))
        normals = unit(torch.stack([-across, down, torch.ones_like(down)]))
        return cls(
            grid, normals, _shading(normals, lighting).clamp(min=_DIMMEST), sorted(cells)[len(cells) // 2]
        )

    def guess(self, lighting: Lighting, even: float) -> Tensor:
        """(3, h, w): the shape's shading under the new light, over that under the photo's own."""
        return (_shading(self.normals, lighting) + _EVEN * even) / self.shading

    def change(self, known: Tensor, guess: Tensor) -> Tensor:
        """(3, h, w): the factor on the photo. It starts as the faces', and one face further out is the `guess`.

        `known` (6, h, w) holds the people in the crops under the new light, and under the old.
        """
        # The narrowest Gaussian that reaches a known cell outweighs the others.
        near = sum(
            share * gaussian_blur(known, width * self.side)
            for width, share in ((0.05, 1), (0.12, 0.1), (0.3, 0.01))
        )
        new, old = torch.as_tensor(near).split(3)
        return (new + _FAINT * guess) / (old + _FAINT)


def room_shading(lighting: Lighting) -> Tensor:
    """(3, 1, 1): a room takes light from every side, most from the camera's."""
    return _wrapped(torch.tensor(FRONTAL)[:, None, None], lighting, _ROOM_WRAP)


def _shading(normals: Tensor, lighting: Lighting) -> Tensor:
    return _wrapped(normals, lighting, _BODY_WRAP).lerp(room_shading(lighting), _FROM_ROOM)


def _wrapped(normals: Tensor, lighting: Lighting, wrap: float) -> Tensor:
    """Lambertian shading that reaches `wrap` past the terminator."""
    total = torch.zeros(3, normals[0].numel())
    lights = (part[0].split(_LIGHTS_AT_ONCE) for part in (lighting.directions, lighting.weights))
    for directions, weights in zip(*lights, strict=True):
        total += weights.T @ (directions @ normals.flatten(1)).add_(wrap).clamp_(min=0)
    return total.view_as(normals) / (1 + wrap)
