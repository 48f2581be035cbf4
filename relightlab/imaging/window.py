"""A rectangle of a picture, sampled on a grid of its own."""

import cmath
import math
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

Places = TypeVar("Places", complex, Tensor)

#: A rolled window is turned on a grid that is so many times finer than its own, which keeps it sharp.
_FINER = 2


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
        #: The whole picture, in the coordinates of the box.
        self.frame = Box(0, 0, picture[1], picture[0])
        top, bottom = max(0, math.floor(box.top)), min(picture[0], math.ceil(box.top + box.height))
        left, right = max(0, math.floor(box.left)), min(picture[1], math.ceil(box.left + box.width))
        #: Indexes the picture's pixels that lie in the box.
        self.region = (..., slice(top, bottom), slice(left, right))
        down, across = size[0] / box.height, size[1] / box.width
        height, width = bottom - top, right - left
        self._rows = _weights((top - box.top) * down, height * down, height, size[0])
        self._columns = _weights((left - box.left) * across, width * across, width, size[1])

    def cut(self, pictures: Tensor) -> Tensor:
        """(C, h, w) → (C, *size), from the whole picture at any resolution."""
        height, width = pictures.shape[-2:]
        return cut(pictures, self.box.scaled(width / self.picture[1], height / self.picture[0]), self.size)

    def spread(self, values: Tensor) -> Tensor:
        """(C, *size) → the pixels of `region`."""
        (rows, down), (columns, across) = self._rows, self._columns
        return down @ (values[..., rows, columns] @ across.T)

    def places(self) -> tuple[Tensor, Tensor]:
        """The x (1, w) and y (h, 1) of the grid's centres, in the coordinates of the box."""
        return _centres(self.box, self.size)


class RolledWindow(Window):
    """A window on the picture as it is when turned back by `roll` degrees, so that what was rolled stands upright.

    Only small grids are ever turned, never the picture. `region` is the upright rectangle round the rolled box, and
    in its corners `spread` repeats the grid's edges.
    """

    def __init__(self, box: Box, size: tuple[int, int], picture: tuple[int, int], roll: float) -> None:
        self.box, self.size, self.picture = box, size, picture
        self.frame = bounds(Box(0, 0, picture[1], picture[0]), -roll, picture)
        around, cell = bounds(box, roll, picture), box.height / size[0] / _FINER
        left, top = max(around.left, 0), max(around.top, 0)
        right, bottom = (
            min(around.left + around.width, picture[1]),
            min(around.top + around.height, picture[0]),
        )
        cells = math.ceil((bottom - top) / cell), math.ceil((right - left) / cell)
        self._straight = Window(Box(left, top, right - left, bottom - top), cells, picture)
        self.region = self._straight.region
        x, y = _centres(box, (_FINER * size[0], _FINER * size[1]))
        self._inward = _sampling_grid(_turned(x + 1j * y, roll, picture), self._straight.box)
        x, y = self._straight.places()
        self._outward = _sampling_grid(_turned(x + 1j * y, -roll, picture), box)

    def cut(self, pictures: Tensor) -> Tensor:
        return F.avg_pool2d(_sample(self._straight.cut(pictures), self._inward), _FINER)

    def spread(self, values: Tensor) -> Tensor:
        return self._straight.spread(_sample(values, self._outward))


def rolled_window(box: Box, size: tuple[int, int], picture: tuple[int, int], roll: float) -> Window:
    """`box` is in the picture as it is when turned back by `roll` degrees."""
    return RolledWindow(box, size, picture, roll) if roll else Window(box, size, picture)


def regrid(values: Tensor, source: Window, target: Window) -> Tensor:
    """From one window's grid to another's, where both are turned alike. Past its edges the first repeats them."""
    box = target.box._replace(left=target.box.left - source.box.left, top=target.box.top - source.box.top)
    return cut(
        values, box.scaled(source.size[1] / source.box.width, source.size[0] / source.box.height), target.size
    )


def upright(box: Box, roll: float, picture: tuple[int, int]) -> Box:
    """Where a box that is rolled anticlockwise by so many degrees lies, once the (H, W) picture is turned back."""
    centre = _turned(complex(*box.centre), -roll, picture)
    return Box.around(centre.real, centre.imag, box.width, box.height)


def bounds(box: Box, roll: float, picture: tuple[int, int]) -> Box:
    """The smallest box that holds `box`, once the (H, W) picture is turned anticlockwise by `roll` degrees."""
    centre = _turned(complex(*box.centre), roll, picture)
    cos, sin = abs(math.cos(math.radians(roll))), abs(math.sin(math.radians(roll)))
    return Box.around(
        centre.real, centre.imag, cos * box.width + sin * box.height, sin * box.width + cos * box.height
    )


def _turned(places: Places, roll: float, picture: tuple[int, int]) -> Places:
    """Places x + iy, turned anticlockwise about the picture's centre."""
    centre = complex(picture[1], picture[0]) / 2
    return centre + (places - centre) * cmath.rect(1, -math.radians(roll))


def _centres(box: Box, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    x, y = ((torch.arange(count) + 0.5) / count for count in size[::-1])
    return (box.left + x * box.width)[None], (box.top + y * box.height)[:, None]


def _sampling_grid(places: Tensor, box: Box) -> Tensor:
    return torch.view_as_real(places - complex(*box.centre))[None] * 2 / torch.tensor([box.width, box.height])


def _sample(pictures: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(pictures[None], grid, padding_mode="border", align_corners=False)[0]
