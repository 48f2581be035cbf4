"""Cuts a head, shoulders and one hand out of MakeHuman's body, and assembles the asset."""

import numpy as np

from relightlab_heads.asset import STEP, HeadAsset, Part
from relightlab_heads.bake.atlas import repack
from relightlab_heads.bake.inserts import inserts, triangles
from relightlab_heads.bake.landmarks import find_landmarks
from relightlab_heads.bake.shapes import principal_components, shape_targets
from relightlab_heads.bake.source import MakeHuman
from relightlab_heads.model import HeadModel

GROUPS = {Part.SKIN: "body", Part.TONGUE: "helper-tongue"}
MASKS = ("face", "lips", "eyelids", "ears", "inside-mouth")  # MakeHuman's names for asset.REGIONS


def build_asset(source: MakeHuman) -> HeadAsset:
    """Everything in `head.npz`."""
    quads = np.concatenate([source.groups[name] for name in GROUPS.values()])
    corners = source.vertices[quads[..., 0]]
    quads = quads[((corners[..., 1] > -275) & (np.abs(corners[..., 0]) < 240)).all(1)]
    kept, faces = _compact(triangles(quads[..., 0]))
    kept_uv, uv_faces = _compact(triangles(quads[..., 1]))
    template, uv = source.vertices[kept], source.uv[kept_uv]
    parts = np.zeros(len(kept), np.uint8)
    for part, name in GROUPS.items():
        parts[np.isin(kept, source.groups[name][..., 0])] = part

    # Each insert moves by the affine map that best fits the motion of its stand-in.
    bindings = []
    for insert in inserts():
        helper = np.unique(source.groups[insert.follows][..., 0])
        fit = _homogeneous(insert.vertices) @ np.linalg.pinv(_homogeneous(source.vertices[helper]))
        bindings.append((helper, fit))
        faces = np.concatenate([faces, insert.faces + len(template)])
        uv_faces = np.concatenate([uv_faces, insert.faces + len(uv)])
        template, uv = np.concatenate([template, insert.vertices]), np.concatenate([uv, insert.uv])
        parts = np.concatenate([parts, np.full(len(insert.vertices), insert.part, np.uint8)])

    def cut(offsets: np.ndarray) -> np.ndarray:
        """Offsets of the body as (3,V) offsets of the head, in stored units."""
        return np.concatenate([offsets[kept], *(fit @ offsets[helper] for helper, fit in bindings)]).T / STEP

    regions = np.stack([np.pad(source.mask(name)[kept], (0, len(template) - len(kept))) for name in MASKS])
    regions = (regions * 32).round() / 32  # drops the JPEG noise of the masks
    regions[0] = np.maximum(regions[0], regions[4])
    # Draw the roof of the mouth back, or a smile pushes it through the skin beside the nose.
    template[(regions[4] > 0.5) & (template[:, 1] > -56), 2] -= 3
    shapes = shape_targets(source)
    spread = np.array([spread for _, spread in shapes.values()])
    targets = np.stack([cut(offsets) for offsets, _ in shapes.values()])
    # Sex and age change a body's height. Keep the head in its place.
    targets[spread == 0] -= targets[spread == 0][..., template[:, 1] > -110].mean(2, keepdims=True)
    targets = targets.round()
    importance = np.where(template[:, 1] < -130, 0.1, 0.3 + 0.7 * regions[0].clip(parts == Part.EYES, 1))
    mean, decode, encode = principal_components(list(shapes), targets, spread, importance, HeadModel.shapes)

    vertex_of_uv = np.zeros(len(uv), int)
    vertex_of_uv[uv_faces] = faces
    landmarks, lash_lines = find_landmarks(template, faces, parts)
    hand_vertices, hand_faces = _hand(source)
    expressions = np.stack([cut(source.target(name)) for name in source.expression_names])
    return HeadAsset(
        template=template.astype(np.float32),
        faces=faces.astype(np.int32),
        parts=parts,
        regions=regions.astype(np.float32),
        uv=repack(uv, uv_faces, template[vertex_of_uv], regions[0, vertex_of_uv] > 0.5).astype(np.float32),
        uv_faces=uv_faces.astype(np.int32),
        landmarks=landmarks,
        lash_lines=lash_lines,
        target_names=np.array(list(shapes)),
        targets=targets.astype(np.int16),
        target_spread=spread.astype(np.float32),
        target_mean=mean.astype(np.float32),
        shape_to_targets=decode.astype(np.float32),
        targets_to_shape=encode.astype(np.float32),
        expression_names=np.array(source.expression_names),
        expressions=expressions.round().astype(np.int16),
        hand_vertices=hand_vertices.astype(np.float32),
        hand_faces=hand_faces.astype(np.int32),
    )


def _hand(source: MakeHuman) -> tuple[np.ndarray, np.ndarray]:
    quads = source.groups["body"][..., 0]
    kept, faces = _compact(triangles(quads[(source.vertices[quads, 0] > 290).all(1)]))
    wrist = source.joint("l-hand")
    along = source.joint("l-finger-3-1") - wrist
    back = np.cross(source.joint("l-finger-2-1") - source.joint("l-finger-5-1"), along)
    axes = np.stack([np.cross(along, back), along, back])
    return (source.vertices[kept] - wrist) @ (axes.T / np.linalg.norm(axes, axis=1)), faces


def _compact(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices that are in use, and the faces renumbered to count only those."""
    used, renumbered = np.unique(faces, return_inverse=True)
    return used, renumbered.reshape(faces.shape)


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points, np.ones(len(points))])
