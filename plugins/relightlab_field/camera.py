"""The camera that the field assumes for every photo, and drawing the head through it.

A photo does not tell its focal length, so all get that of the virtual stage, and the head's distance makes up
for the difference.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Layers
from relightlab.nn import constant
from relightlab.physics import View
from relightlab_heads import HeadModel, Raster, project, rasterise

DISTANCE = 1200.0  # millimetres to a head of the usual size in the image
_FIELD = 218.0  # millimetres across the image's shorter side, at that distance
FOCAL = DISTANCE / _FIELD  # in lengths of that side

Forward = TypeVar("Forward", bound=Callable[..., Any])


def no_autocast(function: Forward) -> Forward:
    """Switch autocast off: at a distance of 1,200 mm, bfloat16 has steps of 8 mm."""

    @wraps(function)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        with torch.autocast("cpu", enabled=False), torch.autocast(device.type, enabled=False):
            return function(*arguments, **options)

    return cast(Forward, wrapped)


def size_of(picture: Tensor) -> tuple[int, int]:
    return picture.shape[2], picture.shape[3]


@no_autocast
def to_pixels(points: Tensor, size: tuple[int, int]) -> Tensor:
    """Camera-space points (B,N,3) as positions (B,N,2) in an image of (H, W)."""
    focal = min(size) * DISTANCE / _FIELD
    return project(points, constant(((focal, 0, size[1] / 2), (0, focal, size[0] / 2), (0, 0, 1)), points))


def to_grid(points: Tensor, size: tuple[int, int]) -> Tensor:
    """Camera-space points (..., 3) as the places (..., 2) at which `grid_sample` reads an image of (H, W)."""
    x, y = (points[..., :2] * (2 * FOCAL * min(size) / -points[..., 2:])).unbind(-1)
    return torch.stack([x / size[1], -y / size[0]], dim=-1)


def rasterise_head(head: HeadModel, vertices: Tensor, size: tuple[int, int]) -> Raster:
    return rasterise(to_pixels(vertices, size), -vertices[..., 2], head.faces, size)


@no_autocast
def to_target_view(head: HeadModel, vertices: Tensor, view: View) -> Tensor:
    """Vertices (B,V,3) in the target's camera space."""
    centre = vertices[:, head.landmark_vertices].mean(1, keepdim=True)
    depth = -centre[..., 2:]
    across = centre[..., :2] / depth + view.shift[:, None] * constant((1, -1), centre) * _FIELD / DISTANCE
    moved = F.pad(across, (0, 1), value=-1.0) * depth / view.scale[:, None, None]
    return (vertices - centre) @ view.rotation.mT + moved


def render_head(head: HeadModel, layers: Layers, shade: Callable[[Raster], Tensor], smooth: bool) -> Layers:
    """`image` and `coverage` of the head in the target view. `smooth` takes 2×2 samples for each pixel."""
    height, width = size_of(layers["source_image"])
    samples = 2 if smooth else 1
    vertices = to_target_view(head, layers["mesh_vertices"], View.unpack(layers["target_view"]))
    # One photo under many lights is one mesh many times.
    is_one = not (head.training or vertices.requires_grad) and bool((vertices == vertices[:1]).all())
    raster = rasterise_head(head, vertices[:1] if is_one else vertices, (height * samples, width * samples))
    if is_one:
        raster = Raster(
            raster.face.expand(len(vertices), -1, -1), raster.weights.expand(len(vertices), -1, -1, -1)
        )
    drawn = {"image": shade(raster) * raster.coverage, "coverage": raster.coverage}
    return {name: F.avg_pool2d(value, samples) for name, value in drawn.items()}
