"""A rectangle of a picture, sampled on a grid of its own."""

import cmath
import math
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Places = TypeVar("Places", complex, Tensor)

#: About so many pixels are resampled by one matrix.
_BLOCK = 48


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
    down = _samples(box.top, box.height, size[0], pictures.shape[-2])
    across = _samples(box.left, box.width, size[1], pictures.shape[-1])
    return _resampled(pictures[..., down.span, across.span], down, across)


class _Samples(NamedTuple):
    """Along one axis. Each block has the pixels of `span` that a few samples read, and their weights."""

    span: slice
    blocks: list[tuple[slice, Tensor]]

    def of(self, pictures: Tensor, dim: int) -> Tensor:
        if not self.blocks:  # the samples are the pixels
            return pictures.to(torch.float32, copy=True)
        parts = [
            weights @ pictures[..., some, :].float() if dim == -2 else pictures[..., some].float() @ weights.T
            for some, weights in self.blocks
        ]
        return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


@lru_cache(maxsize=32)
def _samples(start: float, length: float, count: int, available: int) -> _Samples:
    """`count` samples of an interval. One matrix for all of them would be nearly all zeros."""
    if length == count and start == int(start) and 0 <= start <= available - count:
        return _Samples(slice(int(start), int(start) + count), [])
    reach = min(max(length / count, 1), available) / 2
    centres = (start + (np.arange(count) + 0.5) * length / count).clip(reach, available - reach)
    first, blocks = math.floor(centres[0] - reach), []
    at_once = max(8, round(_BLOCK * count / length))
    for some in np.split(centres[:, None], range(at_once, count, at_once)):
        low, high = math.floor(some[0, 0] - reach), min(math.ceil(some[-1, 0] + reach), available)
        pixels = np.arange(low, high)
        overlap = (np.minimum(some + reach, pixels + 1) - np.maximum(some - reach, pixels)).clip(min=0)
        blocks.append((slice(low - first, high - first), torch.from_numpy(overlap / (2 * reach)).float()))
    return _Samples(slice(first, high), blocks)


def _resampled(pictures: Tensor, down: _Samples, across: _Samples) -> Tensor:
    """Across is the slower way, so it is taken where there are fewer rows."""
    if sum(len(weights) for _, weights in down.blocks) > pictures.shape[-2]:
        return down.of(across.of(pictures, -1), -2)
    return across.of(down.of(pictures, -2), -1)


class Window:
    """A box of an (H, W) `picture` with a grid of `size`, and the way from each one's pixels to the other's."""

    roll = 0.0

    def __init__(self, box: Box, size: tuple[int, int], picture: tuple[int, int]) -> None:
        self.box, self.size, self.picture = box, size, picture
        #: The whole picture, in the coordinates of the box.
        self.frame = Box(0, 0, picture[1], picture[0])
        top, bottom = max(0, math.floor(box.top)), min(picture[0], math.ceil(box.top + box.height))
        left, right = max(0, math.floor(box.left)), min(picture[1], math.ceil(box.left + box.width))
        #: Indexes the picture's pixels that lie in the box.
        self.region = (..., slice(top, bottom), slice(left, right))

    def cut(self, pictures: Tensor) -> Tensor:
        """(C, h, w) → (C, *size), from the whole picture at any resolution."""
        height, width = pictures.shape[-2:]
        return cut(pictures, self.box.scaled(width / self.picture[1], height / self.picture[0]), self.size)

    def look_up(self, field: Tensor) -> Tensor:
        """A quicker `cut`, for a field that is smooth."""
        frame = Box(0, 0, self.picture[1], self.picture[0])
        return _sample(field, _sampling_grid(self.box, self.size, self.roll, self.picture, frame))

    def spread(self, values: Tensor, rows: slice | None = None) -> Tensor:
        """(C, *size) → the pixels of `region`, or those in some of its `rows`, which count from the picture's top."""
        down, across = self._spreading(rows)
        return _resampled(values[..., down.span, across.span], down, across)

    def onto(self, values: Tensor, size: tuple[int, int], beyond: str = "border") -> Tensor:
        """(C, h, w) → the whole picture on a grid of `size`. Past the box lies its `border`, or else `zeros`."""
        if (shrink := self.box.height / self.size[0] * size[0] / self.picture[0]) < 0.7:
            cells = max(2, round(shrink * self.size[0])), max(2, round(shrink * self.size[1]))
            values = cut(values, Box(0, 0, self.size[1], self.size[0]), cells)
        frame = Box(0, 0, self.picture[1], self.picture[0])
        return _sample(values, _sampling_grid(frame, size, -self.roll, self.picture, self.box), beyond)

    def places(self) -> tuple[Tensor, Tensor]:
        """The x (1, w) and y (h, 1) of the grid's centres, in the coordinates of the box."""
        return _centres(self.box, self.size)

    def _spreading(self, rows: slice | None) -> tuple[_Samples, _Samples]:
        box, rows, columns = self.box, rows or self.region[1], self.region[2]
        down, across = self.size[0] / box.height, self.size[1] / box.width
        height, width = rows.stop - rows.start, columns.stop - columns.start
        return (
            _samples((rows.start - box.top) * down, height * down, height, self.size[0]),
            _samples((columns.start - box.left) * across, width * across, width, self.size[1]),
        )


