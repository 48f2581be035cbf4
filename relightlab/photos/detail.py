"""Enlarging a small field so that it changes where the photo has edges."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.imaging.window import Window
from relightlab.nn import gaussian_blur
from relightlab.physics import luminance

#: Differences in the square root of brightness that are smaller than this are texture, not an edge.
_TEXTURE = 0.04


def blur(picture: Tensor, sigma: float) -> Tensor:
    return gaussian_blur(picture[None], sigma)[0]


def smoothstep(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, 1 from `high`, and no kink between."""
    share = (values - low).div_(high - low).clamp_(0, 1)
    return (share * -2).add_(3).mul_(share).mul_(share)


def with_black_edge(field: Tensor) -> Tensor:
    """(C, h, w) whose outermost cells are 0, so that a window which repeats its edges has nothing past them."""
    return F.pad(field[:, 1:-1, 1:-1], (1, 1, 1, 1))


def away_from_seams(window: Window) -> Tensor:
    """(1, h, w): 1 in the crop, and fading to 0 at those of its edges that the photo goes on past."""
    box, frame, (x, y) = window.box, window.frame, window.places()
    fade = torch.ones(1, *window.size)
    for inward, beyond in (
        (x - box.left, box.left - frame.left),
        (y - box.top, box.top - frame.top),
        (box.left + box.width - x, frame.left + frame.width - box.left - box.width),
        (box.top + box.height - y, frame.top + frame.height - box.top - box.height),
    ):
        fade *= 1 - min(max(beyond / (0.02 * box.height), 0), 1) * smoothstep(inward / box.height, 0.15, 0.01)
    return fade


class EdgeGuide:
    """Enlarges fields on a window's grid to the photo's pixels.

    Round each cell, the field is averaged once over the brighter pixels and once over the darker. Each pixel of
    the photo mixes the two by its own brightness. Unlike a guided filter's, these weights are never negative, so
    light stays positive and adds up exactly.
    """

    def __init__(self, picture: Tensor, window: Window, sigma: float, white: float = 1.0) -> None:
        """`picture` is the photo on the window's grid."""
        self.window, self.sigma, self.white = window, sigma, white
        coarse = _tone(picture, white)
        mean = blur(coarse, sigma)
        spread = 2 * (blur(coarse.square(), sigma) - mean.square() + _TEXTURE**2).sqrt()
        bright = ((coarse - mean) / spread + 0.5).clamp(0.02, 0.98)
        self._sides = torch.cat([1 - bright, bright])[:, None].square()  # (2, 1, h, w)
        self._totals = gaussian_blur(self._sides, sigma)
        self._statistics = torch.cat([mean, spread])

    def sides(self, field: Tensor) -> Tensor:
        """(C, h, w) → (2, C, h, w): the field over the darker pixels, and over the brighter."""
        return gaussian_blur(self._sides * field, self.sigma) / self._totals

    def brightness(self, pixels: Tensor, rows: slice) -> Tensor:
        """The share of the brighter side, for the photo's `pixels` in these rows of the window's region."""
        mean, spread = self.window.spread(self._statistics, rows)
        return _tone(pixels, self.white).sub_(mean).div_(spread).add_(0.5).clamp_(0, 1)


def _tone(picture: Tensor, white: float) -> Tensor:
    return luminance(picture)[None].div_(white).clamp_(0, 2).sqrt_()
