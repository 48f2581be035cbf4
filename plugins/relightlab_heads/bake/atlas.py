"""Repacks MakeHuman's whole-body atlas so that the face gets most of the square."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

STRIP = 0.08  # height of the row along the bottom that holds every island but the head
MARGIN = 0.004


def repack(uv: np.ndarray, uv_faces: np.ndarray, points: np.ndarray, on_face: np.ndarray) -> np.ndarray:
    """New coordinates for `uv` (U,2), given each one's position (U,3) and whether it is on the face (U,)."""
    edges = (uv_faces.ravel(), np.roll(uv_faces, 1, axis=1).ravel())
    count, island = connected_components(coo_array((np.ones(uv_faces.size), edges), (len(uv),) * 2), False)
    head = np.bincount(island[on_face]).argmax()
    packed = np.empty_like(uv)
    for cell, label in enumerate(np.delete(np.arange(count), head)):
        corner, size = np.array([cell / (count - 1), 0]), np.array([1 / (count - 1), STRIP])
        packed[island == label] = _fit(uv[island == label], corner, size)

    flat, face = uv[island == head], on_face[island == head]
    # Turn the island upright, by the quarter turn that agrees best with the view from the front.
    upright = np.linalg.lstsq(flat[face] - flat[face].mean(0), points[island == head][face, :2])[0]
    left, _, right = np.linalg.svd(upright)
    flat = flat @ (left @ right).round()
    magnified = np.stack([_magnify(axis, axis[face].min(), axis[face].max()) for axis in flat.T], axis=1)
    packed[island == head] = _fit(magnified, np.array([0, STRIP]), np.array([1, 1 - STRIP]))
    return packed


def _magnify(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """A smooth, increasing map that squeezes what lies outside low..high."""
    grid = np.linspace(values.min(), values.max(), 1000)
    density = gaussian_filter1d(np.where((grid > low) & (grid < high), 1.0, 0.12), 25)
    return np.interp(values, grid, density.cumsum())


def _fit(uv: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    return corner + MARGIN + (uv - uv.min(0)) / np.ptp(uv, axis=0) * (size - 2 * MARGIN)
