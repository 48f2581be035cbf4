"""Latitude-longitude environment maps, (B, 3, H, W), and their conversions to lights and harmonics.

The top row is up. The centre column is behind the subject, the column three quarters across is the image's
right, and both edges are at the camera: the map is the room as the camera would see it by turning round.
A uniform map of 1 shows a Lambertian surface as its albedo, so a pixel is a light of radiance × solid angle / π.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics.harmonics import harmonic_basis, lighting_to_harmonics
from relightlab.physics.lights import Lighting, angles, direction
from relightlab.utils.constants import made_once

#: The size at which the core hands maps to components.
ENVMAP_SIZE = (16, 32)


def envmap_directions(height: int, width: int) -> Tensor:
    """Give the direction through the centre of each pixel of an environment map.

    Args:
        height: The map's rows.
        width: Its columns.

    Returns:
        Unit vectors (H, W, 3) in camera space.

    Example:
        >>> from relightlab.physics import envmap_directions
        >>> envmap_directions(1, 2)[0, :, 0]  # their x: the left half is the image's left
        tensor([-1.,  1.])
    """
    elevation = 90 - 180 * (torch.arange(height) + 0.5) / height
    azimuth = -360 * (torch.arange(width) + 0.5) / width
    return direction(azimuth[None], elevation[:, None])


def solid_angles(height: int, width: int) -> Tensor:
    """Give the exact solid angle of each pixel of an environment map.

    Args:
        height: The map's rows.
        width: Its columns.

    Returns:
        Steradians (H, W), which sum to 4π.

    Example:
        >>> from relightlab.physics import solid_angles
        >>> solid_angles(16, 32).sum()
        tensor(12.5664)
    """
    edges = torch.linspace(0, math.pi, height + 1, dtype=torch.float64).cos()
    return (-edges.diff() * 2 * math.pi / width).float()[:, None].expand(height, width)


def _pixels(like: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Their directions and solid angles, on the device of `like`. They are shared, so never change them."""
    return made_once(_pixels_on, *size, like.dtype, like=like)


