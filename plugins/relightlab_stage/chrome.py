"""A chrome sphere on the stage, for testing a calibration against lights that are known."""

import numpy as np
import torch
from torch import Tensor

from relightlab import RelightError
from relightlab_stage.fields import step, unit

RAYS = 4  # along each side of a pixel


def render_chrome_sphere(
    lights: Tensor | np.ndarray,  # (K,3) in camera space, such as make_rig("6x32").lights
    size: int = 256,
    *,
    centre: tuple[float, float] = (0.5, 0.5),  # from the top left, as shares of the image's side
    radius: float = 0.45,  # likewise
    lamp_degrees: float = 3.0,  # a light's angular radius
    peak: float = 0.8,  # the reflection of a light of intensity 1
) -> tuple[Tensor, Tensor]:
    """Linear frames (K,3,size,size) of a mirror ball seen from far away, and its coverage (1,size,size).

    The ball shows each light as a disc, and a dim room.
    """
    lamps = np.asarray(lights, np.float32)
    if lamps.ndim != 2 or lamps.shape[1] != 3:
        raise RelightError(f"lights must have the shape (K, 3), not {lamps.shape}.")
    steps = (np.arange(size * RAYS, dtype=np.float32) + 0.5) / (size * RAYS)
    x, y = np.meshgrid((steps - centre[0]) / radius, (centre[1] - steps) / radius)
    inside = x * x + y * y < 1
    z = np.sqrt((1 - x * x - y * y).clip(0))
    mirrored = np.stack([2 * z * x, 2 * z * y, 2 * z * z - 1], axis=-1)
    outer, inner = np.cos(np.radians([1.15 * lamp_degrees, 0.85 * lamp_degrees])).tolist()

    def pixels(rays: np.ndarray) -> Tensor:
        return torch.nn.functional.avg_pool2d(torch.from_numpy(rays * inside).float()[None], RAYS)

    frames = [
        pixels(peak * np.linalg.norm(lamp) * (0.004 + 0.996 * step(mirrored @ unit(lamp), outer, inner)))
        for lamp in lamps
    ]
    return torch.stack(frames).repeat(1, 3, 1, 1), pixels(np.ones_like(x))
