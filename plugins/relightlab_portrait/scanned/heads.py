"""Fits the face model to a portrait, and draws another person's head in the same pose and expression.

The fit only says where the portrait has each vertex. It is never a label, since such a fit is an average face.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics import unit
from relightlab_heads import rasterise, vertex_normals
from relightlab_portrait.scanned.ict import LANDMARKS, FaceModel

#: The points of MediaPipe's mesh that are the 68 landmarks.
# fmt: off
MESH_POINTS = [
    127, 234, 93, 132, 172, 169, 170, 171, 175, 396, 395, 394, 397, 361, 323, 454, 356, 70, 63, 105, 66, 107, 336,
    296, 334, 293, 300, 168, 197, 195, 4, 98, 97, 2, 326, 327, 33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373,
    380, 61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,
]
# fmt: on
#: Their errors across, up and in depth, in centimetres. The jaw's and the brows' places are vague.
_ERRORS = np.repeat([[0.35, 0.5, 1.5], [0.3, 0.3, 0.8], [0.1, 0.1, 0.7]], [17, 10, 41], axis=0)
#: The expressions that landmarks determine, each with the spread of its weight. Others would fit the mesh's errors.
_EXPRESSIONS = {
    "mouthSmile": 0.6,
    "jawOpen": 0.4,
    "eyeBlink": 0.4,
    "mouthUpperUp": 0.12,
    "mouthLowerDown": 0.15,
}
_BEND = 1.4  # centimetres over which what the model cannot fit is spread
_FLIP = np.array([1, -1, 1], np.float32)


class Fit(NamedTuple):
    expression: np.ndarray
    rotation: np.ndarray
    scale: float  # pixels per centimetre
    places: np.ndarray  # (V, 2): each vertex in the portrait, in pixels


class Drawn(NamedTuple):
    """Images (C, H, W), which are 0 where there is no head."""

    coverage: Tensor  # of the head and neck
    face: Tensor  # with its eyes and mouth
    mouth: Tensor
    eyes: Tensor
    height: Tensor  # towards the camera, in pixels
    normals: Tensor
    flow: Tensor  # x and y, in pixels, to where the portrait has the same point


def fit_model(model: FaceModel, mesh: np.ndarray) -> Fit:
    """To MediaPipe's mesh (468, 3), in pixels: x right, y down, z towards the camera."""
    points, count = mesh[MESH_POINTS].astype(float) * _FLIP, len(model.identity)
    mean = model.neutral[LANDMARKS]
    spreads = np.array([_EXPRESSIONS.get(name.partition("_")[0], 0) for name in model.expression_names])
    basis = np.concatenate(
        [model.identity[:, LANDMARKS], spreads[:, None, None] * model.expression[:, LANDMARKS]]
    )
    lowest, weights = np.repeat([-3.0, 0.0], [count, len(model.expression)]), np.zeros(len(basis))
    for _ in range(2):
        head = mean + np.tensordot(weights, basis, 1)
        ours, theirs = head - head.mean(0), points - points.mean(0)
        rotation = Rotation.align_vectors(theirs, ours)[0].as_matrix()
        scale = np.linalg.norm(theirs[:, :2]) / np.linalg.norm((ours @ rotation.T)[:, :2])
        origin = points.mean(0) / scale - rotation @ head.mean(0)
        columns = (basis @ rotation.T / _ERRORS).reshape(len(basis), -1).T
        wanted = ((points / scale - origin - mean @ rotation.T) / _ERRORS).ravel()
        system = np.vstack([columns, np.eye(len(basis))]), np.pad(wanted, (0, len(basis)))
        weights = lsq_linear(*system, bounds=(lowest, 4.0), max_iter=4).x
    identity, expression = weights[:count], (spreads * weights[count:]).clip(max=1.2)
    vertices = (_head(model, identity, expression) @ rotation.T + origin).astype(np.float32)
    apart = torch.cdist(torch.from_numpy(vertices), torch.from_numpy(vertices[LANDMARKS])) / _BEND
    near = apart.square_().clamp_(max=60).mul_(-0.5).exp_().numpy()
    misses = points[:, :2] / scale - vertices[LANDMARKS, :2]
    places = vertices[:, :2] + near @ np.linalg.solve(
        near[LANDMARKS] + np.diag(15 * _ERRORS[:, 0] ** 2), misses
    )
    return Fit(expression, rotation, float(scale), scale * places * _FLIP[:2])


