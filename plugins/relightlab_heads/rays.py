"""Ray casting. This is the only module that touches Embree."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from relightlab import RelightError


@dataclass(frozen=True)
class Hits:
    """Where N rays first meet a mesh. `weights` and `distance` mean nothing for a ray that misses."""

    face: np.ndarray  # (N,) triangle, or -1 for a miss
    weights: np.ndarray  # (N,3) barycentric coordinates
    distance: np.ndarray  # (N,) in lengths of the ray's direction


class RayCaster:
    """Casts rays, given as (N,3) or (3,) origins and directions, at both sides of a fixed mesh."""

    def __init__(self, scene: Any) -> None:
        self._scene = scene

    def first_hits(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """The nearest triangle along each ray."""
        found = self._scene.run(*_as_rays(origins, directions), output=1)
        u, v = found["u"], found["v"]
        return Hits(found["primID"], np.stack([1 - u - v, u, v], axis=1), found["tfar"])

    def blocked(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(N,) whether each ray meets anything. Faster than `first_hits`."""
        return self._scene.run(*_as_rays(origins, directions), query="OCCLUDED") >= 0


def ray_caster(vertices: np.ndarray, faces: np.ndarray) -> RayCaster:
    """Prepare a mesh of (V,3) vertices and (F,3) triangles for ray casting."""
    try:
        from embreex import mesh_construction, rtcore_scene
    except ImportError as error:
        raise RelightError(
            "Drawing a head needs the ray caster embreex: run `pip install embreex`. It has no wheel for "
            "Linux on Arm; there, write the captures on another machine with `relightlab data render` and "
            "read them with data.type=folder."
        ) from error
    scene = rtcore_scene.EmbreeScene()
    mesh_construction.TriangleMesh(
        scene, np.ascontiguousarray(vertices, np.float32), np.ascontiguousarray(faces, np.int32)
    )
    return RayCaster(scene)


def _as_rays(origins: np.ndarray, directions: np.ndarray) -> list[np.ndarray]:
    arrays = np.broadcast_arrays(np.atleast_2d(origins), np.atleast_2d(directions))
    return [np.require(array, np.float32, ["C", "W"]) for array in arrays]
