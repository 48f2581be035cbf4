"""What becomes of all that is no person."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from relightlab.imaging.window import Box, Window
from relightlab.photos.body import backdrop_shading
from relightlab.photos.inputs import Picture, read_picture
from relightlab.physics import Lighting

Background = Literal["auto", "relight", "keep", "black"]


class Room(NamedTuple):
    """The photo's own backdrop: its `shading` under the photo's light, and the `correction` of its exposure."""

    background: Background
    shading: Tensor = torch.ones(3, 1, 1)
    correction: Tensor = torch.ones(3, 1, 1)

    def gain(self, lighting: Lighting, even: float, strength: float) -> Tensor:
        """(3, 1, 1): what the new light multiplies it by."""
        if self.background in ("keep", "black"):
            return torch.full((3, 1, 1), float(self.background == "keep"))
        relit = self.correction * (backdrop_shading(lighting) / self.shading + even)
        return 1 - strength + strength * relit


class Backdrop:
    """Another picture in its place, which keeps its proportions and covers a photo of (H, W)."""

    def __init__(self, picture: Picture, size: tuple[int, int]) -> None:
        self._pixels = read_picture(picture, "backdrop", compact=True)[0]
        _, rows, columns = self._pixels.shape
        scale = max(size[0] / rows, size[1] / columns)
        box = Box.around(size[1] / 2, size[0] / 2, scale * columns, scale * rows)
        self._window = Window(box, (rows, columns), size)

    def band(self, rows: slice | None = None) -> Tensor:
        return self._window.spread(self._pixels, rows)
