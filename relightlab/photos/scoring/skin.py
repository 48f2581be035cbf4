"""Measurements of a face's skin: its colour, lightness and texture, and the side from which it is lit."""

import math

import torch
from torch import Tensor

from relightlab.data.faces import Face
from relightlab.imaging.window import Box, cut
from relightlab.nn import gaussian_blur
from relightlab.physics import luminance

#: Squares on the face: their centres as x + iy from the face's, and their widths, in face sides.
_CHEEKS, _NOSE, _CHEEK_SIDE = (-0.24 + 0.08j, 0.24 + 0.08j), 0.02j, 0.12
_HALVES, _HALF_SIDE = (-0.18 + 0.05j, 0.18 + 0.05j), 0.3
#: 2% of the distance between the eyes, in face sides.
_TEXTURE_SIGMA = 0.02 * 0.394
_TO_XYZ = torch.tensor(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]]
)


def cheek_colour(photo: Tensor, face: Face) -> Tensor:
    """CIELAB (3,) of the mean of both cheeks in linear (3, H, W)."""
    cheeks = [square_on(photo, face, place, _CHEEK_SIDE) for place in _CHEEKS]
    return _lab(torch.stack(cheeks).mean((0, 2, 3)))


def typology_angle(lab: Tensor) -> float:
    """The individual typology angle in degrees, which grows from dark skin to light."""
    return math.degrees(math.atan2(lab[0] - 50, lab[2]))


def skin_lightness(photo: Tensor, face: Face) -> float:
    """The median L* of the cheeks and the nose."""
    squares = [square_on(photo, face, place, _CHEEK_SIDE) for place in (*_CHEEKS, _NOSE)]
    return float(_lab(torch.stack(squares, dim=1))[0].median())


def texture_kept(photo: Tensor, result: Tensor, face: Face) -> tuple[float, float]:
    """The share of the cheeks' fine contrast that the result has, and its correlation with the photo's."""
    before, after = _fine_contrast(photo, face), _fine_contrast(result, face)
    share = (after.std() + 1e-6) / (before.std() + 1e-6)
    return float(share), float(torch.cosine_similarity(before, after, dim=0))


def side_ratio(photo: Tensor, face: Face) -> float:
    """By how many stops the half of the face on the image's right is brighter than the other half."""
    left, right = (luminance(square_on(photo, Face(face.box), half, _HALF_SIDE)).mean() for half in _HALVES)
    return math.log2((right + 1e-4) / (left + 1e-4))


def square_on(photo: Tensor, face: Face, place: complex, side: float, margin: int = 0) -> Tensor:
    """(3, n, n): the photo's own pixels round a place on the face, with `margin` more on every side."""
    centre = complex(*face.box.centre) + place * face.edge
    size = max(2, round(side * face.box.side)) + 2 * margin
    return cut(
        photo, Box(round(centre.real - size / 2), round(centre.imag - size / 2), size, size), (size, size)
    )


def _fine_contrast(photo: Tensor, face: Face) -> Tensor:
    """L* over its Gaussian blur at each pixel of the cheeks, less the mean of that ratio."""
    sigma = _TEXTURE_SIGMA * face.box.side
    margin = math.ceil(3 * sigma)
    cheeks = [square_on(photo, face, place, _CHEEK_SIDE, margin) for place in _CHEEKS]
    lightness = _lab(torch.stack(cheeks, dim=1))[:1] + 1e-3
    ratio = (lightness / gaussian_blur(lightness, sigma))[..., margin:-margin, margin:-margin].flatten()
    return ratio - ratio.mean()


def _lab(linear: Tensor) -> Tensor:
    """Linear RGB (3, ...) → CIELAB (3, ...)."""
    xyz = torch.tensordot(_TO_XYZ / _TO_XYZ.sum(1, keepdim=True), linear, dims=1)
    x, y, z = torch.where(xyz > (6 / 29) ** 3, xyz ** (1 / 3), xyz / (3 * (6 / 29) ** 2) + 4 / 29)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])
