"""Where each picture and label goes. Lengths are in points, from the page's top left."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from relightlab.errors import RelightError
from relightlab.reporting.figures.content import Box, Content, Panel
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


class Area(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Tile(NamedTuple):
    area: Area
    #: sRGB (H, W, 3), or errors (H, W) with 1 as the end of the scale.
    pixels: np.ndarray
    #: The pixels to outline.
    box: Box | None = None


class Label(NamedTuple):
    """One line, whose middle runs through (x, y)."""

    x: float
    y: float
    text: str
    align: str = "center"
    upwards: bool = False


@dataclass
class Page:
    width: float
    #: The width of each picture.
    tile: float
    #: The pictures fill the width, and were not shrunk for the sake of the height.
    is_full: bool
    height: float = 0
    tiles: list[Tile] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    #: The methods' names are level, and none is broken within a word.
    reads_well: bool = True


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


def lay_out(content: Content, width: float, direction: Direction, lettering: Lettering) -> Page:
    """The shortest page that roomy pictures fill, or else the next best. Methods that go across may wrap into bands."""
    if width < _KEY * lettering.size:
        raise RelightError(
            f"Text of {lettering.size:g} points is too large for {width / 72:.3g}in. Lower --font-size."
        )
    layout, count = _Layout(content, width, lettering), len(content.labels)
    bands = range(1, max(1, count // 4) + 1) if direction != "down" else ()
    pages = [layout.across(math.ceil(count / number)) for number in bands]
    pages += [layout.down()] if direction != "across" else []
    if not (drawn := [page for page in pages if page is not None]):
        raise RelightError(
            f"{count - 2} methods on {len(content.examples)} pairs do not fit a width of {width / 72:.3g}in. Give "
            "a larger --width, fewer of either, --no-zoom or --no-errors."
        )
    if roomy := [page for page in drawn if page.reads_well and page.is_full and page.tile >= _ROOMY]:
        return min(roomy, key=lambda page: page.height)
    return max(
        drawn, key=lambda page: (page.height <= layout.tallest, page.reads_well, page.is_full, page.tile)
    )


class _Layout:
    def __init__(self, content: Content, width: float, lettering: Lettering) -> None:
        self.content, self.width, self.lettering, self.line = content, width, lettering, lettering.line
        self.aspect, self.tallest = content.size[0] / content.size[1], max(_TALLEST, 1.2 * width)
        scores = [panel.score for example in content.examples for panel in example.panels]
        self.longest_score = max(map(lettering.width, scores))

    def across(self, columns: int) -> Page | None:
        """A column for each method, and a panel's tiles under one another."""
        content, line, views = self.content, self.line, self.content.views
        count, pairs = len(content.labels), len(content.examples)
        bands = [range(start, min(count, start + columns)) for start in range(0, count, columns)]
        text = len(bands) * (3 * line + pairs * (line + _GAP + views * _TIGHT))
        widest = (self.width - line + _GAP) / columns - _GAP
        tile = self._tile(widest, len(bands) * pairs * views, text)
        if tile < max(_SMALLEST, self.longest_score):
            return None
        page = Page(self.width, tile, tile == widest)
        page.reads_well = all(self.lettering.fits(label, tile - _GAP) for label in content.labels)
        left = line + (self.width - line + _GAP - columns * (tile + _GAP)) / 2
        lefts = [left + column * (tile + _GAP) for column in range(columns)]
        for band in bands:
            page.height += _WIDE_GAP if band.start else 0
            heads = {x + tile / 2: content.labels[index] for x, index in zip(lefts, band, strict=False)}
            (self._head_level if page.reads_well else self._head_upwards)(page, heads)
            for example in content.examples:
                height = max(views * (tile * self.aspect + _TIGHT), self.lettering.width(example.label))
                page.labels.append(
                    Label(left - line / 2, page.height + height / 2, example.label, upwards=True)
                )
                for x, index in zip(lefts, band, strict=False):
                    self._place(page, example.panels[index], example.box, x, page.height, stacked=True)
                page.height += height + line + _GAP
        return self._with_key(page)

    def _head_level(self, page: Page, heads: dict[float, str]) -> None:
        """`heads` are the columns' names by their middles."""
        names = {x: self.lettering.wrap(text, page.tile - _GAP) for x, text in heads.items()}
        page.height += self.line * max(map(len, names.values()))
        for x, lines in names.items():
            self._write(page, x, page.height - self.line * len(lines), lines)
        page.height += _TIGHT

    def _head_upwards(self, page: Page, heads: dict[float, str]) -> None:
        """As low as they can be with whole words, and with no more lines than lie side by side over a picture."""
        lettering, length, most = self.lettering, page.tile, max(1, page.tile // self.line)
        while not all(
            lettering.fits(text, length) and len(lettering.wrap(text, length)) <= most
            for text in heads.values()
        ):
            length *= 1.1
        names = {x: lettering.wrap(text, length) for x, text in heads.items()}
        page.height += max(lettering.width(text) for lines in names.values() for text in lines) + _TIGHT
        for x, lines in names.items():
            first = x - self.line * (len(lines) - 1) / 2
            page.labels += [
                Label(first + row * self.line, page.height, text, "left", upwards=True)
                for row, text in enumerate(lines)
            ]
        page.height += _GAP

    def down(self) -> Page | None:
        """A row for each method, and a panel's tiles side by side."""
        content, line, views = self.content, self.line, self.content.views
        count, pairs = len(content.labels), len(content.examples)
        room = max(0.22 * self.width, 7 * self.lettering.size)
        names = [self.lettering.wrap(label, room) for label in content.labels]
        margin = max(self.lettering.width(text) for lines in names for text in lines) + _WIDE_GAP
        widest = ((self.width - margin + _WIDE_GAP) / pairs - _WIDE_GAP + _TIGHT) / views - _TIGHT
        tile = self._tile(widest, count, 2 * line + count * (line + _GAP))
        panel = views * (tile + _TIGHT) - _TIGHT
        heads = (self.lettering.width(example.label) for example in content.examples)
        if tile < _SMALLEST or panel < max(self.longest_score, *heads):
            return None
        page = Page(self.width, tile, tile == widest, line + _TIGHT)
        page.reads_well = all(self.lettering.fits(label, room) for label in content.labels)
        left = margin + (self.width - margin + _WIDE_GAP - pairs * (panel + _WIDE_GAP)) / 2
        lefts = [left + column * (panel + _WIDE_GAP) for column in range(pairs)]
        for x, example in zip(lefts, content.examples, strict=True):
            self._write(page, x + panel / 2, 0, [example.label])
        for index, lines in enumerate(names):
            top, picture, name = page.height, tile * self.aspect, line * len(lines)
            self._write(page, left - _WIDE_GAP + _TIGHT, top + max(0, picture - name) / 2, lines, "right")
            for x, example in zip(lefts, content.examples, strict=True):
                self._place(page, example.panels[index], example.box, x, top, stacked=False)
            page.height += max(picture + line * bool(content.examples[0].panels[index].score), name) + _GAP
        return self._with_key(page)

    def _tile(self, widest: float, rows: int, text: float) -> float:
        """Pictures shrink so that the figure fits a page, but only while they stay roomy."""
        return min(widest, max(_ROOMY, (self.tallest - text - 2 * self.line) / rows / self.aspect))

    def _write(self, page: Page, x: float, top: float, lines: list[str], align: str = "center") -> None:
        page.labels += [
            Label(x, top + (row + 0.5) * self.line, text, align) for row, text in enumerate(lines)
        ]

    def _place(
        self, page: Page, panel: Panel, box: Box | None, left: float, top: float, stacked: bool
    ) -> None:
        """A panel's tiles, and its score under them."""
        views = [(panel.picture, box)]
        if box is not None:
            views.append((box.crop(panel.picture), Box(0, 0, box.width, box.height)))
        if panel.error is not None and self.content.error_max is not None:
            views.append((panel.error / self.content.error_max, None))
        width, height = page.tile, page.tile * self.aspect
        right, down = (0, height + _TIGHT) if stacked else (width + _TIGHT, 0)
        for number, (pixels, outline) in enumerate(views):
            page.tiles.append(
                Tile(Area(left + number * right, top + number * down, width, height), pixels, outline)
            )
        if panel.score:
            last = page.tiles[-1].area
            self._write(page, (left + last.left + width) / 2, last.top + height + _TIGHT, [panel.score])

    def _with_key(self, page: Page) -> Page:
        """The colour bar at the left, and the scores' metric at the right, or under it where that is too tight."""
        width, size, right = self.lettering.width, self.lettering.size, 0.0
        if (error_max := self.content.error_max) is not None:
            start, end = "Abs. error: 0", f"≥ {error_max:g}"
            left = width(start) + _WIDE_GAP
            bar = min(9 * size, self.width - left - width(end) - _WIDE_GAP)
            area = Area(left, page.height + (self.line - 0.8 * size) / 2, bar, 0.8 * size)
            page.tiles.append(Tile(area, np.linspace(0, 1, 256)[None]))
            self._write(page, left - _GAP, page.height, [start], "right")
            self._write(page, left + bar + _GAP, page.height, [end], "left")
            right = left + bar + width(end) + 3 * _WIDE_GAP
        note = f"Scores: {self.content.metric}"
        page.height += self.line if right and right + width(note) > self.width else 0
        lines = self.lettering.wrap(note, self.width - _GAP)
        self._write(page, self.width - _TIGHT, page.height, lines, "right")
        page.height += self.line * len(lines) + _TIGHT
        return page
