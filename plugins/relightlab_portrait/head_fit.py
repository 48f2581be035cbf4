"""Fits the head model to a photo's MediaPipe mesh, and draws it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.optimize import lsq_linear
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor

from relightlab.physics import unit
from relightlab_heads import Part, bend_matrix, load_asset, rasterise, vertex_normals

#: Points of MediaPipe's mesh, each with the head's vertex on which it falls in pictures of the virtual stage.
# fmt: off
VERTICES = {
    0: 455, 2: 312, 4: 294, 5: 201, 10: 244, 13: 468, 14: 523, 17: 492, 21: 1953, 33: 1723, 39: 2074, 58: 1961,
    61: 424, 70: 255, 98: 286, 103: 1917, 105: 224, 109: 243, 114: 1820, 117: 901, 120: 2023, 123: 2045, 127: 870,
    129: 1859, 132: 1958, 133: 66, 134: 279, 139: 1670, 143: 257, 145: 1069, 149: 1943, 152: 1891, 156: 253, 159: 3,
    162: 871, 168: 136, 172: 1960, 179: 482, 187: 1871, 194: 734, 197: 131, 198: 1808, 199: 1882, 202: 1629,
    207: 2007, 224: 172, 228: 137, 234: 1906, 237: 396, 251: 4351, 263: 2538, 269: 4465, 276: 2722, 280: 4190,
    286: 4151, 288: 3349, 291: 2919, 322: 2867, 327: 2790, 334: 2733, 338: 2749, 346: 3338, 348: 4366, 350: 4420,
    356: 3310, 358: 4262, 361: 4356, 362: 2585, 363: 2783, 368: 4080, 372: 4308, 374: 3496, 378: 4342, 383: 2757,
    386: 4125, 389: 3311, 393: 4261, 397: 4358, 403: 2972, 418: 3189, 420: 4212, 422: 4039, 427: 4402, 454: 4307,
    459: 2779,
}
# fmt: on
#: The mesh's errors across, up and in depth, in millimetres, and the spread of an expression's units.
_ERRORS, _EXPRESSION = np.array([1.5, 1.5, 7.0]), 0.3


@dataclass(frozen=True)
class DrawnHead:
    """Pictures (C, H, W), which are 0 where there is no head."""

    coverage: Tensor  # of the head and neck
    height: Tensor  # towards the camera from the ears, in pixels
    normals: Tensor
    face: Tensor  # with its eyes and mouth
    skin: Tensor  # of the face alone
    opposite: Tensor  # x and y of the same point on the head's other side


def fit_head(mesh: np.ndarray) -> np.ndarray:
    """The head's vertices (V, 3) for a mesh (468, 3). Both are in pixels: x right, y down, z towards the camera.

    Pose and coefficients are fitted in turn, by least squares. The head is then bent so that it meets the points.
    """
    asset, chosen = load_asset(), list(VERTICES.values())
    points = mesh[list(VERTICES)].astype(float) * [1, -1, 1]
    basis = np.concatenate([asset.shape_basis, _EXPRESSION * asset.expression_basis])
    lowest = np.repeat([-3.0, 0.0], [len(asset.shape_basis), len(asset.expression_basis)])
    mean, coefficients = asset.mean[chosen], np.zeros(len(basis))
    for _ in range(3):
        head = mean + np.tensordot(coefficients, basis[:, chosen], 1)
        ours, theirs = head - head.mean(0), points - points.mean(0)
        turn = Rotation.align_vectors(theirs, ours)[0].as_matrix()
        scale = np.linalg.norm(theirs[:, :2]) / np.linalg.norm((ours @ turn.T)[:, :2])
        origin = points.mean(0) / scale - turn @ head.mean(0)
        columns = (basis[:, chosen] @ turn.T / _ERRORS).reshape(len(basis), -1).T
        wanted = ((points / scale - origin - mean @ turn.T) / _ERRORS).ravel()
        system = np.vstack([columns, np.eye(len(basis))]), np.pad(wanted, (0, len(basis)))
        coefficients = lsq_linear(*system, bounds=(lowest, 3.0), max_iter=8).x
    vertices = (asset.mean + np.tensordot(coefficients, basis, 1)) @ turn.T + origin * [1, 1, 0]
    bend = bend_matrix(torch.from_numpy(vertices), torch.tensor(chosen), 0.3).numpy()
    vertices[:, :2] += bend @ (points[:, :2] / scale - vertices[chosen, :2])
    return (scale * vertices * [1, -1, 1]).astype(np.float32)


def draw_head(vertices: np.ndarray, size: tuple[int, int]) -> DrawnHead:
    """The result of `fit_head`, seen from afar."""
    asset = load_asset()
    points, faces = torch.from_numpy(vertices), torch.from_numpy(asset.faces).long()
    raster = rasterise(points[None, :, :2], 1e4 - points[None, :, 2], faces, size)
    normals = vertex_normals(points * torch.tensor([1, -1, 1]), faces)
    is_skin = asset.parts == Part.SKIN
    face = np.maximum(asset.region("face"), asset.region("mouth")).clip(~is_skin, 1)
    above_shoulders = ((asset.template[:, 1] + 165) / 35).clip(0, 1)
    regions = torch.tensor(np.stack([above_shoulders, face, asset.region("face") * is_skin], axis=1)).float()
    values = torch.cat([points[:, 2:], normals, regions, points[_opposites(), :2]], dim=1)
    height, normals, coverage, on_face, skin, opposite = raster.interpolate(values, faces)[0].split(
        [1, 3, 1, 1, 1, 2]
    )
    return DrawnHead(coverage, height, unit(normals), on_face, skin, opposite)


@cache
def _opposites() -> Tensor:
    template = load_asset().template
    return torch.from_numpy(KDTree(template).query(template * [-1, 1, 1])[1])