def another_head(
    model: FaceModel, fit: Fit, rng: np.random.Generator, turned: float, children: float
) -> np.ndarray:
    """A random person's vertices (V, 3) in the portrait's pixels, where the fitted head is."""
    identity = rng.standard_normal(len(model.identity))
    youth = rng.uniform(0.4, 1) * (rng.random() < children)
    head = _head(model, identity, fit.expression) + _deformation(model.neutral, youth, rng)
    head = head @ fit.rotation.T
    wanted = fit.places[LANDMARKS[27:]] * _FLIP[:2]
    scale = np.linalg.norm(wanted.std(0)) / np.linalg.norm(head[LANDMARKS[27:], :2].std(0))
    # A further turn the same way shows only the side of the head that the portrait shows too.
    yaw = np.sign(fit.rotation[0, 2]) * rng.uniform(10, 40) * (rng.random() < turned)
    head = scale * head @ Rotation.from_euler("yx", rng.normal([yaw, 0], 3), degrees=True).as_matrix().T
    head[:, :2] += wanted.mean(0) - head[LANDMARKS[27:], :2].mean(0)
    return (head * _FLIP).astype(np.float32)


def draw(model: FaceModel, vertices: np.ndarray, places: np.ndarray, size: int) -> Drawn:
    """The result of `another_head` seen from afar, antialiased by drawing it at twice the size."""
    points, triangles = torch.from_numpy(vertices), torch.from_numpy(model.triangles)
    raster = rasterise(2 * points[None, :, :2], 1e4 - points[None, :, 2], triangles, (2 * size, 2 * size))
    _, y, z = model.neutral.T
    face = np.minimum.reduce([(z - 3) / 1.5, (y + 9.5 + 0.6 * (z - 10).clip(max=0)) / 1.5, (11 - y) / 2])
    regions = np.stack([(y + 14.5) / 3, np.maximum(face, model.in_mouth), model.in_mouth, model.in_eye], 1)
    values = [
        torch.tensor(regions.clip(0, 1), dtype=torch.float32),
        points[:, 2:],
        vertex_normals(points * torch.from_numpy(_FLIP), triangles),
        torch.from_numpy(places).float() - points[:, :2],
    ]
    images = F.avg_pool2d(raster.interpolate(torch.cat(values, dim=1), triangles), 2)[0]
    drawn = Drawn(*images.split([1, 1, 1, 1, 1, 3, 2]))
    inside = F.avg_pool2d(raster.coverage, 2)[0].clamp(min=0.25)
    return drawn._replace(height=drawn.height / inside, normals=unit(drawn.normals), flow=drawn.flow / inside)


def _head(model: FaceModel, identity: np.ndarray, expression: np.ndarray) -> np.ndarray:
    shown = expression > 0
    change = np.tensordot(expression[shown].astype(np.float32), model.expression[shown], 1)
    return model.neutral + np.tensordot(identity.astype(np.float32), model.identity, 1) + change


def _deformation(neutral: np.ndarray, youth: float, rng: np.random.Generator) -> np.ndarray:
    """(V, 3): towards a child's proportions, which the scans of adults lack, and a lower or higher nasal bridge."""
    x, y, z = neutral.T
    front = ((z - 5) / 3).clip(0, 1)

    def swelling(across: float, up: float, width: float, height: float) -> np.ndarray:
        return front * np.exp(
            -(((np.abs(x) - across) / width) ** 2 + ((y - up) / height) ** 2).clip(max=60) / 2
        )

    bridge, tip, brows = swelling(0, 2.9, 0.9, 1.4), swelling(0, 0.4, 1.0, 1.1), swelling(2, 5.4, 2.2, 0.9)
    forward = youth * (0.55 * swelling(4, -1, 1.8, 2) - 0.5 * bridge - 0.55 * tip - 0.3 * brows)
    forward += rng.normal(0, 0.15) * bridge + youth * (
        0.25 * swelling(3.2, 3.2, 1.4, 1) - 0.4 * swelling(0, -7, 2, 1.5)
    )
    return np.stack([0 * x, -0.16 * youth * (y - 3.5).clip(max=0), forward], axis=1)
