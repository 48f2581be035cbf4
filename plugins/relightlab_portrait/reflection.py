"""How a face reflects one directional light. Training images and relit photos are both made by it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn import resample
from relightlab_portrait.shading import blur, clearance, cosine, highlight, scattered

_FINEST_MARCH = 192  # pixels along the shorter side
#: The shares of a light that come back from the room, and from the lit parts of the face.
_FROM_ROOM, _BOUNCED = 0.02, 0.1


class Surface(NamedTuple):
    """Images (B, C, H, W). `gloss` is the specular reflectance, and `roughness` is GGX's α."""

    albedo: Tensor
    normals: Tensor
    relief: Tensor
    gloss: Tensor
    roughness: Tensor


class Reflection(NamedTuple):
    diffuse: Tensor
    specular: Tensor
    visibility: Tensor

    @property
    def image(self) -> Tensor:
        return self.diffuse + self.specular


def reflected(
    surface: Surface,
    light: Tensor,
    softness: Tensor | float = 0.03,
    wrap: Tensor | float = 0.08,
    steps: int = 12,
) -> Reflection:
    """Under `light` (B, 3). A shadow's edge has the scale `softness`, in radians, and the terminator's is `wrap`."""
    towards, strength = F.normalize(light, dim=1), light.norm(dim=1)[:, None, None, None]
    size = surface.albedo.shape[2:]
    grid = [round(min(*size, _FINEST_MARCH) * length / min(size)) for length in size]
    above = clearance(resample(surface.relief, grid, "bilinear"), towards, steps)
    visibility = (resample(above, size, "bilinear") / softness).sigmoid()
    direct = wrapped(cosine(surface.normals, towards), wrap) * strength * visibility
    # Light that skin bounces is red.
    colour = surface.albedo / (surface.albedo.mean(1, keepdim=True) + 1e-4)
    indirect = torch.addcmul(_FROM_ROOM * strength, colour, blur(direct, 0.06), value=_BOUNCED)
    diffuse = surface.albedo * (scattered(direct) + indirect) / (1 + _BOUNCED)
    return Reflection(
        diffuse, surface.gloss * highlight(surface.normals, towards, surface.roughness) * direct, visibility
    )


def wrapped(cosines: Tensor, wrap: Tensor | float) -> Tensor:
    """max(0, cosine), with its corner rounded as a wide light or translucent skin rounds it."""
    return (cosines + (cosines.square() + wrap**2).sqrt()) / 2
