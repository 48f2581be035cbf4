"""One frame of a video or of an animated image."""

from fractions import Fraction
from typing import NamedTuple

from torch import Tensor


class Frame(NamedTuple):
    image: Tensor  # (3, H, W), linear
    seconds: Fraction  # when it is first shown
    duration: Fraction = Fraction(1, 25)
    alpha: Tensor | None = None  # (1, H, W), or None if it is opaque
