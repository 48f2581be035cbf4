"""Light that arrives by a detour: off the subject, off the room, or through the ears.

It varies slowly, so it is worked out at the vertices that are not hair.
"""

import numpy as np
from scipy.sparse import csr_array

from relightlab_heads import load_asset
from relightlab_stage.fields import dot, unit
from relightlab_stage.scene import Scene
from relightlab_stage.shadows import BIAS, visibility

RAYS = 12  # from each vertex
ROOM = 0.03  # the share of a lamp's light that the room sends back
FREE_PATH = np.array([3.2, 1.0, 0.7], np.float32)  # millimetres that red, green and blue travel in flesh


def indirect_irradiance(scene: Scene, lamps: np.ndarray) -> np.ndarray:
    """(solid,K,3) irradiance from K unit lamps (K,3), other than the direct light."""
    count = scene.solid
    normals = scene.normals[:count]
    origins = scene.vertices[:count] + 2 * BIAS * normals
    direct = (normals @ lamps.T).clip(0) * visibility(scene.caster, origins, normals, lamps)
    leaving = direct[..., None] * scene.albedo[:count, None]

    # A normal plus points spread evenly over a sphere gives directions in proportion to their cosine.
    directions = unit(1.001 * normals[:, None] + _sphere(RAYS))
    hits = scene.caster.first_hits(np.repeat(origins, RAYS, axis=0), directions.reshape(-1, 3))
    reached = scene.faces[hits.face, hits.weights.argmax(1)]
    rays = np.flatnonzero((hits.face >= 0) & (reached < count))
    gather = csr_array(
        (np.full(len(rays), 1 / RAYS, np.float32), (rays // RAYS, reached[rays])), (count, count)
    )

    # The room is brightest opposite the lamp, where its beam lands.
    escapes = (hits.face < 0).reshape(count, RAYS, 1)
    room = ROOM * (escapes.mean(1, dtype=np.float32) - 0.5 * (directions * escapes).mean(1) @ lamps.T)
    irradiance = np.repeat(room, 3, axis=1)
    albedo = np.tile(scene.albedo[:count], len(lamps))
    for _ in range(2):
        irradiance = np.repeat(room, 3, axis=1) + gather @ (leaving.reshape(count, -1) + albedo * irradiance)
    irradiance = irradiance.reshape(count, -1, 3)
    ears = np.flatnonzero(load_asset().region("ears") > 0.5)
    irradiance[ears] += _through(scene, ears, lamps)
    smooth = _neighbour_mean(scene)
    return (smooth @ (smooth @ irradiance.reshape(count, -1))).reshape(count, -1, 3)


def _through(scene: Scene, vertices: np.ndarray, lamps: np.ndarray) -> np.ndarray:
    """(len(vertices),K,3) light from behind, dimmed by the thickness of flesh that it crosses."""
    vertex, lamp = np.nonzero(scene.normals[vertices] @ lamps.T < 0)
    inside = (scene.vertices - BIAS * scene.normals)[vertices[vertex]]
    hits = scene.caster.first_hits(inside, lamps[lamp])
    thickness = np.where(hits.face >= 0, hits.distance, 100).clip(0, 50)[:, None]
    lit = ~scene.caster.blocked(inside + lamps[lamp] * (thickness + BIAS), lamps[lamp])
    entering = lit * dot(scene.normals[scene.faces[hits.face, 0]], lamps[lamp]).clip(0)
    light = np.zeros((len(vertices), len(lamps), 3), np.float32)
    light[vertex, lamp] = entering[:, None] * np.exp(-thickness / FREE_PATH)
    return light


def _neighbour_mean(scene: Scene) -> csr_array:
    faces = scene.faces[scene.faces[:, 0] < scene.solid]
    rows, columns = np.repeat(faces, 3, axis=1).ravel(), np.tile(faces, 3).ravel()
    weights = (1 / np.bincount(rows)[rows]).astype(np.float32)
    return csr_array((weights, (rows, columns)), (scene.solid,) * 2)


def _sphere(count: int) -> np.ndarray:
    z = 1 - (2 * np.arange(count) + 1) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([*(np.sqrt(1 - z * z) * [np.cos(turn), np.sin(turn)]), z]).astype(np.float32)
