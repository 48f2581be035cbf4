"""Cast shadows."""

import numpy as np

from relightlab_heads import RayCaster
from relightlab_stage.fields import dot
from relightlab_stage.samples import Samples

BIAS = 0.15  # millimetres between a surface and the rays that leave it


def ray_origins(at: Samples, vertices: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """(N,3) points lifted from flat triangles to the smooth surface that the vertex normals describe.

    Rays from the triangles themselves would draw the mesh's facets along the edge of every shadow.
    """
    points = at.of(vertices)
    corner_normals = normals.take(at.corners, axis=0)
    below = dot(vertices.take(at.corners, axis=0) - points[:, None], corner_normals).clip(0)
    return points + np.einsum("nk,nkc->nc", at.weights * (below + BIAS), corner_normals)


def visibility(
    caster: RayCaster,
    origins: np.ndarray,  # (N,3)
    normals: np.ndarray,  # (N,3)
    directions: np.ndarray,  # (K,3) unit, towards the lights
    spread: np.ndarray | None = None,  # (N,3) added to each direction, to sample a light's disc
) -> np.ndarray:
    """(N,K): 1 where a point faces a light and nothing is in between, otherwise 0."""
    lit = directions @ normals.T > 0
    for row, direction in zip(lit, directions, strict=True):
        facing = np.flatnonzero(row)
        aim = direction if spread is None else direction + spread.take(facing, axis=0)
        row[facing] = ~caster.blocked(origins.take(facing, axis=0), aim)
    return np.ascontiguousarray(lit.T, np.float32)
