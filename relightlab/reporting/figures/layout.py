"""How a figure's images and labels are arranged on its page. Lengths are in points."""

import math
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.offsetbox import OffsetBox

from relightlab.errors import RelightError
from relightlab.reporting.figures.content import Box, Content, Panel
from relightlab.reporting.figures.drawing import column, image, on_whole_pixels, page, row, table
from relightlab.reporting.figures.lettering import Lettering

Direction = Literal["auto", "across", "down"]

#: One column of a two-column paper, and both.
_NAMED_WIDTHS = {"single": "3.25in", "double": "6.875in"}
#: `pt` is TeX's, as \the\columnwidth prints it.
_UNITS = {"in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pt": 72 / 72.27, "bp": 1}
_NARROWEST, _WIDEST = 2 * 72, 50 * 72
#: The text of a page, less a caption.
_TALLEST = 8.25 * 72
#: The narrowest tile that is drawn, and the narrowest that shows a face well.
_SMALLEST, _ROOMY = 20, 36
#: The least width of the colour bar with its labels, in font sizes.
_KEY = 16
#: Between the tiles of a panel, between methods, and between pairs.
_TIGHT, _GAP, _WIDE_GAP = 0.75, 2.0, 4.0
#: Left free of the page's width, since each file format measures text a little differently.
_SLACK = 0.5


def parse_width(text: str) -> float:
    spelt = str(text).strip().lower()
    if not (
        match := re.fullmatch(rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(_UNITS)})", _NAMED_WIDTHS.get(spelt, spelt))
    ):
        raise RelightError(
            f"`{text}` is no width. Give single or double for one column or two, or a length such as 3.3in, 85mm, "
            "8.5cm or 241pt."
        )
    if not _NARROWEST <= (width := float(match[1]) * _UNITS[match[2]]) <= _WIDEST:
        raise RelightError(
            f"The width {text} is out of range. Give {_NARROWEST // 72}in to {_WIDEST // 72}in."
        )
    return width


