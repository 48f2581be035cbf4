"""The parametric head as a torch module."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from relightlab import RelightError
from relightlab_heads.asset import HeadAsset, Part, load_asset
from relightlab_heads.colour import NAMED_COLOURS, colour_model
from relightlab_heads.geometry import rotation_matrix, vertex_normals

_ALL = slice(None)


@dataclass(frozen=True)
class Head:
    """A batch of posed heads."""

    vertices: Tensor  # (B,V,3) millimetres
    normals: Tensor  # (B,V,3)
    albedo: Tensor  # (B,V,3) linear RGB
    landmarks: Tensor  # (B,68,3): jaw 0-16, brows 17-26, nose 27-35, eyes 36-47, lips 48-67


class HeadModel(nn.Module):
    """A batched, differentiable head and shoulders.

        vertices = R(pose[:3]) · (mean + shape · S + expression · E) + pose[3:]
        albedo = exp(mean + colour · C)

    Shape and colour coefficients are standard deviations; expressions run from 0 to 1. The model has no
    parameters and adds nothing to a `state_dict`.
    """

    shapes = 64
    expressions = 52
    colours = 64
    colour_names = NAMED_COLOURS

    faces: Tensor  # (F,3)
    uv: Tensor  # (U,2) u to the right and v up
    uv_faces: Tensor  # (F,3) into uv
    face_mask: Tensor  # (V,) 1 on the face with its eyes and mouth, 0 on scalp, ears and neck
    skin_area: Tensor  # (V,) square millimetres of the face's outer skin round each vertex
    landmark_vertices: Tensor  # (68,)
    mean: Tensor  # (V,3)
    shape_basis: Tensor  # (64,V,3)
    expression_basis: Tensor  # (52,V,3)
    colour_mean: Tensor  # (V,3)
    colour_basis: Tensor  # (64,V,3)

    def __init__(self) -> None:
        super().__init__()
        asset = load_asset()
        self.expression_names: tuple[str, ...] = tuple(asset.expression_names.tolist())
        colour_mean, colour_basis = colour_model(asset)
        buffers = {
            "faces": asset.faces,
            "uv": asset.uv,
            "uv_faces": asset.uv_faces,
            "face_mask": asset.region("face").clip(asset.parts != Part.SKIN, 1),
            "skin_area": _areas(asset)
            * asset.region("face")
            * (1 - asset.region("mouth"))
            * (asset.parts == Part.SKIN),
            "landmark_vertices": asset.landmarks,
            "mean": asset.mean,
            "shape_basis": asset.shape_basis,
            "expression_basis": asset.expression_basis,
            "colour_mean": colour_mean,
            "colour_basis": colour_basis,
        }
        for name, array in buffers.items():
            dtype = torch.float32 if array.dtype.kind == "f" else torch.int64
            self.register_buffer(name, torch.tensor(array, dtype=dtype).contiguous(), persistent=False)

    def forward(
        self,
        shape: Tensor,  # (B,64)
        expression: Tensor | None = None,  # (B,52)
        colour: Tensor | None = None,  # (B,64)
        pose: Tensor | None = None,  # (B,6): axis times angle in radians, then translation
    ) -> Head:
        """Coefficients that are left out, whole or from the end, are zero."""
        vertices = self.vertices(shape, expression, pose)
        albedo = self.albedo(shape[:, :0] if colour is None else colour)
        return Head(
            vertices, vertex_normals(vertices, self.faces), albedo, vertices[:, self.landmark_vertices]
        )

    def vertices(
        self,
        shape: Tensor,
        expression: Tensor | None = None,
        pose: Tensor | None = None,
        which: Tensor | slice = _ALL,
    ) -> Tensor:
        """(B,V,3), or only the vertices with the indices `which`, without the cost of the normals."""
        vertices = self.mean[which] + _combine("shape", shape, self.shape_basis[:, which])
        if expression is not None:
            vertices = vertices + _combine("expression", expression, self.expression_basis[:, which])
        if pose is not None:
            if pose.ndim != 2 or pose.shape[1] != 6:
                raise RelightError(f"pose must have the shape (batch, 6), not {tuple(pose.shape)}.")
            vertices = vertices @ rotation_matrix(pose[:, :3]).mT + pose[:, None, 3:]
        return vertices

    def albedo(self, colour: Tensor) -> Tensor:
        """(B,V,3)."""
        return (self.colour_mean + _combine("colour", colour, self.colour_basis)).exp().clamp(max=1)


def _areas(asset: HeadAsset) -> np.ndarray:
    """(V,): a third of each triangle that meets a vertex."""
    a, b, c = asset.template[asset.faces.T]
    return np.bincount(asset.faces.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3) / 6)


def _combine(name: str, coefficients: Tensor, basis: Tensor) -> Tensor:
    if coefficients.ndim != 2 or coefficients.shape[1] > len(basis):
        raise RelightError(
            f"{name} must have the shape (batch, at most {len(basis)}), not {tuple(coefficients.shape)}."
        )
    return torch.tensordot(coefficients, basis[: coefficients.shape[1]], dims=1)
