"""A figure's font: how wide a text is, where it breaks into lines, and the box that holds it."""

import math
import re
from collections.abc import Iterable
from typing import Any

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.offsetbox import AuxTransformBox, OffsetBox
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import IdentityTransform

from relightlab.errors import RelightError

#: It comes with matplotlib. An SVG's viewer may take another sans-serif font, and the usual ones are narrower.
_DEFAULT = "DejaVu Sans"
_LONGEST = 200
#: A line may end after a space, and after the marks that join the words of a run's name.
_WORD = re.compile(r"[^ _\-/=,]*[ _\-/=,]*")


class Lettering:
    """Lengths are in points."""

    def __init__(self, font: str | None, size: float) -> None:
        if not 4 <= size <= 72:
            raise RelightError(f"The font size is {size:g}. Give 4 to 72 points.")
        self.size, self.line = size, 1.25 * size
        self.font = FontProperties(family=[font or _DEFAULT, "sans-serif"], size=size)
        try:
            file = findfont(FontProperties(family=[font or _DEFAULT]), fallback_to_default=False)
        except ValueError as error:
            raise RelightError(
                f"No font named `{font}` is installed. Name one that is, or leave out --font."
            ) from error
        self._letters = {code for path in (file, findfont(_DEFAULT)) for code in get_font(path).get_charmap()}

    def require_writable(self, labels: Iterable[str]) -> None:
        for label in labels:
            if len(label) > _LONGEST:
                raise RelightError(
                    f"The label `{label[:40]}…` is past the limit of {_LONGEST} letters. Give a shorter --label."
                )
            for letter in (letter for letter in label if ord(letter) not in self._letters):
                raise RelightError(
                    f"The figure's font has no {letter!r}, which the label {label!r} holds. Name an installed font "
                    "that has it with --font, or give the row another --label."
                )

    def width(self, text: str) -> float:
        return text_to_path.get_text_width_height_descent(text, self.font, ismath=False)[0]

    def fits(self, text: str, width: float) -> bool:
        """Whether `wrap` would keep every word whole."""
        return all(self.width(word.rstrip()) <= width for word in _WORD.findall(text))

    def wrap(self, text: str, width: float) -> list[str]:
        lines = [""]
        for word in _WORD.findall(text):
            for piece in [word] if self.fits(word, width) else word:
                if lines[-1] and self.width((lines[-1] + piece).rstrip()) > width:
                    lines.append("")
                lines[-1] += piece
        return [line.strip() for line in lines]

    def level(self, text: str, width: float = math.inf, align: str = "center") -> OffsetBox:
        """Horizontal text, wrapped to the width."""
        return self._box(self.wrap(text, width), multialignment=align)

    def upright(self, text: str, width: float) -> OffsetBox:
        """Text that runs upwards, in whole words, and in as many lines as lie side by side within the width."""
        length = width
        while not self.fits(text, length) or len(self.wrap(text, length)) > max(1, width // self.line):
            length *= 1.1
        return self._box(self.wrap(text, length), multialignment="left", rotation=90)

    def _box(self, lines: list[str], **options: Any) -> OffsetBox:
        box = AuxTransformBox(IdentityTransform())
        box.add_artist(Text(text="\n".join(lines), fontproperties=self.font, **options))
        return box
