"""Eyeballs and teeth. MakeHuman has only coarse stand-ins for them, which these replace and follow."""

from dataclasses import dataclass

import numpy as np

from relightlab_heads.asset import EYE_CENTRE, EYE_RADIUS, Part


@dataclass(frozen=True)
class Insert:
    """A small mesh on the template."""

    part: Part
    follows: str  # MakeHuman's name for the stand-in
    vertices: np.ndarray
    faces: np.ndarray
    uv: np.ndarray  # one per vertex, at any scale


def inserts() -> list[Insert]:
    """Both eyes and both rows of teeth."""
    return [
        _eyeball("helper-l-eye", EYE_CENTRE),
        _eyeball("helper-r-eye", EYE_CENTRE * [-1, 1, 1]),
        _teeth(Part.UPPER_TEETH, "helper-upper-teeth", top=-51, bottom=-69, front=89, half_width=28),
        _teeth(Part.LOWER_TEETH, "helper-lower-teeth", top=-68, bottom=-83, front=85, half_width=26),
    ]


def triangles(quads: np.ndarray) -> np.ndarray:
    """(Q,4) quads as (2Q,3) triangles."""
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


def _eyeball(follows: str, centre: np.ndarray, around: int = 20) -> Insert:
    """A ball that looks along z, open at the back."""
    rings = np.radians([10, 21, 28, 40, 54, 70, 90, 115, 140])
    polar = np.concatenate([[0], np.repeat(rings, around)])
    turn = np.concatenate([[0], np.tile(np.arange(around) * 2 * np.pi / around, len(rings))])
    circle = np.stack([np.cos(turn), np.sin(turn)], axis=1)
    vertices = centre + EYE_RADIUS * np.column_stack([circle * np.sin(polar)[:, None], np.cos(polar)])
    grid = 1 + np.arange(len(rings) * around).reshape(-1, around)
    grid = np.column_stack([grid, grid[:, 0]])
    cap = np.stack([np.zeros(around, int), grid[0, :-1], grid[0, 1:]], axis=1)
    faces = np.concatenate([cap, _grid_faces(grid)])
    return Insert(Part.EYES, follows, vertices, faces, circle * np.sqrt(polar)[:, None])


def _teeth(part: Part, follows: str, top: float, bottom: float, front: float, half_width: float) -> Insert:
    """A smooth arch."""
    turn, y = np.meshgrid(np.radians(np.linspace(-85, 85, 21)), np.linspace(top, bottom, 4))
    vertices = np.stack([half_width * np.sin(turn), y, front - 38 * (1 - np.cos(turn))], axis=-1)
    faces = _grid_faces(np.arange(y.size).reshape(y.shape))
    return Insert(part, follows, vertices.reshape(-1, 3), faces, np.stack([turn.ravel(), y.ravel()], axis=1))


def _grid_faces(grid: np.ndarray) -> np.ndarray:
    quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=-1)
    return triangles(quads.reshape(-1, 4))