class RolledWindow(Window):
    """A window on the picture as it is when turned back by `roll` degrees, so that what was rolled stands upright.

    Only small grids are ever turned, never the picture. `region` is the upright rectangle round the rolled box, and
    in its corners `spread` repeats the grid's edges.
    """

    def __init__(self, box: Box, size: tuple[int, int], picture: tuple[int, int], roll: float) -> None:
        self.box, self.size, self.picture, self.roll = box, size, picture, roll
        self.frame = bounds(Box(0, 0, picture[1], picture[0]), -roll, picture)
        self.region = _, rows, columns = Window(bounds(box, roll, picture), size, picture).region
        around = Box(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
        # Where the picture has the pixels, a grid is turned at twice its size, which keeps it sharp.
        self._finer = 2 if box.height >= 1.5 * size[0] else 1
        cell = box.height / size[0] / self._finer
        cell = 1 if 0.75 <= cell <= 1.25 else cell
        cells = math.ceil(around.height / cell), math.ceil(around.width / cell)
        self._straight = Window(around, cells, picture)

    def cut(self, pictures: Tensor) -> Tensor:
        size = self._finer * self.size[0], self._finer * self.size[1]
        grid = _sampling_grid(self.box, size, self.roll, self.picture, self._straight.box)
        turned = _sample(self._straight.cut(pictures), grid)
        return turned if self._finer == 1 else cut(turned, Box(0, 0, size[1], size[0]), self.size)

    def spread(self, values: Tensor, rows: slice | None = None) -> Tensor:
        down, across = self._straight._spreading(rows)
        return _resampled(_sample(values, self._outward[:, down.span, across.span]), down, across)

    @cached_property
    def _outward(self) -> Tensor:
        return _sampling_grid(self._straight.box, self._straight.size, -self.roll, self.picture, self.box)


def whole(picture: tuple[int, int], scale: float) -> Window:
    """All of an (H, W) picture, on a grid of `scale` cells to a pixel."""
    cells = max(2, round(picture[0] * scale)), max(2, round(picture[1] * scale))
    return Window(Box(0, 0, picture[1], picture[0]), cells, picture)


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


def _sampling_grid(
    box: Box, size: tuple[int, int], roll: float, picture: tuple[int, int], source: Box
) -> Tensor:
    """Where in `source` the centres of a grid on `box` lie, once they are turned anticlockwise by `roll` degrees."""
    x, y = _centres(box, size)
    across = _turned(x + 0j, roll, picture) - complex(*source.centre)
    down = y * 1j * cmath.rect(1, -math.radians(roll))
    scale = torch.tensor([2 / source.width, 2 / source.height])
    return torch.view_as_real(
        torch.view_as_complex(torch.view_as_real(across) * scale)
        + torch.view_as_complex(torch.view_as_real(down) * scale)
    )[None]


def _sample(pictures: Tensor, grid: Tensor, beyond: str = "border") -> Tensor:
    return F.grid_sample(pictures[None], grid, padding_mode=beyond, align_corners=False)[0]
