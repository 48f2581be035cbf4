"""The mean training face under the target light."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Frames, Inputs, Layers, Renderer
from relightlab.data import centre_crop, cover

_SAME_LAMP = math.cos(math.radians(3))
_MAX_LAMPS = 256


class MeanFace(Renderer):
    """The mean of the training frames whose light is nearest to the target light. It ignores who is in the input."""

    name = "mean_face"
    needs = ("source_image", "target_light")  # the input gives only the size
    gives = {"image": 3}

    directions: Tensor  # (K, 3)
    faces: Tensor  # (K, 3, H, W), per unit of intensity

    def build(self, inputs: Inputs) -> None:
        self.register_buffer("directions", torch.tensor([[0.0, 0.0, 1.0]]))
        self.register_buffer("faces", torch.zeros(1, 3, 1, 1))
        self.register_load_state_dict_pre_hook(partial(take_saved_shapes, ("directions", "faces")))

    def prepare(self, captures: Sequence[Frames]) -> None:
        size = (captures[0].images.shape[2], captures[0].images.shape[3])
        directions = torch.empty(0, 3)
        sums: list[Tensor] = []
        intensities: list[float] = []
        for frames in captures:
            for image, light in zip(_fit(frames.images.clamp(0, 1), size), frames.lights, strict=True):
                direction = F.normalize(light, dim=0)
                if len(sums) < _MAX_LAMPS and not (directions @ direction > _SAME_LAMP).any():
                    directions = torch.cat([directions, direction[None]])
                    sums.append(torch.zeros_like(image))
                    intensities.append(1e-9)
                lamp = int((directions @ direction).argmax())
                sums[lamp] += image
                intensities[lamp] += float(light.norm())
        self.directions = directions.to(self.directions)
        self.faces = (torch.stack(sums) / torch.tensor(intensities)[:, None, None, None]).to(self.faces)

    def forward(self, layers: Layers) -> Layers:
        light, (height, width) = layers["target_light"], layers["source_image"].shape[2:]
        faces = self.faces[(light @ self.directions.T).argmax(1)] * light.norm(dim=1)[:, None, None, None]
        return {"image": _fit(faces, (height, width))}


def _fit(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    return centre_crop(cover(pictures, size), size)


def take_saved_shapes(names: Sequence[str], module: Renderer, state: Layers, prefix: str, *_: Any) -> None:
    """A hook before `load_state_dict`, for buffers whose shapes come from the data, which a loaded run lacks."""
    for name in names:
        if prefix + name in state:
            setattr(module, name, getattr(module, name).new_empty(state[prefix + name].shape))
