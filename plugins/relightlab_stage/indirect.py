"""Light that arrives by a detour: off the subject, off the room, or through the ears.

It varies slowly, so it is worked out at the vertices in view, other than those of hair.
"""

import numpy as np
from scipy.sparse import csr_array

from relightlab.physics import fibonacci_sphere
from relightlab_heads import load_asset
from relightlab_stage.fields import dot, unit
from relightlab_stage.scene import Scene
from relightlab_stage.shadows import BIAS, visibility

RAYS = 12  # from each vertex
ROOM = 0.03  # the share of the direct light that the room sends back
FREE_PATH = np.array([3.2, 1.0, 0.7], np.float32)  # millimetres that red, green and blue travel in flesh


def indirect_irradiance(scene: Scene, vertices: np.ndarray, lamps: np.ndarray) -> np.ndarray:
    """(N,K,3) irradiance at N sorted vertices from K unit lights (K,3), other than the direct light."""
    count = len(vertices)
    # A normal plus points spread evenly over a sphere gives directions in proportion to their cosine.
    directions = unit(1.001 * scene.normals[vertices, None] + fibonacci_sphere(RAYS).numpy())
    hits = scene.caster.first_hits(np.repeat(_above(scene, vertices), RAYS, 0), directions.reshape(-1, 3))
    reached = scene.faces[hits.face, hits.weights.argmax(1)]
    rays = np.flatnonzero((hits.face >= 0) & (reached < scene.solid))
    sources, source = np.unique(reached[rays], return_inverse=True)
    gather = csr_array(
        (np.full(len(rays), 1 / RAYS, np.float32), (rays // RAYS, source)), (count, len(sources))
    )

    normals = scene.normals[sources]
    direct = (normals @ lamps.T).clip(0) * visibility(scene.caster, _above(scene, sources), normals, lamps)
    leaving = (direct[..., None] + ROOM / 2) * scene.albedo[sources, None]
    irradiance = (gather @ leaving.reshape(len(sources), 3 * len(lamps))).reshape(count, -1, 3)

    # The room is brightest opposite the light, where its beam lands.
    escapes = (hits.face < 0).reshape(count, RAYS, 1)
    irradiance += ROOM * (escapes.mean(1) - 0.5 * (directions * escapes).mean(1) @ lamps.T)[..., None]
    ears = np.isin(vertices, np.flatnonzero(load_asset().region("ears") > 0.5))
    irradiance[ears] += _through(scene, vertices[ears], lamps)
    smooth = _neighbour_mean(scene, vertices)
    return (smooth @ (smooth @ irradiance.reshape(count, -1))).reshape(count, -1, 3)


def _above(scene: Scene, vertices: np.ndarray) -> np.ndarray:
    return scene.vertices[vertices] + 2 * BIAS * scene.normals[vertices]


def _through(scene: Scene, vertices: np.ndarray, lamps: np.ndarray) -> np.ndarray:
    """(len(vertices),K,3) light from behind, dimmed by the thickness of flesh that it crosses."""
    vertex, lamp = np.nonzero(scene.normals[vertices] @ lamps.T < 0)
    inside = (scene.vertices[vertices] - BIAS * scene.normals[vertices])[vertex]
    hits = scene.caster.first_hits(inside, lamps[lamp])
    thickness = np.where(hits.face >= 0, hits.distance, 100).clip(0, 50)[:, None]
    lit = ~scene.caster.blocked(inside + lamps[lamp] * (thickness + BIAS), lamps[lamp])
    entering = lit * dot(scene.normals[scene.faces[hits.face, 0]], lamps[lamp]).clip(0)
    light = np.zeros((len(vertices), len(lamps), 3), np.float32)
    light[vertex, lamp] = entering[:, None] * np.exp(-thickness / FREE_PATH)
    return light


def _neighbour_mean(scene: Scene, vertices: np.ndarray) -> csr_array:
    faces = scene.faces[scene.faces[:, 0] < scene.solid]
    faces = np.searchsorted(vertices, faces[np.isin(faces, vertices).all(1)])
    rows, columns = np.repeat(faces, 3, axis=1).ravel(), np.tile(faces, 3).ravel()
    weights = (1 / np.bincount(rows)[rows]).astype(np.float32)
    return csr_array((weights, (rows, columns)), (len(vertices),) * 2)
