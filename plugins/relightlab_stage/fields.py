"""Small functions of arrays that the procedural textures and hair are written in."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

PERIOD = 32


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (...,3) scaled to length 1; zero stays zero."""
    return vectors / np.sqrt(dot(vectors, vectors) + 1e-20)[..., None]


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The dot product along the last axis."""
    return np.einsum("...i,...i->...", a, b)


def step(x: np.ndarray, zero: float | np.ndarray, one: float | np.ndarray) -> np.ndarray:
    """A smooth step from 0 at `zero` to 1 at `one`, in either direction."""
    t = np.clip((x - zero) / (one - zero), 0, 1)
    return t * t * (3 - 2 * t)


def bell(x: np.ndarray, centre: float | np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """A Gaussian bump of height 1."""
    return np.exp(-np.minimum(np.square((x - centre) / width), 30))  # denormal floats are slow


def mix(colours: np.ndarray, other: ArrayLike, share: np.ndarray) -> np.ndarray:
    """Colours (N,3) moved towards another by shares (N,)."""
    return colours + (np.asarray(other, np.float32) - colours) * share[:, None]


def noise(x: np.ndarray, y: np.ndarray, z: np.ndarray | float = 0.0) -> np.ndarray:
    """Smooth value noise with features of size 1, mean 0 and a standard deviation near 1."""
    cell, fractions = np.zeros(len(x), np.int32), []
    for coordinate in (x, y, z):
        floor = np.floor(coordinate)
        cell = cell * PERIOD + (floor.astype(np.int32) & (PERIOD - 1))
        t = np.asarray(coordinate - floor, np.float32)
        fractions.append(t * t * (3 - 2 * t))
    values = _corners().take(cell, axis=-1)
    for t in fractions:
        values = values[0] + (values[1] - values[0]) * t
    return values


@cache
def _corners() -> np.ndarray:
    """(2,2,2,cells): the values at the eight corners of each cell of a periodic lattice."""
    lattice = 1.55 * np.random.default_rng(0).standard_normal((PERIOD,) * 3, np.float32)
    shifted = [np.roll(lattice, np.negative(corner), (0, 1, 2)) for corner in np.ndindex(2, 2, 2)]
    return np.reshape(shifted, (2, 2, 2, -1))
