"""Strands as narrow strips of triangles."""

from dataclasses import dataclass

import numpy as np

from relightlab_stage.fields import dot, unit


@dataclass(frozen=True)
class Ribbons:
    """A mesh of hair. Its normals are those of the mass of hair, not of the strips."""

    vertices: np.ndarray  # (V,3)
    faces: np.ndarray  # (F,3)
    normals: np.ndarray  # (V,3)
    tangents: np.ndarray  # (V,3)
    albedo: np.ndarray  # (V,3)
    gloss: np.ndarray  # (V,)


def ribbons(
    rng: np.random.Generator,
    strands: np.ndarray,  # (N,S,3) from root to tip
    outward: np.ndarray,  # (N,S,3)
    colours: np.ndarray,  # (N,3)
    width: float,
    gloss: float = 1.0,
) -> Ribbons:
    """Tapering strips, each turned at random about its strand so that some show from every side."""
    count, points = strands.shape[:2]
    strands, outward = strands.astype(np.float32), outward.astype(np.float32)
    tangents = unit(np.gradient(strands, axis=1))
    across = unit(np.cross(tangents, outward))
    twist = rng.uniform(-1, 1, (count, 1, 1)).astype(np.float32)
    taper = 1 - 0.75 * np.linspace(0, 1, points, dtype=np.float32)[:, None] ** 3
    edge = (across * np.cos(twist) + outward * np.sin(twist)) * (0.5 * width * taper)
    normals = unit(outward - 0.6 * tangents * dot(outward, tangents)[..., None] + 0.25 * twist * across)
    first = 2 * np.arange(count * points, dtype=np.int32).reshape(count, points)[:, :-1]
    return Ribbons(
        vertices=np.stack([strands - edge, strands + edge], axis=2).reshape(-1, 3),
        faces=(first[..., None] + np.array([0, 1, 2, 1, 3, 2], np.int32)).reshape(-1, 3),
        normals=np.repeat(normals.reshape(-1, 3), 2, axis=0),
        tangents=np.repeat(tangents.reshape(-1, 3), 2, axis=0),
        albedo=np.repeat(colours.astype(np.float32), 2 * points, axis=0),
        gloss=np.repeat(gloss * rng.uniform(0.55, 1.45, count), 2 * points).astype(np.float32),
    )
