"""Spectacle frames, as tubes fitted to a head. They have no lenses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relightlab_stage.fields import unit

_SIDES = 6  # of a tube's cross-section


@dataclass(frozen=True)
class Glasses:
    """Lengths are millimetres."""

    half_width: float  # of a lens
    half_height: float
    squareness: float  # 2 is an ellipse
    thickness: float  # the radius of the frame's tube
    colour: np.ndarray  # (3,)


def make_glasses(rng: np.random.Generator) -> Glasses:
    """Anything from round wire rims to heavy square ones."""
    return Glasses(
        half_width=rng.uniform(22, 27),
        half_height=rng.uniform(13, 22),
        squareness=rng.uniform(2, 4.5),
        thickness=0.6 + 2.2 * rng.random() ** 2,
        colour=np.exp(rng.uniform(-4.5, -1.2) + rng.normal(0, 0.3, 3)).astype(np.float32),
    )


def glasses_mesh(glasses: Glasses, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, faces and normals, for a head with these (68,3) landmarks."""
    front = landmarks[27, 2] + 8  # just clear of the bridge of the nose
    level = landmarks[36:48, 1].mean()
    temple = landmarks[16, 0] + 7
    turn = np.linspace(0, 2 * np.pi, 33)
    circle = np.stack([np.cos(turn), np.sin(turn)])
    across, up = np.sign(circle) * np.abs(circle) ** (2 / glasses.squareness)
    x = 8 + glasses.half_width * (1 + across)
    rim = np.column_stack([x, level - 3 + glasses.half_height * up, front - x * x / 450])
    hinge = rim[2]
    arm = np.array([hinge, [temple, hinge[1], hinge[2] - 8], [temple + 5, level + 6, -5]])
    bridge = np.array([[0, level + 6, front + 1], [4, level + 5.5, front + 1], [9, level + 4, front]])

    tubes = [
        _tube(curve * [side, 1, 1], glasses.thickness) for curve in (rim, arm, bridge) for side in (-1, 1)
    ]
    vertices, faces, normals = zip(*tubes, strict=True)
    return np.concatenate(vertices), joined_faces(vertices, faces), np.concatenate(normals)


def joined_faces(vertices: Sequence[np.ndarray], faces: Sequence[np.ndarray]) -> np.ndarray:
    """The faces of several meshes, renumbered for their concatenated vertices."""
    starts = np.cumsum([0, *map(len, vertices[:-1])])
    return np.concatenate([own + start for own, start in zip(faces, starts, strict=True)], dtype=np.int32)


def _tube(curve: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    along = unit(np.gradient(curve, axis=0))
    first = unit(np.cross(along, [0.1, 0.3, 1.0]))
    turn = 2 * np.pi * np.arange(_SIDES)[:, None] / _SIDES
    normals = first[:, None] * np.cos(turn) + np.cross(along, first)[:, None] * np.sin(turn)
    here = np.arange((len(curve) - 1) * _SIDES).reshape(-1, _SIDES)
    beside = np.roll(here, -1, axis=1)
    faces = np.stack([here, beside, here + _SIDES, beside, beside + _SIDES, here + _SIDES], axis=-1)
    return (curve[:, None] + radius * normals).reshape(-1, 3), faces.reshape(-1, 3), normals.reshape(-1, 3)
