"""Environment maps from files, as lamps. `relightlab.physics.envmaps` states the axes."""

import math
from pathlib import Path

import torch
from torch import Tensor

from relightlab.data.images import read_image
from relightlab.data.resample import resize
from relightlab.errors import RelightError
from relightlab.photos.lamps import fewer_lamps
from relightlab.physics import Lighting
from relightlab.physics.envmaps import envmap_directions, solid_angles

#: The paper's map, with one lamp per pixel.
REFERENCE_SIZE = (32, 64)
DEFAULT_LAMPS = 64
MOST_STOPS = 30


def read_envmap(path: str | Path) -> Tensor:
    """(3, H, W) linear radiance from a latitude-longitude file, without the negative pixels of lossy ones."""
    envmap = read_image(path).clamp_(min=0)
    height, width = envmap.shape[1:]
    if abs(width - 2 * height) > max(1, width // 100):
        raise RelightError(
            f"{path} is {width}×{height}, but an environment map is twice as wide as it is high. "
            "Convert it to latitude-longitude."
        )
    return envmap


def envmap_lighting(
    envmap: Tensor, rotation: float = 0.0, exposure: float = 0.0, lamps: int | None = DEFAULT_LAMPS
) -> Lighting:
    """The (3, H, W) map as at most `lamps` lamps; None is the paper's 64×32, one lamp per pixel.

    `rotation` adds degrees to every lamp's azimuth, and `exposure` is in stops. Neither changes which lamps are
    picked, so a turning map does not flicker; `turned` does the same without picking them again.
    """
    if not (torch.is_tensor(envmap) and envmap.dim() == 3 and len(envmap) == 3 and envmap.numel()):
        raise RelightError("An environment map must be a tensor (3, H, W), as `read_envmap` gives.")
    if lamps is not None and lamps < 1:
        raise RelightError(f"An environment map needs at least one lamp, not {lamps}.")
    height, width = envmap.shape[1:]
    energy = envmap.detach().cpu().float().clamp(min=0) * (solid_angles(height, width)[:, :1] / math.pi)
    weights = resize(energy, REFERENCE_SIZE) * (height * width / math.prod(REFERENCE_SIZE))
    if not weights.isfinite().all():
        raise RelightError("The environment map holds pixels that are NaN or infinite. Repair it.")
    lighting = Lighting(envmap_directions(*REFERENCE_SIZE).reshape(1, -1, 3), weights.flatten(1).T[None])
    return turned(lighting if lamps is None else fewer_lamps(lighting, lamps), rotation, exposure)


def turned(lighting: Lighting, rotation: float, exposure: float = 0.0) -> Lighting:
    """The lamps with `rotation` degrees added to their azimuth, and `exposure` stops brighter."""
    if not math.isfinite(rotation):
        raise RelightError(f"The rotation must be a number of degrees, not {rotation}.")
    if not abs(exposure) <= MOST_STOPS:
        raise RelightError(f"The exposure is in stops, from −{MOST_STOPS} to {MOST_STOPS}, not {exposure}.")
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    x, y, z = lighting.directions.unbind(-1)
    directions = torch.stack([x * cos + z * sin, y, z * cos - x * sin], dim=-1)
    return Lighting(directions, lighting.weights * 2.0**exposure)
