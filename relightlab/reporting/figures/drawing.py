"""A laid-out page as PDF, SVG or PNG, with real text and with every pixel of its pictures."""

import io
import math
from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from relightlab.errors import RelightError
from relightlab.imaging.decoders import MAX_PIXELS
from relightlab.imaging.encoders import writing
from relightlab.reporting.figures.layout import Area, Label, Page, Tile
from relightlab.reporting.figures.lettering import Lettering

#: Without a date, the same figure is the same file.
_METADATA = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}, ".png": {}}
_STYLE = {
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "relightlab",
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # so that a PNG's text is as wide as it was measured
    "image.composite_image": False,
}
_LEAST_DPI = 400
_OUTLINE, _OUTLINE_WIDTH = "#00d5ff", 0.5
#: From the middle of a line to its baseline, in font sizes.
_BASELINE = 0.3


def style() -> AbstractContextManager[None]:
    """Matplotlib's settings for a figure. The user's own, such as TeX or tight cropping, would change the page."""
    return matplotlib.style.context(["default", _STYLE])


def save(page: Page, columns: int, lettering: Lettering, path: Path) -> None:
    """`columns` is the pictures' width in pixels. Each of those becomes a square of whole pixels in a PNG."""
    suffix = path.suffix.lower()
    repeats = math.ceil(_LEAST_DPI / 72 * page.tile / columns)
    scale = math.ceil(page.width * repeats * columns / page.tile) / page.width  # pixels to a point
    height = math.ceil(page.height * scale) / scale
    if suffix == ".png" and page.width * height * scale**2 > MAX_PIXELS:
        raise RelightError(f"{path} would be past the limit of {MAX_PIXELS:,} pixels. Write a PDF or an SVG.")
    figure = Figure((page.width / 72, height / 72), dpi=72 * scale)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, page.width), ylim=(height, 0), autoscale_on=False)
    axes.set_axis_off()
    for tile in page.tiles:
        _draw(axes, tile, scale)
    for label in page.labels:
        _write(axes, label, lettering)
    content = io.BytesIO()  # writing a PDF to a file, Matplotlib hides a full disk behind an error of its own
    figure.savefig(content, format=suffix[1:], metadata=_METADATA[suffix])
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _draw(axes: Axes, tile: Tile, scale: float) -> None:
    left, top, width, height = Area(*(math.floor(length * scale + 1e-6) / scale for length in tile.area))
    pixels = tile.pixels if tile.pixels.ndim == 3 else colormaps["inferno"](tile.pixels, bytes=True)[..., :3]
    rows, columns, _ = pixels.shape
    # Some viewers smooth a small picture although it says not to. Repeated pixels stay sharp there too.
    repeats = max(1, round(width * scale) // columns)
    pixels = np.repeat(np.repeat(pixels, repeats, 0), repeats, 1)
    slack = 1e-6 / scale  # or a rounding error could add a row of pixels
    extent = left + slack, left + width - slack, top + height - slack, top + slack
    # Given from the bottom up, a picture is stored upright, for whoever takes it out of the file.
    axes.imshow(pixels[::-1], origin="lower", extent=extent, interpolation="none", aspect="auto")
    if (box := tile.box) is not None:
        across, down, inward = width / columns, height / rows, _OUTLINE_WIDTH / 2
        corner = left + box.left * across + inward, top + box.top * down + inward
        sides = box.width * across - 2 * inward, box.height * down - 2 * inward
        axes.add_patch(Rectangle(corner, *sides, fill=False, color=_OUTLINE, linewidth=_OUTLINE_WIDTH))


def _write(axes: Axes, label: Label, lettering: Lettering) -> None:
    shift = _BASELINE * lettering.size
    x, y, angle = (label.x + shift, label.y, 90) if label.upwards else (label.x, label.y + shift, 0)
    axes.text(
        x,
        y,
        label.text,
        fontproperties=lettering.font,
        horizontalalignment=label.align,
        verticalalignment="baseline",
        rotation=angle,
        rotation_mode="anchor",
    )
