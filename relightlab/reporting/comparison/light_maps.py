"""Each row's score by the direction of the target light, as dots on a map of the sphere."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from relightlab.physics import angles, fibonacci_sphere
from relightlab.reporting.comparison.rows import Row
from relightlab.reporting.pair_scores import read_pair_scores

#: Of the whole sphere's map. The lights at right angles to the camera lie at RADIUS / √2.
RADIUS = 100
_CELLS = 240
#: From the best score to the worst, ever darker, so that it also reads in grey.
SCALE = ((255, 244, 170), (250, 170, 70), (215, 70, 70), (125, 30, 110), (30, 15, 70))


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    azimuth: float
    elevation: float
    value: float
    pairs: int


def light_dots(row: Row, split: str, metric: str) -> list[Dot]:
    """Nearby lights are pooled. The map is Lambert's equal-area one, centred on the camera, with y down."""
    columns = ("target_x", "target_y", "target_z", metric)
    tables = [
        read_pair_scores(run, split, lambda line: [float(line[key]) for key in columns]) for run in row.runs
    ]
    samples = np.concatenate([np.reshape(table, (-1, 4)) for table in tables])
    samples = samples[np.isfinite(samples).all(1) & samples[:, :3].any(1)]
    directions = samples[:, :3] / np.linalg.norm(samples[:, :3], axis=1, keepdims=True)
    cells = (directions @ fibonacci_sphere(_CELLS).numpy().T).argmax(1)
    dots = []
    for cell in np.unique(cells):
        members = cells == cell
        total = directions[members].sum(0)
        x, y, z = total / np.linalg.norm(total)
        radius, angle = RADIUS * math.sqrt(max(0, 1 - z) / 2), math.atan2(y, x)
        azimuth, elevation = (float(degrees) for degrees in angles(torch.tensor([x, y, z])))
        value, pairs = float(samples[members, 3].mean()), int(members.sum()) * len(row.folds) // len(row.runs)
        dots.append(
            Dot(radius * math.cos(angle), -radius * math.sin(angle), azimuth, elevation, value, pairs)
        )
    return dots


def colour(value: float, best: float, worst: float) -> str:
    share = (value - best) / (worst - best or 1)
    red, green, blue = (
        round(np.interp(share, np.linspace(0, 1, len(SCALE)), c)) for c in zip(*SCALE, strict=True)
    )
    return f"#{red:02x}{green:02x}{blue:02x}"
