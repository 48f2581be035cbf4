"""Directional lights: angles, vectors, and sets of coloured lamps."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

#: A light of intensity 1 at the camera.
FRONTAL = (0.0, 0.0, 1.0)
_LUMA = (0.299, 0.587, 0.114)


def direction(azimuth: float | Tensor, elevation: float | Tensor) -> Tensor:
    """Unit vectors (..., 3) from degrees. Azimuth 0 is at the camera and grows to the picture's right."""
    a, e = torch.broadcast_tensors(*(torch.as_tensor(x).float().deg2rad() for x in (azimuth, elevation)))
    return torch.stack([a.sin() * e.cos(), e.sin(), a.cos() * e.cos()], dim=-1)


def angles(light: Tensor) -> tuple[Tensor, Tensor]:
    """Azimuth and elevation in degrees of vectors (..., 3) of any length."""
    x, y, z = light.unbind(-1)
    return torch.atan2(x, z).rad2deg(), torch.atan2(y, torch.hypot(x, z)).rad2deg()


def fibonacci_sphere(count: int, z: Tensor | None = None, start: float = 0.0) -> Tensor:
    """Unit vectors (count, 3) that spiral from the camera outwards by the golden angle, from `start` radians.

    They cover the sphere evenly, in float32. With `z` (count,), they stand at those heights and have its dtype.
    """
    if z is None:
        return fibonacci_sphere(count, 1 - (2 * torch.arange(count).double() + 1) / count, start).float()
    angle, radius = torch.arange(count).to(z) * math.pi * (3 - math.sqrt(5)) + start, (1 - z * z).sqrt()
    return torch.stack([radius * angle.cos(), radius * angle.sin(), z], dim=1)


def luminance(rgb: Tensor, dim: int = -3) -> Tensor:
    """The Rec. 601 weighted sum of the three channels along `dim`, which is dropped."""
    red, green, blue = rgb.unbind(dim)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


@dataclass(frozen=True)
class Lighting:
    """K lamps for each of B samples: unit `directions` (B, K, 3) and RGB `weights` (B, K, 3)."""

    directions: Tensor
    weights: Tensor

    def __post_init__(self) -> None:
        shapes = tuple(self.directions.shape), tuple(self.weights.shape)
        if shapes[0] != shapes[1] or len(shapes[0]) != 3 or shapes[0][2] != 3:
            raise ValueError(f"Lighting takes directions and weights of one shape, (B, K, 3), not {shapes}.")

    @classmethod
    def from_vector(cls, light: Tensor) -> "Lighting":
        """One white lamp per sample from (B, 3)."""
        intensity = light.norm(dim=-1, keepdim=True)
        return cls(F.normalize(light, dim=-1)[:, None], intensity[:, None].expand(-1, 1, 3))

    def to_vector(self) -> Tensor:
        """(B, 3): the one white lamp that shades alike every surface which faces all K."""
        return (self.directions * luminance(self.weights, dim=-1)[..., None]).sum(1)
