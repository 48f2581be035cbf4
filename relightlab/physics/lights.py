"""Directional lights: angles, vectors, and sets of coloured lights."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

#: A light of intensity 1 at the camera.
FRONTAL = (0.0, 0.0, 1.0)
_LUMA = (0.299, 0.587, 0.114)


def direction(azimuth: float | Tensor, elevation: float | Tensor) -> Tensor:
    """Turn angles into unit vectors in camera space.

    Args:
        azimuth: Degrees, as a number or a tensor. It is 0 at the camera and grows to the image's right.
        elevation: Degrees above the horizontal. It broadcasts with the azimuth.

    Returns:
        Unit vectors (..., 3).

    Example:
        >>> from relightlab.physics import direction
        >>> direction(30, 0)
        tensor([0.5000, 0.0000, 0.8660])
    """
    a, e = torch.broadcast_tensors(*(torch.as_tensor(x).float().deg2rad() for x in (azimuth, elevation)))
    return torch.stack([a.sin() * e.cos(), e.sin(), a.cos() * e.cos()], dim=-1)


def angles(light: Tensor) -> tuple[Tensor, Tensor]:
    """Turn vectors into angles, as the inverse of `direction`.

    Args:
        light: Vectors (..., 3) of any length.

    Returns:
        The azimuth and the elevation in degrees, each (...).

    Example:
        >>> import torch
        >>> from relightlab.physics import angles
        >>> angles(torch.tensor([2.0, 0.0, 2.0]))
        (tensor(45.), tensor(0.))
    """
    x, y, z = light.unbind(-1)
    return torch.atan2(x, z).rad2deg(), torch.atan2(y, torch.hypot(x, z)).rad2deg()


def fibonacci_sphere(count: int, z: Tensor | None = None, start: float = 0.0) -> Tensor:
    """Spread unit vectors evenly over the sphere, in a spiral by the golden angle from the camera outwards.

    Args:
        count: How many there are.
        z: Their heights (count,) towards the camera, in place of even ones.
        start: The angle in radians at which the spiral starts.

    Returns:
        Unit vectors (count, 3), in float32 or in the dtype of `z`.

    Example:
        >>> from relightlab.physics import fibonacci_sphere
        >>> fibonacci_sphere(4)[:, 2]
        tensor([ 0.7500,  0.2500, -0.2500, -0.7500])
    """
    if z is None:
        return fibonacci_sphere(count, 1 - (2 * torch.arange(count).double() + 1) / count, start).float()
    angle, radius = torch.arange(count).to(z) * math.pi * (3 - math.sqrt(5)) + start, (1 - z * z).sqrt()
    return torch.stack([radius * angle.cos(), radius * angle.sin(), z], dim=1)


def luminance(rgb: Tensor, dim: int = -3) -> Tensor:
    """Take the Rec. 601 weighted sum of red, green and blue.

    Args:
        rgb: Colours, such as images (B, 3, H, W).
        dim: The dimension of the three channels.

    Returns:
        The luminance without that dimension, such as (B, H, W).

    Example:
        >>> import torch
        >>> from relightlab.physics import luminance
        >>> luminance(torch.tensor([0.0, 1.0, 0.0]), dim=0)
        tensor(0.5870)
    """
    red, green, blue = rgb.unbind(dim)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


@dataclass(frozen=True)
class Lighting:
    """K coloured directional lights for each of B samples.

    Args:
        directions: Unit vectors (B, K, 3) towards the lights, in camera space.
        weights: Their RGB intensities (B, K, 3).

    Example:
        >>> import torch
        >>> from relightlab.physics import Lighting, direction
        >>> left_and_right = direction(torch.tensor([[-60.0, 60.0]]), 0)
        >>> Lighting(left_and_right, torch.full((1, 2, 3), 0.5)).to_vector()
        tensor([[0.0000, 0.0000, 0.5000]])
    """

    directions: Tensor
    weights: Tensor

    def __post_init__(self) -> None:
        shapes = tuple(self.directions.shape), tuple(self.weights.shape)
        if shapes[0] != shapes[1] or len(shapes[0]) != 3 or shapes[0][2] != 3:
            raise ValueError(f"Lighting takes directions and weights of one shape, (B, K, 3), not {shapes}.")

    @classmethod
    def from_vector(cls, light: Tensor) -> "Lighting":
        """Make one white light for each sample from (B, 3), its direction times its intensity."""
        intensity = light.norm(dim=-1, keepdim=True)
        return cls(F.normalize(light, dim=-1)[:, None], intensity[:, None].expand(-1, 1, 3))

    def to_vector(self) -> Tensor:
        """Sum to one white light (B, 3), which shades alike every surface that faces all K lights."""
        return (self.directions * luminance(self.weights, dim=-1)[..., None]).sum(1)
