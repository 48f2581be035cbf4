"""A photo's light, as the mix of its own predicted OLAT frames that comes nearest to it."""

import math

import torch
from scipy.optimize import nnls
from torch import Tensor
from torch.nn import functional as F

from relightlab.data import resize
from relightlab.model import Model
from relightlab.physics import Lighting, fibonacci_sphere

_LIGHTS = 150
_FARTHEST = math.radians(135)  # from the camera; lights beyond it leave no trace on a face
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
    """Estimate the lights that lit some images, by non-negative least squares on the model's OLAT renders.

    Clipped pixels, and those that the model does not draw, never count.

    Args:
        model: From `relightlab.load`.
        images: Linear RGB, (B, 3, H, W), framed as the model's training images were.
        source: The light (B, 3) that the model is told, if it asks for one.
        mask: Weights (B, 1, H, W).
        directions: The lights' directions, (K, 3). By default 150, evenly spread.

    Returns:
        A weight for each direction and colour, (B, K, 3). `lighting_to_envmap` makes an environment map of them.

    Example:
        >>> import relightlab
        >>> from relightlab.data import read_image, resize
        >>> images = resize(read_image("photo.jpg"), (32, 32))[None]
        >>> relightlab.estimate_lighting(relightlab.load("runs/ours"), images).weights.shape
        torch.Size([1, 150, 3])
    """
    directions = lamps_within(_FARTHEST, _LIGHTS) if directions is None else directions
    encoded = model.encode(images, source)
    drawn = model.render(encoded, directions[0]).get("coverage", images[:, :1].new_ones(())).to(images)
    trust = drawn * (images.amax(1, keepdim=True) < _CLIPPED) * (1 if mask is None else mask)
    shrink = min(1.0, _LONGEST_SIDE / max(images.shape[2:]))
    size = max(1, round(images.shape[2] * shrink)), max(1, round(images.shape[3] * shrink))

    def pixels(renders: Tensor) -> Tensor:
        """(B, K, 3, H, W) → (B, 3, P, K)."""
        return resize(renders.to(images) * trust[:, None], size).flatten(3).movedim(1, -1).cpu()

    frames = torch.cat(
        [pixels(model.one_light_frames(encoded, some)) for some in directions.split(16)], dim=-1
    )
    wanted = pixels(images[:, None])[..., 0]
    fits = [fit_strengths(*each) for each in zip(frames.flatten(0, 1), wanted.flatten(0, 1), strict=True)]
    weights = torch.stack(fits).view(len(images), 3, -1).mT.to(images)
    return Lighting(directions.to(images).expand_as(weights), weights)


def fit_strengths(frames: Tensor, image: Tensor, ridge: float = 0.0) -> Tensor:
    """The strengths (K,), none negative, at which the pixels of OLAT frames (P, K) add up to an image's (P,).

    `ridge`, a share of the first frame's norm, spreads the light over lights that look alike.
    """
    count = frames.shape[1]
    frames = torch.cat([frames, ridge * frames[:, 0].norm() * torch.eye(count)])
    return torch.from_numpy(nnls(frames.double(), F.pad(image, (0, count)).double())[0]).float()


def lamps_within(angle: float, count: int) -> Tensor:
    """A Fibonacci spiral from the camera outwards, as far as so many radians."""
    return fibonacci_sphere(count, 1 - (1 - math.cos(angle)) * (torch.arange(count) + 0.5) / count)
