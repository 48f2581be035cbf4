"""Environment maps from files, as directional lights. `relightlab.physics.envmaps` states the axes."""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.errors import RelightError
from relightlab.imaging.images import read_image
from relightlab.imaging.resample import resize
from relightlab.physics import Lighting, angles, luminance
from relightlab.physics.envmaps import ENVMAP_SIZE, envmap_directions, solid_angles
from relightlab.physics.light_sets import fewer_lights

#: The paper's map, with one light per pixel.
REFERENCE_SIZE = (32, 64)
DEFAULT_LAMPS = 64
MOST_STOPS = 30
#: In degrees, along an image's longer side: what the main camera of a phone takes in.
_FIELD_OF_VIEW = 65


def read_envmap(path: str | Path) -> Tensor:
    """Read an environment map (HDRI) in latitude-longitude form, and set its negative pixels to 0.

    Args:
        path: The file, such as an .hdr or .exr. It must be twice as wide as it is high.

    Returns:
        Linear radiance, (3, H, W).
    """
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
    """Approximate an environment map by directional lights.

    The rotation and the exposure do not change which lights are picked, so a turning map does not flicker.
    `turned` applies them without picking the lights again.

    Args:
        envmap: Linear radiance, (3, H, W).
        rotation: Degrees that are added to every light's azimuth.
        exposure: Stops by which every light is made brighter.
        lamps: The most lights. None gives one for each of 64×32 pixels, as in the paper.

    Returns:
        The lights of one sample, with directions and weights of (1, K, 3).
    """
    if not (torch.is_tensor(envmap) and envmap.dim() == 3 and len(envmap) == 3 and envmap.numel()):
        raise RelightError("An environment map must be a tensor (3, H, W), as `read_envmap` gives.")
    if lamps is not None and lamps < 1:
        raise RelightError(f"An environment map needs at least one light, not {lamps}.")
    is_finer = envmap.shape[1] > REFERENCE_SIZE[0]
    # A coarse map's rows are split first, since their energy lies more towards the equator.
    envmap = envmap.detach().cpu().float().repeat_interleave(-(-REFERENCE_SIZE[0] // envmap.shape[1]), dim=1)
    height, width = envmap.shape[1:]
    scale = solid_angles(height, width)[:, :1] / math.pi * height * width / math.prod(REFERENCE_SIZE)
    energy = envmap.clamp_(min=0).mul_(scale)
    weights = resize(energy, REFERENCE_SIZE).flatten(1).T[None]
    if not weights.sum() < 1e28:  # which any exposure keeps within float32
        raise RelightError(
            "The environment map holds pixels that are NaN, infinite or absurdly bright. Repair it."
        )
    directions = (
        _centres_of_energy(energy.sum(0)) if is_finer and lamps else envmap_directions(*REFERENCE_SIZE)
    )
    lighting = Lighting(directions.reshape(1, -1, 3), weights)
    return turned(lighting if lamps is None else fewer_lights(lighting, lamps), rotation, exposure)


def _centres_of_energy(energy: Tensor) -> Tensor:
    """(H, W) → (32, 64, 3): where in each of the reference's pixels its light comes from."""
    height, width = energy.shape
    # A direction is a function of the row times one of the column, so the map's own are never all made.
    _, up, level = envmap_directions(height, 1)[:, 0, :, None].unbind(1)
    right, _, front = envmap_directions(1, width)[0].unbind(1)
    flat, rise = (resize(energy * part, (REFERENCE_SIZE[0], width)) for part in (-level, up))
    pull = resize(torch.stack([flat * right, rise, flat * front]), REFERENCE_SIZE).permute(1, 2, 0).double()
    length = pull.norm(dim=-1, keepdim=True)
    return torch.where(length > 0, (pull / length).float(), envmap_directions(*REFERENCE_SIZE))


def turned(lighting: Lighting, rotation: float, exposure: float = 0.0) -> Lighting:
    """The lights with `rotation` degrees added to their azimuth, and `exposure` stops brighter."""
    if not math.isfinite(rotation):
        raise RelightError(f"The rotation must be a number of degrees, not {rotation}.")
    if not abs(exposure) <= MOST_STOPS:
        raise RelightError(f"The exposure is in stops, from −{MOST_STOPS} to {MOST_STOPS}, not {exposure}.")
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    x, y, z = lighting.directions.unbind(-1)
    directions = torch.stack([x * cos + z * sin, y, z * cos - x * sin], dim=-1)
    return Lighting(directions, lighting.weights * 2.0**exposure)


def envmap_view(
    envmap: Tensor, size: tuple[int, int], rotation: float = 0.0, exposure: float = 0.0
) -> Tensor:
    """The (3, H, W) map as the camera sees it behind the subject, once it is `turned` by the same numbers.

    The result has the proportions of an image of `size`, and no more pixels than the map can fill.
    """
    width = envmap.shape[2]
    shrink = min(1.0, 4 * width * _FIELD_OF_VIEW / 360 / max(size))
    rows, columns = (max(1, round(side * shrink)) for side in size)
    pitch = 2 * math.tan(math.radians(_FIELD_OF_VIEW / 2)) / max(rows, columns)
    y, x = torch.meshgrid(*((torch.arange(n) - (n - 1) / 2) * pitch for n in (rows, columns)), indexing="ij")
    azimuth, elevation = angles(torch.stack([x, -y, -torch.ones_like(x)], dim=-1))
    # The map's left and right edges meet, so each is given the other's nearest columns.
    wrapped = envmap.detach().cpu().float()[:, :, torch.arange(-2, width + 2) % width]
    across = ((rotation - azimuth) / 360 % 1 * width + 2) / (width + 4)
    grid = torch.stack([2 * across - 1, -elevation / 90], dim=-1)
    # Roots, since a bicubic filter rings round a light that is thousands of times as bright as the wall.
    seen = F.grid_sample(wrapped.clamp_(min=0).pow_(0.25)[None], grid[None], "bicubic", "border", False)
    return seen[0].clamp_(min=0).pow_(4).mul_(2.0**exposure)


def neutral_exposure(lighting: Lighting) -> float:
    """The stops at which the best-lit matt surface shows its albedo, as it does under one light of intensity 1."""
    cosines = (envmap_directions(*ENVMAP_SIZE) @ lighting.directions[0].T).clamp(min=0)
    brightest = float((cosines @ luminance(lighting.weights[0], dim=-1)).max())
    return max(-MOST_STOPS, min(MOST_STOPS, -math.log2(brightest))) if brightest > 0 else 0.0
