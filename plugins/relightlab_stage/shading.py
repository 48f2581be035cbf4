"""Shades a surface one light at a time (OLAT):

image = albedo · (scattered(max(0, n·l) · visibility) + indirect) + highlights · max(0, n·l) · visibility
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from relightlab_stage.fields import dot, unit
from relightlab_stage.film import OVERSAMPLING, Film
from relightlab_stage.highlights import hair_highlights, skin_highlight
from relightlab_stage.indirect import ROOM, indirect_irradiance
from relightlab_stage.scene import Scene
from relightlab_stage.shadows import ray_origins, visibility
from relightlab_stage.surface import Surface

# (millimetres that light spreads under the skin, the share of red, green and blue that goes so far)
DIFFUSION = ((1.2, (0.4, 0.45, 0.35)), (3.4, (0.3, 0.1, 0.05)))
HAIR_DIFFUSION = (3.0, 0.4)  # the same between hairs, for every colour
HAIR_BIAS = 1.5  # millimetres: a ribbon stands for many hairs, which let some light through
LAMP_RADIUS = 0.025  # radians
# Each ray of a pixel aims at another part of the light. A tetrahedron looks wide from every direction.
LAMP_POINTS = LAMP_RADIUS * unit(np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32))
SAMPLES_AT_ONCE = 1_000_000  # rays times lights; it bounds the memory


def shade(
    scene: Scene, surface: Surface, film: Film, lamps: np.ndarray, pixels_per_mm: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each unit light of (K,3), in head space: its image (3,H,W) and its visibility (1,H,W)."""
    solid, hair = slice(surface.solid), slice(surface.solid, None)
    is_hair = (np.arange(len(surface.rays)) >= surface.solid).astype(np.float32)
    origins = ray_origins(surface.samples, scene.vertices, scene.normals)
    origins[hair] += HAIR_BIAS * surface.normals[hair]
    spread = LAMP_POINTS[film.place % OVERSAMPLING**2]
    tangents = scene.hair_tangents[surface.samples.corners[hair, 0] - scene.solid]

    # Each entry: which samples spread their light, how far, and the share (3,) of it.
    layers = [(surface.scatter, distance, np.array(share, np.float32)) for distance, share in DIFFUSION]
    layers.append((is_hair, HAIR_DIFFUSION[0], np.full(3, HAIR_DIFFUSION[1], np.float32)))
    spreading = [surface.albedo * where[:, None] * share for where, _, share in layers]
    sharp_albedo = surface.albedo - sum(spreading)
    soft_albedo = [film.mean(albedo).T[..., None] for albedo in spreading]
    solid_albedo = film.mean(surface.albedo, 1 - is_hair).T[..., None]
    exposed = is_hair * (0.3 + 0.6 * dot(surface.normals, surface.towards_camera) ** 2)
    hair_in_room = ROOM * film.mean(surface.albedo, exposed).T[..., None]

    on_solid = surface.samples[solid]
    seen, columns = np.unique(on_solid.corners.ravel(), return_inverse=True)
    rows = np.repeat(np.arange(len(on_solid)), 3)
    from_vertices = film.matrix @ csr_array(
        (on_solid.weights.ravel(), (rows, columns)), (len(is_hair), len(seen))
    )
    indirect = indirect_irradiance(scene, seen, lamps)
    solid_share = film.mean(1 - is_hair).clip(1e-6)[:, None]

    at_once = max(2, SAMPLES_AT_ONCE // len(is_hair))
    for start in range(0, len(lamps), at_once):
        chosen = slice(start, start + at_once)
        lit = visibility(scene.caster, origins, surface.normals, lamps[chosen], spread)
        direct = (surface.normals @ lamps[chosen].T).clip(0) * lit
        white, coloured = hair_highlights(tangents, surface.towards_camera[hair], lamps[chosen])
        sheen = skin_highlight(
            surface.normals[solid], surface.towards_camera[solid], surface.roughness[solid], lamps[chosen]
        )
        highlights = film.mean(np.concatenate([sheen, white]) * direct, surface.gloss)
        blurred = [
            film.blur(film.mean(direct, where), film.mean(where), distance * pixels_per_mm)
            for where, distance, _ in layers
        ]
        direct[hair] *= 1 + coloured * surface.gloss[hair, None]

        image = np.stack([film.mean(direct, albedo) for albedo in sharp_albedo.T])  # (3,P,K)
        image += highlights + hair_in_room
        for albedo, irradiance in zip(soft_albedo, blurred, strict=True):
            image += albedo * irradiance
        for channel in range(3):
            image[channel] += (
                solid_albedo[channel] / solid_share * (from_vertices @ indirect[:, chosen, channel])
            )
        images = image.transpose(2, 0, 1).reshape(-1, 3, *film.size)
        yield from zip(images, film.planes(film.mean(lit))[:, None], strict=True)
