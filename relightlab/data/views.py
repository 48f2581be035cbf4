"""What is known of a capture's camera: its other views, and guidance that is measured in pixels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from relightlab.layers import Layers
from relightlab.physics import View

if TYPE_CHECKING:
    from relightlab.data.cache import CachedCapture

#: The guidance from which `target_view` follows.
VIEW_GUIDANCE = ("camera_rotation", "landmarks", "source_camera_rotation", "source_landmarks")


def other_views(entries: Sequence["CachedCapture"]) -> dict[str, list["CachedCapture"]]:
    """By capture name, the other captures of its scene, starting with the next in order."""
    scenes = defaultdict(list)
    for entry in entries:
        scenes[entry.capture.scene or (entry.capture.name,)].append(entry)
    return {
        entry.capture.name: [*views[index + 1 :], *views[:index]]
        for views in scenes.values()
        for index, entry in enumerate(views)
    }


def target_view(guidance: Layers) -> Tensor:
    """(B, 12), from a batch that holds VIEW_GUIDANCE."""
    side = min(guidance["image"].shape[2:])
    rotations = guidance["source_camera_rotation"], guidance["camera_rotation"]
    return View.between(rotations, (guidance["source_landmarks"] / side, guidance["landmarks"] / side)).pack()


def relief_of(depth: Tensor, intrinsics: Tensor) -> Tensor:
    """A depth map (1, H, W), 0 where there is no surface, as a relief. The empty part lies behind all the rest."""
    middle = depth[depth > 0].mean()
    return (
        (middle - torch.where(depth > 0, depth, depth.max()))
        * intrinsics[1, 1]
        / (middle * min(depth.shape[1:]))
    )


def follows_zoom(name: str) -> bool:
    """Whether guidance that is no picture stays true under `move_pixels`."""
    return name.removeprefix("source_").startswith(("head_", "camera_", "landmarks"))


def move_pixels(guidance: Layers, scale: Tensor, offset: Tensor) -> Layers:
    """Landmarks and intrinsics for a picture whose point (x, y) has gone to scale · (x, y) + offset, each (..., 2)."""
    moved = dict(guidance)
    for name, value in guidance.items():
        if name.removeprefix("source_") == "landmarks" and value.shape[-1:] == (2,):
            moved[name] = value * scale[..., None, :] + offset[..., None, :]
        elif name.removeprefix("source_") == "camera_intrinsics" and value.shape[-2:] == (3, 3):
            rows = value[..., :2, :] * scale[..., None] + offset[..., None] * value[..., 2:, :]
            moved[name] = torch.cat([rows, value[..., 2:, :]], dim=-2)
    return moved


def resize_pixels(guidance: Layers, old: Sequence[int], new: Sequence[int]) -> Layers:
    """`move_pixels` for a picture that is resized from one (H, W) to another."""
    return move_pixels(guidance, torch.tensor([new[1] / old[1], new[0] / old[0]]), torch.zeros(2))
