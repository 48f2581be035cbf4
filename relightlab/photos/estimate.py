"""A photo's light, as the mix of its own predicted one-light frames that comes nearest to it."""

import math

import torch
from scipy.optimize import nnls
from torch import Tensor
from torch.nn import functional as F

from relightlab.data import resize
from relightlab.model import Model
from relightlab.physics import Lighting, fibonacci_sphere

_LAMPS = 150
_FARTHEST = math.radians(135)  # from the camera; lamps beyond it leave no trace on a face
_LONGEST_SIDE = 64  # the fit needs no more pixels
_CLIPPED = 0.98


def estimate_lighting(
    model: Model,
    images: Tensor,
    source: Tensor | None = None,
    *,
    mask: Tensor | None = None,
    directions: Tensor | None = None,
) -> Lighting:
    """The lamps that lit `images` (B, 3, H, W), by non-negative least squares in each colour.

    `mask` is (B, 1, H, W); clipped pixels, and those that the model does not draw, never count. `directions`
    (K, 3) are by default 150, evenly spread. `lighting_to_envmap` turns the result into an environment map.
    """
    directions = lamps_within(_FARTHEST, _LAMPS) if directions is None else directions
    encoded = model.encode(images, source)
    drawn = model.render(encoded, directions[0]).get("coverage", images[:, :1].new_ones(())).to(images)
    trust = drawn * (images.amax(1, keepdim=True) < _CLIPPED) * (1 if mask is None else mask)
    shrink = min(1.0, _LONGEST_SIDE / max(images.shape[2:]))
    size = max(1, round(images.shape[2] * shrink)), max(1, round(images.shape[3] * shrink))

    def pixels(pictures: Tensor) -> Tensor:
        """(B, K, 3, H, W) → (B, 3, P, K)."""
        return resize(pictures.to(images) * trust[:, None], size).flatten(3).movedim(1, -1).cpu()

    frames = torch.cat(
        [pixels(model.one_light_frames(encoded, some)) for some in directions.split(16)], dim=-1
    )
    wanted = pixels(images[:, None])[..., 0]
    fits = [fit_strengths(*each) for each in zip(frames.flatten(0, 1), wanted.flatten(0, 1), strict=True)]
    weights = torch.stack(fits).view(len(images), 3, -1).mT.to(images)
    return Lighting(directions.to(images).expand_as(weights), weights)


def fit_strengths(frames: Tensor, picture: Tensor, ridge: float = 0.0) -> Tensor:
    """The strengths (K,), none negative, at which the pixels of one-light frames (P, K) add up to a picture's (P,).

    `ridge`, a share of the first frame's norm, spreads the light over lamps that look alike.
    """
    count = frames.shape[1]
    frames = torch.cat([frames, ridge * frames[:, 0].norm() * torch.eye(count)])
    return torch.from_numpy(nnls(frames.double(), F.pad(picture, (0, count)).double())[0]).float()


def lamps_within(angle: float, count: int) -> Tensor:
    """A Fibonacci spiral from the camera outwards, as far as so many radians."""
    return fibonacci_sphere(count, 1 - (1 - math.cos(angle)) * (torch.arange(count) + 0.5) / count)
