"""The auxiliary target `relief`: the height towards the camera, in lengths of the image's shorter side."""

import torch
from torch import Tensor

from relightlab import Layers, LayerSpec
from relightlab.data import Guidance
from relightlab.physics import integrate_normals


def true_relief(known: Layers) -> Tensor:
    """(1, H, W), from the depth or else from the normals. Where the depth is 0, it lies behind all the rest."""
    if not known.keys() >= {"depth", "camera_intrinsics"}:
        return integrate_normals(known["normals"][None])[0]
    depth, focal_length = known["depth"], known["camera_intrinsics"][1, 1]
    middle = depth[depth > 0].mean()
    height = middle - torch.where(depth > 0, depth, depth.max())
    return height * focal_length / (middle * min(depth.shape[1:]))


RELIEF = Guidance(
    "relief",
    LayerSpec(1, signed=True),
    true_relief,
    needs=("normals",),
    optional=("depth", "camera_intrinsics"),
)
