"""Inputs lit by an environment map, summed from a capture's OLAT frames."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.cache import CachedCapture
from relightlab.data.specs import Specs
from relightlab.interfaces.layers import Layers
from relightlab.physics import Lighting, envmap_directions, envmap_to_lighting, luminance, random_envmap
from relightlab.physics.envmaps import ENVMAP_SIZE
from relightlab.physics.light_sets import tinted

#: Of the stored frames, so many values are made float32 at a time. They stay in a core's cache.
_VALUES_AT_ONCE = 2**18


def gather(lighting: Lighting, directions: Tensor) -> Lighting:
    """Hand each light's weight to the nearest of a rig's `directions`, (K, 3)."""
    nearest = (lighting.directions @ directions.T).argmax(-1)
    weights = lighting.weights.new_zeros(len(nearest), len(directions), 3)
    weights.scatter_add_(1, nearest[..., None].expand(-1, -1, 3), lighting.weights)
    return Lighting(directions.expand_as(weights), weights)


def random_mix(
    entry: CachedCapture, specs: Specs, generator: torch.Generator, sharpness: float, fill: float = 0.0
) -> tuple[Layers, Lighting]:
    """Light a capture by a random environment map. Return its `image`, the radiance in `specs`, and the lights.

    It is exposed so that a surface which faces the camera gets a shading between 0.5 and 1. With the chance `fill`
    a soft light from near the camera is added, as people who take a portrait see to.
    """
    frames = {"image": entry.read("aligned" if "aligned" in entry.keys else "images")}
    for name, spec in specs.items():
        if f"frame/{name}" in entry.keys and spec.role == "radiance" and spec.scales_with_light:
            frames[name] = entry.read(f"frame/{name}")
    lights = entry.lights()
    envmap = random_envmap(generator, sharpness)
    if fill and torch.rand((), generator=generator) < fill:
        envmap = envmap + _soft_front_light(generator)
    lighting = gather(envmap_to_lighting(envmap), F.normalize(lights, dim=1))
    strength = luminance(lighting.weights, dim=-1)
    frontal = (strength * lighting.directions[..., 2].clamp(min=0)).sum()
    # Light from behind is not brightened without end: the cheeks' rims would burn out.
    exposure = (0.5 + 0.5 * torch.rand((), generator=generator)) / frontal.clamp(min=0.2 * strength.sum())
    lighting = Lighting(lighting.directions, lighting.weights * exposure)
    factors = lighting.weights[0] / lights.norm(dim=1, keepdim=True).clamp(min=1e-6)
    return {name: _weighted_sum(values, factors) for name, values in frames.items()}, lighting


def _weighted_sum(frames: Tensor, colours: Tensor) -> Tensor:
    """Sum the frames (K, C, ...), each times its light's colour, in float32."""
    factors = tinted(colours, frames.shape[1]).expand(-1, frames.shape[1]).T[:, None]  # (C, 1, K)
    total, count = torch.zeros(frames.shape[1:]), max(1, _VALUES_AT_ONCE // frames[0].numel())
    for some, own in zip(frames.split(count), factors.split(count, dim=2), strict=True):
        total.view(len(total), 1, -1).baddbmm_(own, some.float().view(*some.shape[:2], -1).transpose(0, 1))
    return total


def _soft_front_light(generator: torch.Generator) -> Tensor:
    """Make an environment map (16, 32) of one white lobe, a third to three times as strong as a `random_envmap`."""
    centre = F.normalize(torch.tensor([0, 0.2, 1]) + 0.3 * torch.randn(3, generator=generator), dim=0)
    width, power = torch.rand(2, generator=generator)
    kappa = 2 * 15**width
    return 2 * kappa * 3 ** (2 * power - 1) * ((envmap_directions(*ENVMAP_SIZE) @ centre - 1) * kappa).exp()