def lay_out(content: Content, width: float, direction: Direction, lettering: Lettering) -> Figure:
    """Try each arrangement, and return the best page. Methods that go across may wrap into bands."""
    if width < _KEY * lettering.size:
        raise RelightError(
            f"Text of {lettering.size:g} points is too large for {width / 72:.3g}in. Lower --font-size."
        )
    layout, count = _Layout(content, width, lettering), len(content.labels)
    bands = range(1, max(1, count // 4) + 1) if direction != "down" else ()
    options = [layout.across(math.ceil(count / number)) for number in bands]
    options += [layout.down()] if direction != "across" else []
    if not (fitting := [option for option in options if option is not None]):
        raise RelightError(
            f"{count - 2} methods on {len(content.examples)} pairs do not fit a width of {width / 72:.3g}in. Give "
            "a larger --width, fewer of either, --no-zoom or --no-errors."
        )
    return max(fitting, key=layout.merit).figure


class _Option(NamedTuple):
    figure: Figure
    #: The width of each image, and the width at which the images would fill the page.
    tile: float
    widest: float
    #: The methods' names are level, and none is broken within a word.
    reads_well: bool


class _Layout:
    def __init__(self, content: Content, width: float, lettering: Lettering) -> None:
        self.content, self.width, self.lettering = content, width, lettering
        self.aspect, self.tallest = content.size[0] / content.size[1], max(_TALLEST, 1.2 * width)
        scores = [panel.score for example in content.examples for panel in example.panels]
        self.longest_score = max(map(lettering.width, scores))

    def merit(self, option: _Option) -> tuple[float, ...]:
        """Best is the shortest page that roomy images fill. Failing that, the page that fits and reads well."""
        height, is_full = 72 * option.figure.get_figheight(), option.tile > 0.99 * option.widest
        if option.reads_well and is_full and option.tile >= _ROOMY:
            return True, -height
        return False, height <= self.tallest, option.reads_well, is_full, option.tile

    def across(self, columns: int) -> _Option | None:
        """A column for each method, and a panel's tiles under one another. None if that does not fit."""
        content, lettering, line = self.content, self.lettering, self.lettering.line
        bands = [slice(start, start + columns) for start in range(0, len(content.labels), columns)]
        panels = len(bands) * len(content.examples)
        widest = (self.width - line - _SLACK) / columns - _GAP
        text_height = 3 * line * len(bands) + panels * (line + _GAP + content.views * _TIGHT)
        tile, dpi = self._tile(widest, panels * content.views, text_height)
        if tile < max(_SMALLEST, self.longest_score):
            return None
        is_level = all(lettering.fits(label, tile - _GAP) for label in content.labels)
        heading = lettering.level if is_level else lettering.upright
        tables = [
            table(
                heads=[heading(name, tile - _GAP) for name in content.labels[band]],
                sides=[lettering.upright(one.label, line) for one in content.examples],
                cells=[
                    [self._panel(panel, one.box, tile, column) for panel in one.panels[band]]
                    for one in content.examples
                ],
                margin=line,
                size=(tile, tile * self.aspect * content.views),
                gap=_GAP,
            )
            for band in bands
        ]
        return _Option(self._page(column(tables, _WIDE_GAP, "left"), dpi), tile, widest, is_level)

    def down(self) -> _Option | None:
        """A row for each method, and a panel's tiles side by side. None if that does not fit."""
        content, lettering, line = self.content, self.lettering, self.lettering.line
        count, room = len(content.labels), max(0.22 * self.width, 7 * lettering.size)
        margin = max(lettering.width(text) for name in content.labels for text in lettering.wrap(name, room))
        pair_width = (self.width - margin - _SLACK) / len(content.examples) - _WIDE_GAP
        widest = (pair_width + _TIGHT) / content.views - _TIGHT
        tile, dpi = self._tile(widest, count, 2 * line + count * (line + _GAP))
        span = content.views * (tile + _TIGHT) - _TIGHT
        longest = max(self.longest_score, *(lettering.width(one.label) for one in content.examples))
        if tile < _SMALLEST or span < longest:
            return None
        body = table(
            heads=[lettering.level(one.label) for one in content.examples],
            sides=[lettering.level(name, room, "right") for name in content.labels],
            cells=[
                [self._panel(one.panels[index], one.box, tile, row) for one in content.examples]
                for index in range(count)
            ],
            margin=margin,
            size=(span, tile * self.aspect),
            gap=_WIDE_GAP,
        )
        reads_well = all(lettering.fits(label, room) for label in content.labels)
        return _Option(self._page(body, dpi), tile, widest, reads_well)

    def _tile(self, widest: float, rows: int, text_height: float) -> tuple[float, float]:
        """The images' width and the page's dpi. Images shrink to fit a page, but only while they stay roomy."""
        fitting = (self.tallest - text_height - 2 * self.lettering.line) / rows / self.aspect
        return on_whole_pixels(max(1, min(widest, max(_ROOMY, fitting))), self.content.size[1], self.width)

    def _panel(self, panel: Panel, box: Box | None, tile: float, pack: Callable[..., OffsetBox]) -> OffsetBox:
        """One method's image, inset and error map, packed as a `row` or a `column`, over its score."""
        size = tile, tile * self.aspect
        tiles = [image(panel.image, *size, box)]
        if box is not None:
            tiles.append(image(box.crop(panel.image), *size, Box(0, 0, box.width, box.height)))
        if panel.error is not None and self.content.error_max is not None:
            tiles.append(image(_coloured(panel.error / self.content.error_max), *size))
        return column([pack(tiles, _TIGHT), self.lettering.level(panel.score)], _TIGHT)

    def _page(self, body: OffsetBox, dpi: float) -> Figure:
        """Under the body are the colour bar and the scores' metric, side by side where there is room."""
        lettering, note = self.lettering, f"Scores: {self.content.metric}"
        key, used = [lettering.level(note, self.width - _GAP)], lettering.width(note)
        if self.content.error_max is not None:
            start, end = "Abs. error: 0", f"≥ {self.content.error_max:g}"
            words = lettering.width(start + end) + 2 * _WIDE_GAP
            length = min(9 * lettering.size, self.width - words)
            bar = image(_coloured(np.linspace(0, 1, 256)[None]), length, 0.8 * lettering.size)
            key.insert(0, row([lettering.level(start), bar, lettering.level(end)], _GAP, "center"))
            used += words + length + 3 * _WIDE_GAP
        legend = row(key, 3 * _WIDE_GAP) if used < self.width else column(key, _TIGHT)
        return page(column([body, legend], _GAP), self.width, dpi)


def _coloured(shares: np.ndarray) -> np.ndarray:
    return colormaps["inferno"](shares, bytes=True)[..., :3]
