"""A few painted environment maps, so that the viewer and the scores have some without any file."""

import math

import torch
from torch import Tensor

from relightlab.physics.envmaps import envmap_directions
from relightlab.physics.lights import direction

Colour = tuple[float, float, float]

#: Scores under these environment maps record it. Raise it with any change to them.
REVISION = 1


def builtin_maps() -> dict[str, Tensor]:
    """(3, 128, 256) each, by name."""
    return {
        "sunset": _sky((0.1, 0.17, 0.36), (0.55, 0.36, 0.3), (0.07, 0.055, 0.05))
        + _lobe(55, 10, 25, (1.6, 0.6, 0.15))
        + _lobe(55, 10, 2.5, (500, 300, 140)),
        "overcast": _sky((1.0, 1.05, 1.15), (0.5, 0.53, 0.58), (0.1, 0.12, 0.08))
        + _lobe(-35, 45, 22, (2.4, 2.3, 2.1)),
        "studio": _sky((0.02, 0.02, 0.02), (0.05, 0.05, 0.05), (0.03, 0.03, 0.03))
        + _lobe(-40, 25, 9, (28, 26, 24))
        + _lobe(50, 0, 14, (2, 2.2, 2.5))
        + _lobe(125, 25, 6, (50, 55, 65)),
        "neon": _sky((0.01, 0.01, 0.04), (0.05, 0.03, 0.1), (0.01, 0.01, 0.02))
        + _lobe(-65, 10, 10, (22, 2, 11))
        + _lobe(65, 10, 10, (1, 11, 22)),
    }


def _sky(zenith: Colour, horizon: Colour, ground: Colour) -> Tensor:
    up = envmap_directions(128, 256)[..., 1]
    top, middle, bottom = (torch.tensor(colour)[:, None, None] for colour in (zenith, horizon, ground))
    return middle.lerp(top, up.clamp(min=0).sqrt()).lerp(bottom, (-12 * up).clamp(0, 1))


def _lobe(azimuth: float, elevation: float, radius: float, colour: Colour) -> Tensor:
    cosine = envmap_directions(128, 256) @ direction(azimuth, elevation)
    return torch.tensor(colour)[:, None, None] * (2 * (cosine - 1) / math.radians(radius) ** 2).exp()
