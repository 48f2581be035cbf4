"""Frames that take their lights by order: whether the numbers in their names agree with that order."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from relightlab.capture.filenames import casefold, short_list

#: The share of the names, and of the steps between them, that must count by one for frames to be numbered.
_MIN_SHARE = 0.66


@dataclass(frozen=True)
class Numbering:
    #: Each frame's name.
    names: list[str]
    #: Each frame's number; None for one that is named unlike the others.
    numbers: list[int | None]
    #: The numbers of the fully lit frames that are counted among them.
    full: set[int]
    #: The light table's own running numbers, if it has them.
    index: list[int]

    @property
    def first(self) -> int:
        return min(self.full | {number for number in self.numbers if number is not None})


@dataclass(frozen=True)
class Misnumbering:
    problem: str
    #: For each frame, the table's row that its number points to, if any.
    rows: list[int | None]


def numbering_of(images: Sequence[Path], frames: Sequence[Path], index: list[int]) -> Numbering | None:
    """Read the numbers in the names of `images`, which are `frames` and the fully lit ones, if they count up."""
    parts = {path: re.split(r"(\d+)", casefold(path.stem)) for path in images}
    words = Counter(tuple(pieces[::2]) for pieces in parts.values()).most_common(1)[0][0]
    alike = {path: pieces[1::2] for path, pieces in parts.items() if tuple(pieces[::2]) == words}
    for place in reversed(range(len(words) - 1)):
        numbers = {path: int(digits[place]) for path, digits in alike.items()}
        if sum(b - a == 1 for a, b in pairwise(numbers.values())) >= _MIN_SHARE * (len(images) - 1):
            full = {numbers[path] for path in numbers.keys() - set(frames)}
            return Numbering(
                [path.name for path in frames], [numbers.get(path) for path in frames], full, index
            )
    return None


def misnumbering(own: Numbering, others: Sequence[Numbering]) -> Misnumbering | None:
    """How the numbers disagree with the table, with each other or with those of the `others`, if they do."""
    count, first = len(own.numbers), own.first
    others = [other for other in others if other is not own and len(other.numbers) == count]
    is_usual = bool(others) and 2 * sum(other.numbers == own.numbers for other in others) >= len(others)
    if own.numbers == own.index:
        return None
    if unnumbered := [name for name, number in zip(own.names, own.numbers, strict=True) if number is None]:
        problem = f"{short_list(unnumbered)} is named unlike the numbered frames, but takes a light"
        return None if is_usual else Misnumbering(problem, [None] * count)

    def against(expected: Sequence[int], source: str) -> Misnumbering | None:
        wrong = [i for i in range(count) if own.numbers[i] != expected[i]]
        if not wrong:
            return None
        rows = {number: row for row, number in enumerate(expected)}
        problem = f"{own.names[wrong[0]]} takes the light of number {expected[wrong[0]]}, {source}"
        return Misnumbering(problem, [None if n is None else rows.get(n) for n in own.numbers])

    def counted_from(start: int) -> list[int]:
        full = {number - first + start for number in own.full}
        return [number for number in range(start, start + count + len(full)) if number not in full]

    # A camera's own counter, which runs on from one capture to the next, starts anywhere.
    def is_near(start: int) -> bool:
        return abs(start - first) <= max(1, count // 4)

    if own.index and not own.full and is_near(min(own.index)):
        return against(own.index, "by the table's own numbers")
    if is_usual:
        return None
    if gap := against(counted_from(first), "since the frames' numbers have a gap or a repeat"):
        return gap
    starts = Counter(sorted(n.first for n in (own, *others) if is_near(n.first)))
    if starts.total() > 1:
        return against(counted_from(starts.most_common(1)[0][0]), "with which other captures start")
    return against(counted_from(1), "since a count starts at 0 or 1") if first == 2 else None
