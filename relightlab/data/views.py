"""A scene's other cameras, and the change of viewpoint from a pair's input to its target."""

from collections import defaultdict
from collections.abc import Sequence

from torch import Tensor

from relightlab.data.cache import CachedCapture
from relightlab.interfaces.layers import Layers
from relightlab.physics import View

#: The guidance from which `target_view` follows.
VIEW_GUIDANCE = ("camera_rotation", "landmarks", "source_camera_rotation", "source_landmarks")


def other_views(entries: Sequence[CachedCapture]) -> dict[str, list[CachedCapture]]:
    """Map each capture's name to the other captures of its scene, starting with the next in order."""
    scenes = defaultdict(list)
    for entry in entries:
        scenes[entry.capture.scene or (entry.capture.name,)].append(entry)
    return {
        entry.capture.name: [*views[index + 1 :], *views[:index]]
        for views in scenes.values()
        for index, entry in enumerate(views)
    }


def target_view(guidance: Layers) -> Tensor:
    """Compute the change of viewpoint, (B, 12), from a batch that holds VIEW_GUIDANCE."""
    side = min(guidance["image"].shape[2:])
    rotations = guidance["source_camera_rotation"], guidance["camera_rotation"]
    return View.between(rotations, (guidance["source_landmarks"] / side, guidance["landmarks"] / side)).pack()
