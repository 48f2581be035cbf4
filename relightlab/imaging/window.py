"""A rectangle of an image, sampled on a grid of its own."""

import cmath
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn.separable import Taps, overlaps, separable

Places = TypeVar("Places", complex, Tensor)


class Box(NamedTuple):
    """A rectangle in pixels, from the image's top left corner. It may reach past the image.

    Args:
        left: The x of its left edge.
        top: The y of its top edge, which grows downwards.
        width: Its width.
        height: Its height.

    Example:
        >>> from relightlab.data import Box
        >>> Box(left=10, top=20, width=40, height=90).side
        60.0
    """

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
        """The same rectangle in an image resized by these factors."""
        return Box(self.left * across, self.top * down, self.width * across, self.height * down)


def cut(pictures: Tensor, box: Box, size: tuple[int, int]) -> Tensor:
    """Cut a box out of images, to a fraction of a pixel, and resample it.

    Shrinking takes means by area, as for training data, and enlarging is bilinear. The images' edges are repeated.

    Args:
        pictures: Images (..., H, W).
        box: The rectangle, in their pixels.
        size: The result's height and width.

    Returns:
        The crops (..., *size), in float32.

    Example:
        >>> import torch
        >>> from relightlab.data import Box, cut
        >>> cut(torch.tensor([[0.0, 2.0, 4.0, 6.0]]), Box(left=0.5, top=0, width=2, height=1), (1, 2))
        tensor([[1., 3.]])
    """
    down = _interval, box.top, box.height, size[0], pictures.shape[-2]
    across = _interval, box.left, box.width, size[1], pictures.shape[-1]
    return separable(pictures, down, across, lambda *arguments, like: _recent(*arguments, like.device))


@lru_cache(maxsize=24)
def _recent(make: Callable, *arguments: Hashable) -> Any:
    """Few boxes recur. Matrices kept for every band of a large photo would keep the memory between them from reuse."""
    with torch.inference_mode(False):  # or no later gradient could pass it
        return make(*arguments)


def _interval(start: float, length: float, count: int, available: int) -> Taps:
    """`count` samples of an interval. Each is the mean over its own part, or over one pixel if that is wider."""
    reach = min(max(length / count, 1), available) / 2
    centres = (start + (np.arange(count) + 0.5) * length / count).clip(reach, available - reach)
    pixels, lengths = overlaps(centres - reach, centres + reach)
    return pixels, lengths / (2 * reach)


class Window:
    """A box in an image of the (H, W) `extent`, with a grid of `size`. It resamples between the two.

    Example:
        >>> import torch
        >>> from relightlab.data import Box
        >>> from relightlab.photos import Window
        >>> window = Window(Box(10, 20, 40, 40), size=(8, 8), extent=(100, 100))
        >>> crop = window.cut(torch.rand(3, 100, 100))
        >>> crop.shape, window.paste(crop).shape
        (torch.Size([3, 8, 8]), torch.Size([3, 40, 40]))
    """

    roll = 0.0

    def __init__(self, box: Box, size: tuple[int, int], extent: tuple[int, int]) -> None:
        self.box, self.size, self.extent = box, size, extent
        #: The whole image, in the coordinates of the box.
        self.frame = Box(0, 0, extent[1], extent[0])
        top, bottom = max(0, math.floor(box.top)), min(extent[0], math.ceil(box.top + box.height))
        left, right = max(0, math.floor(box.left)), min(extent[1], math.ceil(box.left + box.width))
        #: Indexes the image's pixels that lie in the box.
        self.region = (..., slice(top, bottom), slice(left, right))

    def cut(self, pictures: Tensor) -> Tensor:
        """(C, h, w) → (C, *size), from the whole image at any resolution."""
        height, width = pictures.shape[-2:]
        return cut(pictures, self.box.scaled(width / self.extent[1], height / self.extent[0]), self.size)

    def paste(self, values: Tensor, rows: slice | None = None) -> Tensor:
        """(C, h, w) over the box → the pixels of `region`, or some of its `rows`, counted from the image's top."""
        return cut(values, *self._on_grid(rows, values.shape[-2:]))

    def onto(self, values: Tensor, size: tuple[int, int], beyond: str = "border") -> Tensor:
        """(C, h, w) → the whole image on a grid of `size`. Past the box lies its `border`, or else `zeros`."""
        _, height, width = values.shape
        if (shrink := self.box.height / height * size[0] / self.extent[0]) < 0.7:
            cells = max(2, round(shrink * height)), max(2, round(shrink * width))
            values = cut(values, Box(0, 0, width, height), cells)
        frame = Box(0, 0, self.extent[1], self.extent[0])
        return _sample(values, _sampling_grid(frame, size, -self.roll, self.extent, self.box), beyond)

    def places(self) -> tuple[Tensor, Tensor]:
        """The x (1, w) and y (h, 1) of the grid's centres, in the coordinates of the box."""
        return _centres(self.box, self.size)

    def _on_grid(self, rows: slice | None, size: Sequence[int]) -> tuple[Box, tuple[int, int]]:
        """Where these rows of `region` lie on a grid of `size`, and their size in the image."""
        box, rows, columns = self.box, rows or self.region[1], self.region[2]
        height, width = rows.stop - rows.start, columns.stop - columns.start
        pixels = Box(columns.start - box.left, rows.start - box.top, width, height)
        return pixels.scaled(size[1] / box.width, size[0] / box.height), (height, width)


