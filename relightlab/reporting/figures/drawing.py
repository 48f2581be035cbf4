"""The boxes that a figure is made of, and saving them as PDF, SVG or PNG. Lengths are in points.

Matplotlib's packers place the boxes, so no two of them can overlap.
"""

import io
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.offsetbox import AnchoredOffsetbox, DrawingArea, HPacker, OffsetBox, VPacker
from matplotlib.patches import Rectangle

from relightlab.errors import RelightError
from relightlab.imaging.decoders import MAX_PIXELS
from relightlab.imaging.encoders import writing
from relightlab.reporting.figures.content import Box

#: By suffix. Without a date, the same figure is the same file.
_METADATA = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}, ".png": {}}
_STYLE = {
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "relightlab",
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # so that a PNG's text is as wide as it was measured
}
_LEAST_DPI = 400
_ROW_GAP = 2.0
_OUTLINE, _OUTLINE_WIDTH = "#00d5ff", 0.5

#: Applies Matplotlib's settings for a figure. The user's own, such as TeX or tight cropping, would change the page.
style = partial(matplotlib.style.context, ["default", _STYLE])


def row(boxes: Iterable[OffsetBox], gap: float, align: Any = "top") -> OffsetBox:
    return HPacker(pad=0, sep=gap, align=align, children=list(boxes))


def column(boxes: Iterable[OffsetBox], gap: float, align: Any = "center") -> OffsetBox:
    return VPacker(pad=0, sep=gap, align=align, children=list(boxes))


def table(
    heads: Sequence[OffsetBox],
    sides: Sequence[OffsetBox],
    cells: Sequence[Sequence[OffsetBox]],
    margin: float,
    size: tuple[float, float],
    gap: float,
) -> OffsetBox:
    """Rows of cells under their `heads`. Each row's label in `sides` stands in the `margin` at its left.

    `size` is the width and the height of a cell's images, on which the labels are centred.
    """
    width, height = size
    top = row([DrawingArea(margin, 0), *(_padded(head, width, 0, "center") for head in heads)], gap, "bottom")
    rows = [
        row(
            [_padded(side, margin, height, "right"), *(_padded(cell, width, 0, "left") for cell in line)], gap
        )
        for side, line in zip(sides, cells, strict=True)
    ]
    return column([top, *rows], _ROW_GAP, "left")


def _padded(box: OffsetBox, width: float, height: float, align: str) -> OffsetBox:
    return column([DrawingArea(width, 0), row([DrawingArea(0, height), box], 0, "center")], 0, align)


def image(pixels: np.ndarray, width: float, height: float, outline: Box | None = None) -> OffsetBox:
    """An sRGB image (H, W, 3) that keeps every pixel, with a frame around the `outline`."""
    area = DrawingArea(width, height)
    # Some viewers smooth a small image although it says not to. Repeated pixels stay sharp there too.
    repeats = _repeats(width, pixels.shape[1])
    artist = AxesImage(None, origin="lower", extent=(0, width, 0, height))  # type: ignore[arg-type]
    artist.set(interpolation="none", clip_on=False)
    # Given from the bottom up, an image is stored upright, for whoever takes it out of the file.
    artist.set_data(pixels[::-1].repeat(repeats, 0).repeat(repeats, 1))
    area.add_artist(artist)
    if outline is not None:
        left, top, across, down = np.multiply(outline, (width / pixels.shape[1], height / len(pixels)) * 2)
        corner = left + _OUTLINE_WIDTH / 2, height - top - down + _OUTLINE_WIDTH / 2
        sides = across - _OUTLINE_WIDTH, down - _OUTLINE_WIDTH
        area.add_artist(Rectangle(corner, *sides, fill=False, color=_OUTLINE, linewidth=_OUTLINE_WIDTH))
    return area


def on_whole_pixels(width: float, columns: int, page_width: float) -> tuple[float, float]:
    """A slightly smaller width for an image, and a dpi at which each of its pixels is a square of whole pixels."""
    pixels = _repeats(width, columns) * columns
    scale = math.ceil(pixels * page_width / width) / page_width
    return (pixels - 1e-6) / scale, 72 * scale  # any more, and a rounding error could add a row of pixels


def _repeats(width: float, columns: int) -> int:
    return math.ceil(_LEAST_DPI / 72 * width / columns)


def page(box: OffsetBox, width: float, dpi: float) -> Figure:
    """A page of exactly this width, and just as high as the box."""
    figure = Figure((1 / 72, 1 / 72), dpi=dpi)
    figure.add_artist(AnchoredOffsetbox("center", child=box, bbox_to_anchor=figure.bbox, frameon=False))
    figure.set_size_inches(width / 72, box.get_window_extent().height / dpi + 1 / 72)
    return figure


def save(figure: Figure, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".png" and figure.bbox.width * figure.bbox.height > MAX_PIXELS:
        raise RelightError(f"{path} would be past the limit of {MAX_PIXELS:,} pixels. Write a PDF or an SVG.")
    content = io.BytesIO()  # writing a PDF to a file, Matplotlib hides a full disk behind an error of its own
    figure.savefig(content, format=suffix[1:], metadata=_METADATA[suffix])
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as scratch:
        scratch.write_bytes(content.getbuffer())
