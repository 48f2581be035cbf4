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
    """Orthonormal Y₀₀, Y₁₋₁, Y₁₀, Y₁₁, Y₂₋₂ … Y₂₂ with z as the pole.  (..., 3) → (..., 9)."""
    x, y, z = directions.unbind(-1)
    c0, c1, c2 = (math.sqrt(n / (4 * math.pi)) for n in (1, 3, 15))
    bands = [
        [torch.full_like(x, c0)],
        [c1 * y, c1 * z, c1 * x],
        [c2 * x * y, c2 * y * z, c2 * (3 * z * z - 1) / math.sqrt(12), c2 * x * z, c2 * (x * x - y * y) / 2],
    ]
    return torch.stack([term for band in bands for term in band], dim=-1)


def lighting_to_harmonics(lighting: Lighting) -> Tensor:
    """(B, 27). A lamp of weight w is the radiance π·w·δ(ω − direction)."""
    return math.pi * (lighting.weights.mT @ harmonic_basis(lighting.directions)).flatten(1)


def harmonic_shading(normals: Tensor, harmonics: Tensor) -> Tensor:
    """Lambertian RGB shading.  (B, 3, H, W), (B, 27) → (B, 3, H, W)."""
    coefficients = harmonics.unflatten(1, (3, 9)) * constant(_COSINE, harmonics).to(harmonics)
    return torch.einsum("bhwn,bcn->bchw", harmonic_basis(normals.movedim(1, -1)), coefficients)
