"""The colour of a face's cheeks, and its skin tone."""

import cmath
import math

import torch
from torch import Tensor

from relightlab.data.faces import Face
from relightlab.imaging.window import Box, cut

#: The cheeks' centres as x + iy from the face's, and their width, in face sides.
_CHEEKS, _CHEEK_SIDE = (-0.24 + 0.08j, 0.24 + 0.08j), 0.12
_TO_XYZ = torch.tensor(
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]]
)


def cheek_colour(photo: Tensor, face: Face) -> Tensor:
    """CIELAB (3,) of the mean of both cheeks in linear (3, H, W)."""
    edge = cmath.rect(face.box.side, -math.radians(face.roll))
    side, places = (
        _CHEEK_SIDE * face.box.side,
        (complex(*face.box.centre) + edge * cheek for cheek in _CHEEKS),
    )
    colours = [cut(photo, Box.around(place.real, place.imag, side, side), (1, 1)) for place in places]
    xyz = _TO_XYZ @ torch.stack(colours).mean(0).flatten() / _TO_XYZ.sum(1)
    x, y, z = torch.where(xyz > (6 / 29) ** 3, xyz ** (1 / 3), xyz / (3 * (6 / 29) ** 2) + 4 / 29)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def typology_angle(lab: Tensor) -> float:
    """The individual typology angle in degrees, which grows from dark skin to light."""
    return math.degrees(math.atan2(lab[0] - 50, lab[2]))
