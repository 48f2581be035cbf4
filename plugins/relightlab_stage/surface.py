"""What a camera sees of a scene before any light falls on it."""

from dataclasses import dataclass

import numpy as np

from relightlab_heads import Part, load_asset
from relightlab_stage.features import paint_eyes, paint_teeth
from relightlab_stage.fields import unit
from relightlab_stage.samples import Material, Samples
from relightlab_stage.scene import GLASSES, HAIR, HAND, Scene
from relightlab_stage.skin import paint_hand, paint_skin
from relightlab_stage.subjects import Subject


@dataclass(frozen=True)
class Surface:
    """The N camera rays that hit something, in head space. The first `solid` of them hit no hair."""

    rays: np.ndarray  # (N,) which of the camera's rays
    samples: Samples
    solid: int
    depth: np.ndarray  # (N,)
    towards_camera: np.ndarray  # (N,3)
    uv: np.ndarray  # (N,2); zero on the hand and hair
    albedo: np.ndarray  # this and the rest are as in Material
    normals: np.ndarray
    gloss: np.ndarray
    roughness: np.ndarray
    scatter: np.ndarray
    face: np.ndarray


def see(subject: Subject, scene: Scene, eye: np.ndarray, directions: np.ndarray) -> Surface:
    """Cast rays (R,3) from the point `eye`, and paint what they hit."""
    asset = load_asset()
    hits = scene.caster.first_hits(eye, directions)
    rays = np.flatnonzero(hits.face >= 0)
    parts = scene.parts[scene.faces[hits.face[rays], 0]]
    order = parts.argsort(kind="stable")
    rays, parts = rays[order], parts[order]
    samples = Samples(scene.faces[hits.face[rays]], hits.weights[rays])
    starts = np.searchsorted(parts, np.arange(HAIR + 2))
    materials = [
        _paint(subject, scene, part, samples[starts[part] : starts[part + 1]]) for part in range(HAIR + 1)
    ]

    def joined(name: str) -> np.ndarray:
        values = [getattr(material, name) for material in materials]
        filled = [
            np.full(n, v) if np.ndim(v) == 0 else v for v, n in zip(values, np.diff(starts), strict=True)
        ]
        return np.concatenate(filled, dtype=np.float32)

    uv, head = np.zeros((len(rays), 2), np.float32), slice(starts[HAND])
    uv[head] = Samples(asset.uv_faces[hits.face[rays[head]]], samples.weights[head]).of(asset.uv)
    return Surface(
        rays=rays,
        samples=samples,
        solid=int(starts[HAIR]),
        depth=hits.distance[rays],
        towards_camera=-unit(directions[rays]),
        uv=uv,
        albedo=joined("albedo").clip(0.002, 0.95),
        normals=joined("normals"),
        gloss=joined("gloss"),
        roughness=joined("roughness"),
        scatter=joined("scatter"),
        face=joined("face"),
    )


def _paint(subject: Subject, scene: Scene, part: int, at: Samples) -> Material:
    asset = load_asset()
    albedo, normals = at.of(scene.albedo), unit(at.of(scene.normals))
    if part == Part.SKIN:
        return paint_skin(subject, at, albedo, normals)
    if part == Part.EYES:
        return paint_eyes(at, scene.albedo, normals)
    if part in (Part.UPPER_TEETH, Part.LOWER_TEETH):
        return paint_teeth(at, albedo, normals, upper=part == Part.UPPER_TEETH)
    if part == Part.TONGUE:
        return Material(albedo, normals, 1.0, 0.2, face=1.0)
    if part == GLASSES:
        return Material(albedo, normals, 1.5, 0.15)
    if part == HAND:
        rest = Samples(at.corners - len(asset.template), at.weights).of(asset.hand_vertices)
        return paint_hand(subject, rest, albedo, normals)
    return Material(albedo, normals, scene.hair_gloss[at.corners[:, 0] - scene.solid])
