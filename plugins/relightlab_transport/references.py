"""What the method keeps of the training captures: a mean shape, and a reference portrait for each light."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Frames
from relightlab.data import centre_crop, resize
from relightlab.physics import unit

_NEW_LAMP = math.cos(math.radians(3))
_MAX_PORTRAITS = 512


def working_size(height: int, width: int, size: int) -> tuple[int, int]:
    """The same proportions with at most about size² pixels."""
    scale = min(1.0, size / math.sqrt(height * width))
    rows, columns = (min(size**2, max(1, round(side * scale))) for side in (height, width))
    return rows, columns


def resized_crop(pictures: Tensor, size: tuple[int, int]) -> Tensor:
    """The middle of (..., H, W), at that size. Cropping first keeps a long, thin size from costing memory."""
    scale = min(pictures.shape[-2] / size[0], pictures.shape[-1] / size[1])
    return resize(
        centre_crop(pictures, (max(1, round(size[0] * scale)), max(1, round(size[1] * scale)))), size
    )


def gather_references(captures: Sequence[Frames], size: int) -> dict[str, Tensor]:
    """The mean `normals` (3, h, w), and `portraits` (K, 3, h, w) with their `lights` (K, 3).

    The portraits are of the capture whose albedo and normals are nearest to the mean. Lights that it lacks come
    from the next nearest.
    """
    shape = working_size(captures[0].images.shape[2], captures[0].images.shape[3], size)

    def appearance(frames: Frames) -> Tensor:
        maps = torch.cat([frames.truth["normals"], frames.truth["albedo"].expand(3, -1, -1)])
        return resized_crop(maps, shape)

    mean = sum(map(appearance, captures), torch.zeros(())) / len(captures)
    distances = [float((appearance(frames) - mean).abs().mean()) for frames in captures]
    lights = torch.empty(0, 3)
    portraits: list[Tensor] = []
    for index in sorted(range(len(captures)), key=distances.__getitem__):
        frames = captures[index]
        for image, light in zip(frames.images, frames.lights, strict=True):
            is_known = (F.normalize(lights, dim=1) @ F.normalize(light, dim=0) > _NEW_LAMP).any()
            if light.any() and not is_known and len(portraits) < _MAX_PORTRAITS:
                lights = torch.cat([lights, light[None]])
                portraits.append(resized_crop(image, shape).clone())
    return {"normals": unit(mean[:3]), "lights": lights, "portraits": torch.stack(portraits)}
