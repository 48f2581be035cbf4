"""Second-order real spherical harmonics of incoming radiance.

A light is (B, 27): nine coefficients for red, then green, then blue, in the order of `harmonic_basis`.
"""

import math

import torch
from torch import Tensor

from relightlab.physics.lights import Lighting
from relightlab.utils.constants import constant

# The clamped cosine's factor for each band, over π (Ramamoorthi and Hanrahan 2001).
_COSINE = (1.0, *[2 / 3] * 3, *[1 / 4] * 5)


def harmonic_basis(directions: Tensor) -> Tensor:
    """Evaluate the nine orthonormal real spherical harmonics Y₀₀, Y₁₋₁, Y₁₀, Y₁₁, Y₂₋₂ … Y₂₂, with z as the pole.

    Args:
        directions: Unit vectors (..., 3).

    Returns:
        Their values (..., 9).

    Example:
        >>> import torch
        >>> from relightlab.physics import harmonic_basis
        >>> harmonic_basis(torch.tensor([0.0, 0.0, 1.0]))[:4]
        tensor([0.2821, 0.0000, 0.4886, 0.0000])
    """
    x, y, z = directions.unbind(-1)
    c0, c1, c2 = (math.sqrt(n / (4 * math.pi)) for n in (1, 3, 15))
    bands = [
        [torch.full_like(x, c0)],
        [c1 * y, c1 * z, c1 * x],
        [c2 * x * y, c2 * y * z, c2 * (3 * z * z - 1) / math.sqrt(12), c2 * x * z, c2 * (x * x - y * y) / 2],
    ]
    return torch.stack([term for band in bands for term in band], dim=-1)


def lighting_to_harmonics(lighting: Lighting) -> Tensor:
    """Project directional lights on spherical harmonics. A light of weight w is the radiance π·w·δ(ω − direction).

    Args:
        lighting: K lights for each of B samples.

    Returns:
        Coefficients (B, 27): nine for red, then green, then blue.

    Example:
        >>> import torch
        >>> from relightlab.physics import Lighting, lighting_to_harmonics
        >>> lighting_to_harmonics(Lighting.from_vector(torch.tensor([[0.0, 0.0, 1.0]])))[0, :4]
        tensor([0.8862, 0.0000, 1.5350, 0.0000])
    """
    return math.pi * (lighting.weights.mT @ harmonic_basis(lighting.directions)).flatten(1)


def harmonic_shading(normals: Tensor, harmonics: Tensor) -> Tensor:
    """Shade a Lambertian surface under spherical harmonics.

    Args:
        normals: Unit normals (B, 3, H, W).
        harmonics: Coefficients (B, 27).

    Returns:
        RGB shading (B, 3, H, W), by which to multiply the albedo.

    Example:
        >>> import torch
        >>> from relightlab.physics import envmap_to_harmonics, harmonic_shading
        >>> normals = torch.tensor([0.0, 0.0, 1.0]).view(1, 3, 1, 1)
        >>> uniform = envmap_to_harmonics(torch.ones(1, 3, 16, 32))
        >>> harmonic_shading(normals, uniform).flatten().round(decimals=2)
        tensor([1., 1., 1.])
    """
    coefficients = harmonics.unflatten(1, (3, 9)) * constant(_COSINE, harmonics).to(harmonics)
    return torch.einsum("bhwn,bcn->bchw", harmonic_basis(normals.movedim(1, -1)), coefficients)
