"""Inputs lit by a whole environment, summed from a capture's one-light frames."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.cache import CachedCapture
from relightlab.physics import Lighting, envmap_to_lighting, luminance, random_envmap


def gather(lighting: Lighting, directions: Tensor) -> Lighting:
    """Hand each lamp's weight to the nearest of a rig's `directions`, (K, 3)."""
    nearest = (lighting.directions @ directions.T).argmax(-1)
    weights = lighting.weights.new_zeros(len(nearest), len(directions), 3)
    weights.scatter_add_(1, nearest[..., None].expand(-1, -1, 3), lighting.weights)
    return Lighting(directions.expand_as(weights), weights)


def random_mix(entry: CachedCapture, generator: torch.Generator, sharpness: float) -> tuple[Tensor, Lighting]:
    """The capture under a random environment, (3, H, W), and the lamps that light it so.

    It is exposed so that a surface which faces the camera gets a shading between 0.5 and 1.
    """
    with entry.open() as file:
        images = file.get_tensor("aligned" if "aligned" in file.keys() else "images").float()  # noqa: SIM118
    lights = entry.lights()
    lamps = gather(envmap_to_lighting(random_envmap(generator, sharpness)), F.normalize(lights, dim=1))
    strength = luminance(lamps.weights, dim=-1)
    frontal = (strength * lamps.directions[..., 2].clamp(min=0)).sum()
    # Light from behind is not brightened without end: the cheeks' rims would burn out.
    exposure = (0.5 + 0.5 * torch.rand((), generator=generator)) / frontal.clamp(min=0.2 * strength.sum())
    lamps = Lighting(lamps.directions, lamps.weights * exposure)
    factors = lamps.weights[0] / lights.norm(dim=1, keepdim=True).clamp(min=1e-6)
    return (images * factors[..., None, None]).sum(0), lamps