def _pixels_on(height: int, width: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    return envmap_directions(height, width).to(device, dtype), solid_angles(height, width).to(device, dtype)


def envmap_to_lighting(envmap: Tensor) -> Lighting:
    """Turn an environment map (HDRI) into one directional light for each pixel.

    Args:
        envmap: Linear radiance (B, 3, H, W), in the latitude-longitude layout.

    Returns:
        H·W lights for each sample, whose weights are radiance × solid angle / π.

    Example:
        >>> import torch
        >>> from relightlab.physics import envmap_to_lighting
        >>> envmap_to_lighting(torch.ones(1, 3, 16, 32)).weights.sum(1).round()
        tensor([[4., 4., 4.]])
    """
    directions, areas = _pixels(envmap, envmap.shape[2:])
    weights = envmap * areas / math.pi
    return Lighting(directions.clone().view(1, -1, 3).expand(envmap.shape[0], -1, -1), weights.flatten(2).mT)


def lighting_to_envmap(lighting: Lighting, size: tuple[int, int] = ENVMAP_SIZE) -> Tensor:
    """Draw directional lights into an environment map. Each is shared among four pixels, and keeps its energy.

    Args:
        lighting: K lights for each of B samples.
        size: The map's height and width.

    Returns:
        Linear radiance (B, 3, *size).

    Example:
        >>> import torch
        >>> from relightlab.physics import Lighting, lighting_to_envmap
        >>> envmap = lighting_to_envmap(Lighting.from_vector(torch.tensor([[0.0, 0.0, 1.0]])))
        >>> envmap.shape, int((envmap[0, 0] > 0).sum())
        (torch.Size([1, 3, 16, 32]), 4)
    """
    height, width = size
    azimuth, elevation = angles(lighting.directions)
    row, column = (90 - elevation) / 180 * height - 0.5, -azimuth / 360 * width - 0.5
    energy = lighting.weights.new_zeros(row.shape[0], height * width, 3)
    for r in (row.floor(), row.floor() + 1):
        for c in (column.floor(), column.floor() + 1):
            share = (1 - (row - r).abs()) * (1 - (column - c).abs())
            pixel = r.long().clamp(0, height - 1) * width + c.long() % width
            energy.scatter_add_(1, pixel[..., None].expand(-1, -1, 3), lighting.weights * share[..., None])
    return energy.mT.unflatten(2, size) * math.pi / _pixels(energy, size)[1]


def envmap_to_harmonics(envmap: Tensor) -> Tensor:
    """Project an environment map on the nine second-order spherical harmonics.

    Args:
        envmap: Linear radiance (B, 3, H, W).

    Returns:
        Coefficients (B, 27): nine for red, then green, then blue.

    Example:
        >>> import torch
        >>> from relightlab.physics import envmap_to_harmonics
        >>> envmap_to_harmonics(torch.ones(1, 3, 16, 32))[0, 0]  # √(4π)
        tensor(3.5449)
    """
    return lighting_to_harmonics(envmap_to_lighting(envmap))


def harmonics_to_envmap(harmonics: Tensor, size: tuple[int, int] = ENVMAP_SIZE) -> Tensor:
    """Draw the radiance that spherical harmonics describe. It rings below zero around a strong light.

    Args:
        harmonics: Coefficients (B, 27).
        size: The map's height and width.

    Returns:
        An environment map (B, 3, *size).

    Example:
        >>> import torch
        >>> from relightlab.physics import envmap_to_harmonics, harmonics_to_envmap
        >>> harmonics_to_envmap(envmap_to_harmonics(torch.ones(1, 3, 16, 32))).mean().round(decimals=2)
        tensor(1.)
    """
    basis = harmonic_basis(_pixels(harmonics, size)[0])
    return torch.einsum("bcn,hwn->bchw", harmonics.unflatten(1, (3, 9)), basis)


def harmonics_to_lighting(harmonics: Tensor, size: tuple[int, int] = ENVMAP_SIZE) -> Lighting:
    """Turn spherical harmonics into one directional light for each pixel of `harmonics_to_envmap`.

    Args:
        harmonics: Coefficients (B, 27).
        size: The height and width of that map.

    Returns:
        The lights. Some of their weights may be negative.

    Example:
        >>> import torch
        >>> from relightlab.physics import harmonics_to_lighting
        >>> harmonics_to_lighting(torch.ones(1, 27), size=(4, 8)).weights.shape
        torch.Size([1, 32, 3])
    """
    return envmap_to_lighting(harmonics_to_envmap(harmonics, size))


def random_envmap(generator: torch.Generator, sharpness: float = 100.0, lobes: int = 4) -> Tensor:
    """Draw a random environment map: a dim sky and a few tinted lobes, from windows to small lights.

    Args:
        generator: The source of randomness, on the CPU.
        sharpness: Each lobe falls off as exp(κ·(cos θ − 1)), with κ log-uniform between 1 and this.
        lobes: How many there are.

    Returns:
        Linear radiance (1, 3, 16, 32), with a mean near 1.

    Example:
        >>> import torch
        >>> from relightlab.physics import random_envmap
        >>> random_envmap(torch.Generator().manual_seed(0)).shape
        torch.Size([1, 3, 16, 32])
    """
    centres = F.normalize(torch.randn(lobes, 3, generator=generator), dim=1)
    kappa = sharpness ** torch.rand(lobes, generator=generator)
    directions, areas = _pixels(centres, ENVMAP_SIZE)
    shapes = ((directions @ centres.T - 1) * kappa).exp()
    shapes = torch.cat([shapes, torch.ones(*ENVMAP_SIZE, 1)], dim=-1)
    shapes = shapes * 4 * math.pi / (shapes * areas[..., None]).sum((0, 1))
    power = torch.rand(lobes + 1, generator=generator).square() + 0.01
    warmth = 0.25 * torch.randn(lobes + 1, 1, generator=generator) * torch.tensor([1.0, 0.0, -1.0])
    colours = warmth.exp() * (power / power.sum())[:, None]
    return (shapes @ colours).permute(2, 0, 1)[None]
