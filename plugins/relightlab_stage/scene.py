"""One mesh of a subject in a take, in head space: the head, then the hand and glasses, then the hair."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from relightlab_heads import HeadModel, Part, RayCaster, load_asset, ray_caster, vertex_normals
from relightlab_stage.glasses import glasses_mesh, joined_faces
from relightlab_stage.hair import grow_hair
from relightlab_stage.sequences import Take
from relightlab_stage.subjects import Subject

HAND, GLASSES, HAIR = range(len(Part), len(Part) + 3)  # these continue relightlab_heads.Part


@dataclass(frozen=True)
class Scene:
    """V vertices, of which the first `solid` are not hair."""

    vertices: np.ndarray  # (V,3)
    faces: np.ndarray  # (F,3)
    normals: np.ndarray  # (V,3)
    albedo: np.ndarray  # (V,3) before any detail is painted
    parts: np.ndarray  # (V,) a Part, HAND, GLASSES or HAIR
    solid: int
    hair_tangents: np.ndarray  # (V - solid, 3)
    hair_gloss: np.ndarray  # (V - solid,)
    caster: RayCaster


@cache
def head_model() -> HeadModel:
    """The model that every scene of this process shares."""
    return HeadModel()


def build_scene(subject: Subject, take: Take) -> Scene:
    """Shape the head, grow its hair and place the hand."""
    asset = load_asset()
    head = head_model()(
        *(torch.from_numpy(c)[None] for c in (subject.shape, take.expression, subject.colour))
    )
    vertices, normals, albedo = head.vertices[0].numpy(), head.normals[0].numpy(), head.albedo[0].numpy()
    meshes = [(vertices, asset.faces, normals, albedo, asset.parts)]
    if take.hand is not None:
        points = asset.hand_vertices @ take.hand[:, :3].T + take.hand[:, 3]
        faces = asset.hand_faces if np.linalg.det(take.hand[:, :3]) > 0 else asset.hand_faces[:, ::-1].copy()
        outward = vertex_normals(torch.from_numpy(points), torch.from_numpy(faces).long()).numpy()
        colour = np.tile(np.median(albedo[asset.parts == Part.SKIN], axis=0), (len(points), 1))
        meshes.append((points, faces, outward, colour, np.full(len(points), HAND)))
    if subject.glasses is not None:
        points, faces, outward = glasses_mesh(subject.glasses, vertices[asset.landmarks])
        colour = np.tile(subject.glasses.colour, (len(points), 1))
        meshes.append((points, faces, outward, colour, np.full(len(points), GLASSES)))
    solid = sum(len(mesh[0]) for mesh in meshes)
    hair = grow_hair(subject, vertices, normals)
    meshes += [(h.vertices, h.faces, h.normals, h.albedo, np.full(len(h.vertices), HAIR)) for h in hair]

    all_vertices, all_faces, all_normals, all_albedo, all_parts = zip(*meshes, strict=True)
    vertices = np.concatenate(all_vertices, dtype=np.float32)
    faces = joined_faces(all_vertices, all_faces)
    return Scene(
        vertices=vertices,
        faces=faces,
        normals=np.concatenate(all_normals, dtype=np.float32),
        albedo=np.concatenate(all_albedo, dtype=np.float32),
        parts=np.concatenate(all_parts),
        solid=solid,
        hair_tangents=np.concatenate([h.tangents for h in hair]),
        hair_gloss=np.concatenate([h.gloss for h in hair]),
        caster=ray_caster(vertices, faces),
    )
