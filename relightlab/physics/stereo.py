"""Photometric stereo: albedo and normals from one view under many known lights."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics.lights import luminance

Method = Literal["robust", "lit", "least_squares"]

_PIXELS_AT_ONCE = 1 << 14
_ITERATIONS = 12
_LIT_ITERATIONS = 5
_CLIPPED = 0.98
_CAUCHY_WIDTH = 0.05  # of the pixel's albedo


def photometric_stereo(images: Tensor, lights: Tensor, method: Method = "robust") -> tuple[Tensor, Tensor]:
    """Fit I = albedo · ⟨normal, light⟩ at each pixel of an OLAT capture. There are three methods:

    - `least_squares` takes every frame as it is (Woodham 1980).
    - `lit` repeats the fit without clipped values and the lights that it finds to be behind the surface.
    - `robust` starts from each pixel's middle intensities and reweights with a Cauchy loss, so that shadows
      and highlights count for little, and clipped values and lights behind the surface for nothing.

    Args:
        images: One frame in linear RGB for each light, (K, 3, H, W).
        lights: Their directions times their intensities, (K, 3).
        method: One of the three.

    Returns:
        The albedo and the unit normals, each (3, H, W). An unlit pixel has albedo 0 and faces the camera.

    Example:
        >>> from relightlab.physics import direction, fibonacci_sphere, lambert, photometric_stereo
        >>> lights, true_normals = fibonacci_sphere(32), direction(30, 0).view(3, 1, 1)
        >>> albedo, normals = photometric_stereo(0.5 * lambert(true_normals, lights).repeat(1, 3, 1, 1), lights)
        >>> round(albedo.mean().item(), 2), round(normals[0].item(), 2)
        (0.5, 0.5)
    """
    pixels = images.flatten(2).permute(2, 0, 1)  # (P, K, 3)
    fits = [
        _fit(chunk.float().contiguous(), lights.float(), method) for chunk in pixels.split(_PIXELS_AT_ONCE)
    ]
    albedo, normals = (torch.cat(parts).T.reshape(images.shape[1:]) for parts in zip(*fits, strict=True))
    return albedo, normals


def _fit(rgb: Tensor, lights: Tensor, method: Method) -> tuple[Tensor, Tensor]:
    grey = luminance(rgb, dim=-1)  # (P, K)
    peak = rgb.amax(-1)
    # Values above 1 come from a sensor with headroom, so only those just at 1 count as clipped.
    usable = torch.where((peak >= _CLIPPED) & (peak <= 1), 1e-3, 1.0)
    if method == "least_squares":
        weights = torch.ones_like(grey)
    elif method == "lit":
        weights = torch.ones_like(grey)
        for _ in range(_LIT_ITERATIONS):
            weights = usable * torch.where(_solve(grey, lights, weights) @ lights.T > 0, 1.0, 1e-4)
    else:
        weights = _robust_weights(grey, lights, usable)
    scaled = _solve(grey, lights, weights)
    normals = torch.where(scaled.norm(dim=1, keepdim=True) > 1e-6, scaled, scaled.new_tensor([0, 0, 1]))
    normals = F.normalize(normals, dim=1)
    shading = normals @ lights.T
    energy = (weights * shading**2).sum(1, keepdim=True).clamp(min=1e-9)
    albedo = ((weights * shading)[..., None] * rgb).sum(1) / energy
    return albedo.clamp(min=0), normals


def _robust_weights(grey: Tensor, lights: Tensor, usable: Tensor) -> Tensor:
    brightness = grey / lights.norm(dim=1).clamp(min=1e-6)
    rank = brightness.argsort(dim=1, stable=True).argsort(dim=1)
    # The middle of the lit frames, not of all: lights that stand all round leave half of the frames dark.
    dark = (brightness < 0.1 * brightness.mean(1, keepdim=True)).sum(1, keepdim=True)
    place = (rank - dark + 0.5) / (len(lights) - dark).clamp(min=1)
    weights = usable * torch.where((place > 0.2) & (place < 0.75), 1.0, 1e-3)
    for _ in range(_ITERATIONS):
        scaled = _solve(grey, lights, weights)
        predicted = scaled @ lights.T
        width = _CAUCHY_WIDTH * scaled.norm(dim=1, keepdim=True).clamp(min=1e-6)
        weights = usable * torch.where(predicted > 0, 1.0, 1e-4) / (1 + ((grey - predicted) / width).square())
    return weights


def _solve(grey: Tensor, lights: Tensor, weights: Tensor) -> Tensor:
    """Weighted least squares for albedo × normal, (P, 3), with just enough ridge to be solvable."""
    gram = (weights @ (lights[:, :, None] * lights[:, None]).flatten(1)).unflatten(1, (3, 3))
    ridge = 1e-6 * gram.diagonal(dim1=1, dim2=2).sum(1) + 1e-12
    gram = gram + ridge[:, None, None] * torch.eye(3, device=grey.device)
    return torch.linalg.solve(gram, (weights * grey) @ lights)
