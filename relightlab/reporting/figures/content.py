"""What a figure shows, apart from where: images, the insets' bounding boxes, and error maps on one scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.errors import RelightError
from relightlab.evaluation.images import show

_MAGNIFICATION = 3
#: The share of an error map that the colour scale covers, unless the user sets its end.
_COVERED = 0.99


class Box(NamedTuple):
    """A bounding box in the images' pixels, from their top left."""

    left: int
    top: int
    width: int
    height: int

    def crop(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]


@dataclass
class Panel:
    """One method on one pair. The input and the ground truth have only an image."""

    #: sRGB, uint8, (H, W, 3).
    image: np.ndarray
    #: (H, W): the absolute difference from the ground truth in linear light, averaged over the channels.
    error: np.ndarray | None = None
    score: str = ""


@dataclass
class Example:
    """One pair: the input, each method's result, and the ground truth."""

    label: str
    panels: list[Panel]
    box: Box | None = None


@dataclass
class Content:
    #: Of each example's panels.
    labels: list[str]
    examples: list[Example]
    metric: str
    #: The error at the end of the colour scale; None for no error maps.
    error_max: float | None

    @property
    def size(self) -> tuple[int, ...]:
        return self.examples[0].panels[0].image.shape[:2]

    @property
    def views(self) -> int:
        """How many tiles a panel has: its image, and any inset and error map."""
        return 1 + (self.examples[0].box is not None) + (self.error_max is not None)


def make_panels(
    source: Tensor, truth: Tensor, mask: Tensor, results: Sequence[tuple[Tensor, float | None]]
) -> list[Panel]:
    methods = [
        Panel(
            show(result[None])[0], ((result - truth).abs() * mask).mean(0).nan_to_num(1).numpy(), _text(score)
        )
        for result, score in results
    ]
    return [Panel(show(source[None])[0]), *methods, Panel(show(truth[None])[0])]


def _text(score: float | None) -> str:
    return "" if score is None else f"{score:.3f}" if abs(score) < 10 else f"{score:.1f}"


def box_at(numbers: Sequence[float], size: Sequence[int]) -> Box:
    """The box of the images' proportions with this left, top and width."""
    height, width = size
    if len(numbers) == 3 and all(float(number).is_integer() for number in numbers):
        left, top, side = map(int, numbers)
        box = Box(left, top, side, round(side * height / width))
        if min(left, top, side - 1, box.height - 1, width - left - side, height - top - box.height) >= 0:
            return box
    raise RelightError(
        f"The inset {','.join(f'{number:g}' for number in numbers)} is no box within images of {width}×{height}. "
        f"Give its left, top and width in whole pixels, such as {width // 4},{height // 4},{width // 3}."
    )


def box_of_missed_detail(example: Example) -> Box:
    """Where the methods' edges differ most from the ground truth's. The plain error would choose a flat cheek."""
    truth = example.panels[-1].image.mean(2)
    missed = [
        np.hypot(*np.gradient(panel.image.mean(2) - truth)) * (panel.error > 0)  # it is 0 outside the mask
        for panel in example.panels
        if panel.error is not None
    ]
    error = torch.from_numpy(np.mean(missed, axis=0))[None]
    height, width = (max(1, round(side / _MAGNIFICATION)) for side in error.shape[1:])
    means = F.avg_pool2d(F.avg_pool2d(error, (height, 1), 1), (1, width), 1)[0]
    top, left = divmod(int(means.argmax()), means.shape[1])
    return Box(left, top, width, height)


def error_scale(examples: Sequence[Example]) -> float:
    """A round end for the colour scale. It suits the middle map, so that a failure leaves the others visible."""
    maps = [panel.error for example in examples for panel in example.panels if panel.error is not None]
    peak = max(0.01, float(np.median([np.quantile(errors, _COVERED) for errors in maps])))
    unit = 10 ** math.floor(math.log10(peak))
    return round(math.ceil(peak / unit) * unit, 2)