class RolledWindow(Window):
    """A window on the image as it is when turned back by `roll` degrees, so that what was rolled stands upright.

    Only small grids are ever turned, never the image. `region` is the upright rectangle round the rolled box, and
    in its corners `paste` repeats the grid's edges.
    """

    def __init__(self, box: Box, size: tuple[int, int], extent: tuple[int, int], roll: float) -> None:
        self.box, self.size, self.extent, self.roll = box, size, extent, roll
        self.frame = bounds(Box(0, 0, extent[1], extent[0]), -roll, extent)
        self.region = _, rows, columns = Window(bounds(box, roll, extent), size, extent).region
        around = Box(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)
        # Where the image has the pixels, a grid is turned at twice its size, which keeps it sharp.
        self._finer = 2 if box.height >= 1.5 * size[0] else 1
        cell = box.height / size[0] / self._finer
        cell = 1 if 0.75 <= cell <= 1.25 else cell
        cells = math.ceil(around.height / cell), math.ceil(around.width / cell)
        self._straight = Window(around, cells, extent)

    def cut(self, pictures: Tensor) -> Tensor:
        size = self._finer * self.size[0], self._finer * self.size[1]
        grid = _sampling_grid(self.box, size, self.roll, self.extent, self._straight.box)
        turned = _sample(self._straight.cut(pictures), grid)
        return turned if self._finer == 1 else cut(turned, Box(0, 0, size[1], size[0]), self.size)

    def paste(self, values: Tensor, rows: slice | None = None) -> Tensor:
        box, size = self._straight._on_grid(rows, self._straight.size)
        first, last = max(0, math.floor(box.top) - 1), math.ceil(box.top + box.height) + 1  # the rows to turn
        return cut(_sample(values, self._outward[:, first:last]), box._replace(top=box.top - first), size)

    @cached_property
    def _outward(self) -> Tensor:
        return _sampling_grid(self._straight.box, self._straight.size, -self.roll, self.extent, self.box)


def whole(extent: tuple[int, int], scale: float) -> Window:
    """All of an (H, W) image, on a grid of `scale` cells to a pixel.

    Example:
        >>> from relightlab.photos import whole
        >>> whole((400, 300), 0.1).size
        (40, 30)
    """
    cells = max(2, round(extent[0] * scale)), max(2, round(extent[1] * scale))
    return Window(Box(0, 0, extent[1], extent[0]), cells, extent)


def rolled_window(box: Box, size: tuple[int, int], extent: tuple[int, int], roll: float) -> Window:
    """`box` is in the image as it is when turned back by `roll` degrees.

    Example:
        >>> import torch
        >>> from relightlab.data import Box
        >>> from relightlab.photos import rolled_window
        >>> window = rolled_window(Box(30, 30, 40, 40), (8, 8), (100, 100), roll=30)
        >>> window.cut(torch.rand(3, 100, 100)).shape
        torch.Size([3, 8, 8])
    """
    return RolledWindow(box, size, extent, roll) if roll else Window(box, size, extent)


def regrid(values: Tensor, source: Window, target: Window) -> Tensor:
    """From one window's grid to another's, where both are turned alike. Past its edges the first repeats them.

    Example:
        >>> import torch
        >>> from relightlab.photos import regrid, whole
        >>> regrid(torch.rand(1, 10, 10), whole((100, 100), 0.1), whole((100, 100), 0.2)).shape
        torch.Size([1, 20, 20])
    """
    box = target.box._replace(left=target.box.left - source.box.left, top=target.box.top - source.box.top)
    return cut(
        values, box.scaled(source.size[1] / source.box.width, source.size[0] / source.box.height), target.size
    )


def upright(box: Box, roll: float, extent: tuple[int, int]) -> Box:
    """Where a box that is rolled anticlockwise by so many degrees lies, once the (H, W) image is turned back."""
    centre = _turned(complex(*box.centre), -roll, extent)
    return Box.around(centre.real, centre.imag, box.width, box.height)


def bounds(box: Box, roll: float, extent: tuple[int, int]) -> Box:
    """The smallest box that holds `box`, once the (H, W) image is turned anticlockwise by `roll` degrees."""
    centre = _turned(complex(*box.centre), roll, extent)
    cos, sin = abs(math.cos(math.radians(roll))), abs(math.sin(math.radians(roll)))
    return Box.around(
        centre.real, centre.imag, cos * box.width + sin * box.height, sin * box.width + cos * box.height
    )


def _turned(places: Places, roll: float, extent: tuple[int, int]) -> Places:
    """Places x + iy, turned anticlockwise about the image's centre."""
    centre = complex(extent[1], extent[0]) / 2
    return centre + (places - centre) * cmath.rect(1, -math.radians(roll))


def _centres(box: Box, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    x, y = ((torch.arange(count) + 0.5) / count for count in size[::-1])
    return (box.left + x * box.width)[None], (box.top + y * box.height)[:, None]


def _sampling_grid(
    box: Box, size: tuple[int, int], roll: float, extent: tuple[int, int], source: Box
) -> Tensor:
    """Where in `source` the centres of a grid on `box` lie, once they are turned anticlockwise by `roll` degrees."""
    x, y = _centres(box, size)
    across = _turned(x + 0j, roll, extent) - complex(*source.centre)
    down = y * 1j * cmath.rect(1, -math.radians(roll))
    scale = torch.tensor([2 / source.width, 2 / source.height])
    return torch.view_as_real(
        torch.view_as_complex(torch.view_as_real(across) * scale)
        + torch.view_as_complex(torch.view_as_real(down) * scale)
    )[None]


def _sample(images: Tensor, grid: Tensor, beyond: str = "border") -> Tensor:
    return F.grid_sample(images[None], grid, padding_mode=beyond, align_corners=False)[0]
