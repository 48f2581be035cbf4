"""A rectangle of a picture, sampled on a grid of its own."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Box(NamedTuple):
    """A rectangle in pixels, from the picture's top left corner. It may reach past the picture."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, width, height)

    @property
    def centre(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2

    @property
    def side(self) -> float:
        """The side of a square of the same area."""
        return math.sqrt(self.width * self.height)

    def scaled(self, across: float, down: float) -> "Box":
        """The same rectangle in a picture resized by these factors."""
        return Box(self.left * across, self.top * down, self.width * across, self.height * down)


def cut(pictures: Tensor, box: Box, size: tuple[int, int]) -> Tensor:
    """(..., H, W) → (..., *size): the box, to a fraction of a pixel. Past its edges the picture repeats them.

    Shrinking takes means by area, as for training data; enlarging is bilinear.
    """
    rows, down = _weights(box.top, box.height, size[0], pictures.shape[-2])
    columns, across = _weights(box.left, box.width, size[1], pictures.shape[-1])
    return down @ pictures[..., rows, columns] @ across.T


def _weights(start: float, length: float, count: int, available: int) -> tuple[slice, Tensor]:
    """The n pixels that `count` samples of an interval read, and their weights, (count, n)."""
    reach = min(max(length / count, 1), available) / 2
    centres = start + (torch.arange(count, dtype=torch.float64) + 0.5) * length / count
    centres = centres.clamp(reach, available - reach)[:, None]
    first, last = math.floor(centres[0] - reach), min(math.ceil(centres[-1] + reach), available)
    pixels = torch.arange(first, last)
    overlap = torch.minimum(centres + reach, pixels + 1) - torch.maximum(centres - reach, pixels)
    return slice(first, last), (overlap.clamp(min=0) / (2 * reach)).float()


class Window:
    """A box of an (H, W) `picture` with a grid of `size`, and the way from each one's pixels to the other's."""

    def __init__(self, box: Box, size: tuple[int, int], picture: tuple[int, int]) -> None:
        self.box, self.size, self.picture = box, size, picture
        top, bottom = max(0, math.floor(box.top)), min(picture[0], math.ceil(box.top + box.height))
        left, right = max(0, math.floor(box.left)), min(picture[1], math.ceil(box.left + box.width))
        #: Indexes the picture's pixels that lie in the box.
        self.region = (..., slice(top, bottom), slice(left, right))
        down, across = size[0] / box.height, size[1] / box.width
        height, width = bottom - top, right - left
        self._rows = _weights((top - box.top) * down, height * down, height, size[0])
        self._columns = _weights((left - box.left) * across, width * across, width, size[1])

    def cut(self, pictures: Tensor) -> Tensor:
        """(..., h, w) → (..., *size), from the whole picture at any resolution."""
        height, width = pictures.shape[-2:]
        return cut(pictures, self.box.scaled(width / self.picture[1], height / self.picture[0]), self.size)

    def spread(self, values: Tensor) -> Tensor:
        """(..., *size) → the pixels of `region`."""
        (rows, down), (columns, across) = self._rows, self._columns
        return down @ (values[..., rows, columns] @ across.T)

    def places(self) -> tuple[Tensor, Tensor]:
        """The picture's x (1, w) and y (h, 1) at the grid's centres."""
        x, y = ((torch.arange(count) + 0.5) / count for count in self.size[::-1])
        return (self.box.left + x * self.box.width)[None], (self.box.top + y * self.box.height)[:, None]
