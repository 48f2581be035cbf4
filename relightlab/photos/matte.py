"""A person's matte, hair included: from the pretrained network, with its edge moved onto the photo's."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from relightlab.api import load
from relightlab.data.faces import Face
from relightlab.imaging.window import Window, regrid
from relightlab.model import Model
from relightlab.photos.crops import face_window
from relightlab.photos.detail import away_from_seams, blur, smoothstep, with_black_edge
from relightlab.photos.temporal import novelty
from relightlab.physics import luminance
from relightlab.utils.pretrained import DEFAULT_RUN

#: The network's second framing, which holds the shoulders: the face's centre and side, in heights of the picture.
_WIDE = (0.0, 0.016, 1 / 3.4)
#: An outline's own framing and size. Its margin is where shoulders that leave the wide crop fade out.
_MARGIN, _CELLS = 1.22, 288
_OWN = (0.0, _WIDE[1] / _MARGIN, _WIDE[2] / _MARGIN)
#: In a video, the network runs on every so many frames. In between, the outline moves with the face.
_EVERY = 6
#: Differences in the square root of a colour that are smaller than this do not move the edge.
_FAINT = 0.025


class Outline:
    """The network's matte of the person who has this face. Below the shoulders it goes straight down.

    In a video, `previous` is the same person's in the last frame.
    """

    def __init__(self, photo: Tensor, face: Face, device: torch.device, previous: "Outline | None") -> None:
        self.window = face_window(photo, face, _OWN, (_CELLS, _CELLS))
        self._age: int = (previous._age + 1) % _EVERY if previous else 0
        self._pictures: Tensor
        self._mattes: Tensor
        #: (1, h, w), on the grid of `window`.
        self.values: Tensor
        if previous and self._age:
            self._pictures, self._mattes, self.values = previous._pictures, previous._mattes, previous.values
            return
        model = pretrained(device)
        assert model.appearance is not None
        size = model.size, model.size
        wide, close = (
            face_window(photo, face, framing, size) for framing in (_WIDE, model.appearance["face"])
        )
        self._pictures = torch.stack([wide.cut(photo), close.cut(photo)])
        exposure = 0.9 / (luminance(self._pictures[1]).quantile(0.98) + 1e-4)
        self._mattes = model.encode((self._pictures * exposure).clamp(0, 1))["matte"].cpu()
        if previous:
            shares = torch.stack(
                [novelty(*pair) for pair in zip(previous._pictures, self._pictures, strict=True)]
            )
            self._mattes = previous._mattes.lerp(self._mattes, shares)
        self.values = self._joined(wide, close)

    def _joined(self, wide: Window, close: Window) -> Tensor:
        window, (x, y) = self.window, self.window.places()
        x, y = (x - wide.box.centre[0]) / wide.box.height, (y - wide.box.centre[1]) / wide.box.height
        matte = regrid(self._mattes[0], wide, window) * smoothstep(torch.maximum(x.abs(), -y), 0.6, 0.5)
        inside = regrid(with_black_edge(away_from_seams(close)), close, window)
        matte = _without_islands(matte.lerp(regrid(self._mattes[1], close, window), 0.75 * inside))
        # What a user's box holds is relit, even if the network sees no person there.
        oval = smoothstep(torch.hypot(x / 0.45, (y - _WIDE[1]) / 0.58) / _WIDE[2], 1.1, 0.9)[None]
        return matte if (matte * oval).sum() > 0.5 * oval.sum() else matte.maximum(oval)


class Guide:
    """Moves the edge of a matte onto the photo's, by a guided filter on its colours (He, Sun and Tang 2010).

    `small` is the photo on the grid of `scene`.
    """

    def __init__(self, small: Tensor, scene: Window) -> None:
        self._scene, self._white = scene, float(small.max()) + 1e-6
        self._colours = self._tones(small)
        self._mean = blur(self._colours, 1.5)
        first, second = torch.triu_indices(3, 3)
        products = blur(self._colours[first] * self._colours[second], 1.5)
        products -= self._mean[first] * self._mean[second] - _FAINT**2 * (first == second)[:, None, None]
        rr, rg, rb, gg, gb, bb = products
        # The covariance's inverse by cofactors, which is many times quicker than a solver for each cell.
        red = gg * bb - gb * gb, rb * gb - rg * bb, rg * gb - rb * gg
        green = red[1], rr * bb - rb * rb, rg * rb - rr * gb
        blue = red[2], green[2], rr * gg - rg * rg
        determinant = rr * red[0] + rg * red[1] + rb * red[2]
        self._inverse = torch.stack([*red, *green, *blue]).div_(determinant).unflatten(0, (3, 3))

    def fit(self, matte: Tensor) -> Tensor:
        """(1, h, w) → (4, h, w): the slope of the matte by each colour, and its offset."""
        level, covariance = blur(torch.cat([matte, self._colours * matte]), 1.5).split([1, 3])
        slopes = (self._inverse * (covariance - self._mean * level)).sum(1)
        return blur(torch.cat([slopes, level - (slopes * self._mean).sum(0)]), 1.0)

    def small(self, fit: Tensor) -> Tensor:
        """The matte (1, h, w) on the scene's grid."""
        return _matte(fit, self._colours)

    def band(self, fit: Tensor, pixels: Tensor, rows: slice) -> Tensor:
        """The matte for the photo's `pixels` in these rows."""
        return _matte(self._scene.spread(fit, rows), self._tones(pixels))

    def _tones(self, pixels: Tensor) -> Tensor:
        return (pixels / self._white).clamp_(max=1).sqrt_()


def _matte(fit: Tensor, colours: Tensor) -> Tensor:
    total = (
        torch.addcmul(fit[3:], fit[0], colours[0]).addcmul_(fit[1], colours[1]).addcmul_(fit[2], colours[2])
    )
    return smoothstep(total, 0.15, 0.9)


def _without_islands(matte: Tensor) -> Tensor:
    """Only the largest piece is the person."""
    pieces, count = ndimage.label(matte[0].numpy() > 0.5)
    if count == 0:
        return matte
    largest = torch.from_numpy(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())
    return matte * (4 * blur(largest[None].float(), 3.0)).clamp(max=1)


@cache
def pretrained(device: torch.device) -> Model:
    return load(DEFAULT_RUN).to(device)
