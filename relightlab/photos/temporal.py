"""What keeps a video from flickering: each frame leans on the last, wherever nothing but noise has changed."""

from torch import Tensor

from relightlab.imaging.window import Box, cut
from relightlab.photos.detail import blur, smoothstep
from relightlab.physics import luminance

#: The share of the new frame where the picture stands still.
_LEAST = 0.2
#: A change counts as motion between so many times the crop's usual one, which is its noise.
_MOTION = 2.0, 5.0
#: In the square root of brightness. A usual change above this is motion too.
_MOST_NOISE = 0.008
_ALIKE = 0.05


def eased(before: Tensor, now: Tensor) -> Tensor:
    """A step towards a new measurement, which would otherwise show as a jump."""
    return before.lerp(now, _LEAST)


def novelty(before: Tensor, now: Tensor) -> Tensor:
    """(1, h, w): the share that each pixel of a picture (3, h, w) takes from the new frame."""
    change = blur(blur((luminance(now).sqrt_() - luminance(before).sqrt_())[None], 1.0).abs_(), 1.5)
    noise = change[:, ::4, ::4].median().clamp(1e-4, _MOST_NOISE)
    return smoothstep(change / noise, *_MOTION).mul_(1 - _LEAST).add_(_LEAST)


def steadied(before: Tensor, now: Tensor) -> Tensor:
    """The picture `now` with less noise. Both show one face in the same place, perhaps at different sizes."""
    if before.shape != now.shape:
        before = cut(before, Box(0, 0, before.shape[2], before.shape[1]), (now.shape[1], now.shape[2]))
    return before.lerp(now, novelty(before, now))


def is_alike(before: Tensor, now: Tensor) -> bool:
    """Whether a face has changed so little that its shading need not."""
    if before.shape != now.shape:
        return False
    first, second = (each[:, ::2, ::2].sum(0).sqrt_() for each in (before, now))
    return bool((first - second).abs().mean() < _ALIKE * first.mean())
