"""Where hair grows: masks in 0..1 over points (N,3) of the head's template."""

import numpy as np

from relightlab_stage.fields import bell, step
from relightlab_stage.subjects import Subject


def scalp(subject: Subject, points: np.ndarray) -> np.ndarray:
    """The top of the head, down to the brow, the sideburns and the nape."""
    x, y, z = points.T
    around = np.degrees(np.abs(np.arctan2(x, z)))
    front = subject.hairline + 14 * subject.balding
    temple = front - 6 + 22 * subject.balding
    line = np.interp(
        around,
        [0, 20, 38, 50, 60, 70, 78, 84, 100, 114, 128, 180],
        [front, front, temple, 42, 22, -10, -14, 9, 13, 0, -42, -62],
    ).astype(np.float32)
    crown = step(np.abs(x), 66, 50) * step(y, 45, 65) * float(np.clip(5 * (subject.balding - 0.55), 0, 1))
    return step(y - line, -5, 6) * (1 - crown)


def beard(subject: Subject, points: np.ndarray) -> np.ndarray:
    """The jaw, chin and upper lip. The caller leaves out the lips."""
    x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
    top = np.interp(x, [0, 14, 28, 42, 58, 70], [-50, -49, -56, -56, -40, -12]).astype(np.float32)
    soft = 2 + 0.14 * x
    mask = step(top - y, -soft, soft) * step(z + 0.35 * (y + 50), 0, 16) * step(y, -135, -116)
    mask *= 1 - 0.75 * bell(x, 15, 9) * bell(y, -82, 7)
    return mask * step(x, 38, 28) if subject.goatee else mask


def brows(subject: Subject, points: np.ndarray) -> np.ndarray:
    """Two arches that taper towards the temples."""
    x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
    middle = 14.5 + subject.brow_arch * (
        1 - np.square((x - 38) / np.where(x < 38, 26, 16).astype(np.float32))
    )
    half_width = subject.brow_width * (1 - 0.7 * step(x, 33, 60))
    return (
        step(np.abs(y - middle), half_width + 1.5, half_width - 2)
        * step(x, 6, 16)
        * step(x, 60, 50)
        * (z > 40)
    )
