"""The light directions that `data.hold_out_lights` keeps out of training."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.captures import Frames
from relightlab.errors import RelightError
from relightlab.physics import direction

#: The azimuth and elevation of each patch's centre, and their radius. With their mirror images, the patches hold about
#: a quarter of a dome's lights. They are the same for all data, so that they also hold between two datasets.
_CENTRES, _RADIUS = ((40, 40), (85, 0)), 21


def is_held_out(lights: Tensor) -> Tensor:
    """Tell which of the lights (K, 3) are held out, (K,). Mirrored ones are too, so no flip brings them back."""
    x, y, z = F.normalize(lights, dim=1).unbind(1)
    centres = torch.stack([direction(*centre) for centre in _CENTRES])
    return (torch.stack([x.abs(), y.abs(), z], dim=1) @ centres.T).amax(1) > math.cos(math.radians(_RADIUS))


def without_held_out(frames: Frames, capture: str) -> Frames:
    kept = (~is_held_out(frames.lights.float())).nonzero()[:, 0]
    if len(kept) < 3:
        raise RelightError(
            f"data.hold_out_lights leaves capture {capture} {len(kept)} frames, and it needs 3. Add lights."
        )
    return replace(
        frames,
        images=frames.images[kept],
        lights=frames.lights[kept],
        names=[frames.names[index] for index in kept],
        frame_truth={name: value[kept] for name, value in frames.frame_truth.items()},
    )
