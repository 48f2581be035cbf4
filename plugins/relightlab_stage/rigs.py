"""The stage's cameras and lights. Stage space is the camera space of a camera straight in front."""

from dataclasses import dataclass

import numpy as np
import torch

from relightlab import RelightError
from relightlab.physics import fibonacci_sphere

CAMERA_DISTANCE = 1200.0  # millimetres from the middle of the stage
# name: (lights, each camera's azimuth and elevation in degrees)
RIGS = {
    "6x32": (32, ((0, 0), (-15, 6), (15, -6), (-30, -4), (30, 4), (0, 16))),
    "8x150": (150, ((0, 0), (-18, 10), (18, 10), (-18, -10), (18, -10), (-40, 0), (40, 0), (0, 22))),
    "1x150": (150, ((0, 0),)),
}


@dataclass(frozen=True)
class Rig:
    """C cameras and K white, distant lights."""

    cameras: np.ndarray  # (C,3,3) rotations from stage space to camera space
    lights: np.ndarray  # (K,3) direction towards the light times its intensity, in stage space

    @property
    def names(self) -> list[str]:
        """The lights' names."""
        return [f"light{index:03d}" for index in range(len(self.lights))]


def make_rig(name: str) -> Rig:
    """One of RIGS. Lights spiral from the front to 135° behind it, and three in four are in front."""
    if name not in RIGS:
        raise RelightError(f"data.rig is {name!r}: use {' or '.join(RIGS)} (cameras x lights).")
    count, cameras = RIGS[name]
    index = np.arange(count)
    share = (index + 0.5) / count
    z = 1 - 1.75 * (0.45 * share + 0.55 * share**2.5)
    x, y, _ = fibonacci_sphere(count, torch.from_numpy(z), np.pi / 2).numpy().T
    directions = np.stack([x, np.where(y < 0, 0.6 * y, y), z], axis=1)  # the body is in the way from below
    intensities = 1 + 0.08 * np.sin(index * 1.7)  # no two lights are quite alike
    lights = directions * (intensities / np.linalg.norm(directions, axis=1))[:, None]
    return Rig(np.stack([_look_from(*camera) for camera in cameras]), lights.astype(np.float32))


def _look_from(azimuth: float, elevation: float) -> np.ndarray:
    a, e = np.radians([azimuth, elevation])
    back = np.array([np.sin(a) * np.cos(e), np.sin(e), np.cos(a) * np.cos(e)])
    right = np.array([np.cos(a), 0, -np.sin(a)])
    return np.stack([right, np.cross(back, right), back]).astype(np.float32)
