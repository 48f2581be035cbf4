"""Enlarging a small field so that it changes where the photo has edges."""

import math

import torch
from torch import Tensor

from relightlab.imaging.window import Window
from relightlab.nn import gaussian_blur
from relightlab.physics import luminance

#: Differences in the square root of brightness that are smaller than this are texture, not an edge.
_TEXTURE = 0.04
_FAINT = 5e-4


def blur(picture: Tensor, sigma: float) -> Tensor:
    return gaussian_blur(picture[None], sigma)[0]


def smoothstep(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, 1 from `high`, and no kink between."""
    share = ((values - low) / (high - low)).clamp(0, 1)
    return share * share * (3 - 2 * share)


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

    def __init__(self, photo: Tensor, window: Window, sigma: float, white: float = 1.0) -> None:
        self.window, self.sigma = window, sigma
        coarse = _tone(window.cut(photo), white)
        mean = blur(coarse, sigma)
        spread = 2 * (blur(coarse.square(), sigma) - mean.square() + _TEXTURE**2).sqrt()
        bright = ((coarse - mean) / spread + 0.5).clamp(0.02, 0.98)
        self._sides = torch.cat([1 - bright, bright])[:, None].square()  # (2, 1, h, w)
        self._totals = gaussian_blur(self._sides, sigma)
        self._bright = _tone(photo[window.region], white).sub_(window.spread(mean))
        self._bright.div_(window.spread(spread)).add_(0.5).clamp_(0, 1)

    def enlarge(self, field: Tensor) -> Tensor:
        """(C, h, w) → (C, the window's region)."""
        dark, bright = gaussian_blur(self._sides * field, self.sigma) / self._totals
        return self.window.spread(dark).lerp_(self.window.spread(bright), self._bright)


class Extension:
    """Continues a field past the edge of the `inner` window, onto the grid of the `outer`, so that no seam shows.

    `weights` (1, h, w) say where the field is known. Its influence ends about `distance` pixels further out.
    """

    def __init__(self, inner: Window, outer: Window, weights: Tensor, distance: float) -> None:
        (x, y), (far_x, far_y) = inner.places(), outer.places()
        widths = distance * torch.tensor([0.05, 0.12, 0.3])[:, None, None, None]
        # Gaussians of three widths. The narrowest that reaches a known pixel outweighs the others.
        cell = inner.box.height / inner.size[0]
        self._down, self._across = (
            (-0.5 * (offsets / widths).square()).clamp(min=-30).exp()
            * cell
            / (widths * math.sqrt(2 * math.pi))
            for offsets in (far_y - y.T, far_x - x.T)
        )
        self._weights = weights * torch.tensor([1, 0.1, 0.01])[:, None, None, None]
        self._total = self._gather(torch.ones_like(weights)) + _FAINT

    def over(self, base: Tensor, field: Tensor) -> Tensor:
        """`field` (C, h, w) near the inner window, turning into `base`, which is on the outer grid."""
        return (self._gather(field) + _FAINT * base) / self._total

    def _gather(self, field: Tensor) -> Tensor:
        return (self._down @ (self._weights * field) @ self._across).sum(0)


def _tone(picture: Tensor, white: float) -> Tensor:
    return luminance(picture)[None].div_(white).clamp_(0, 2).sqrt_()
