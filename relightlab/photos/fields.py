"""Small operations on smooth fields (C, h, w), which the pipeline and its plugins share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from relightlab.imaging.window import Box, Window, cut


def smoothstep(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, 1 from `high`, and no kink between.

    Example:
        >>> import torch
        >>> from relightlab.photos import smoothstep
        >>> smoothstep(torch.tensor([0.0, 1.5, 3.0]), 1, 2)
        tensor([0.0000, 0.5000, 1.0000])
    """
    share = (values - low).div_(high - low).clamp_(0, 1)
    return (share * -2).add_(3).mul_(share).mul_(share)


def feathering(window: Window) -> Tensor:
    """(1, h, w): 1 in the crop, and fading to 0 at those of its edges that the photo goes on past.

    Example:
        >>> from relightlab.data import Box
        >>> from relightlab.photos import Window, feathering
        >>> fade = feathering(Window(Box(30, 30, 40, 40), (64, 64), (100, 100)))
        >>> float(fade[0, 0, 0]), float(fade[0, 32, 32])
        (0.0, 1.0)
    """
    box, frame, (x, y) = window.box, window.frame, window.places()
    fade = torch.ones(1, *window.size)
    for inward, beyond in (
        (x - box.left, box.left - frame.left),
        (y - box.top, box.top - frame.top),
        (box.left + box.width - x, frame.left + frame.width - box.left - box.width),
        (box.top + box.height - y, frame.top + frame.height - box.top - box.height),
    ):
        fade *= 1 - min(max(beyond / (0.02 * box.height), 0), 1) * smoothstep(inward / box.height, 0.15, 0.01)
    return fade


def resampled(field: Tensor, size: Sequence[int], rows: slice | None = None) -> Tensor:
    """(..., h, w) → (..., *size), or only these `rows` of that. It shrinks by area, and enlarges bilinearly.

    Example:
        >>> import torch
        >>> from relightlab.photos import resampled
        >>> resampled(torch.tensor([[0.0, 1.0], [1.0, 0.0]]), (1, 1))
        tensor([[0.5000]])
    """
    rows, (height, width) = rows or slice(0, size[0]), field.shape[-2:]
    box = Box(0, rows.start, width, rows.stop - rows.start).scaled(1, height / size[0])
    return cut(field, box, (rows.stop - rows.start, size[1]))


def headroom_of(image: Tensor) -> Tensor:
    """The most that an image (3, h, w) can be brightened before more than specks burn out.

    Example:
        >>> import torch
        >>> from relightlab.photos import headroom_of
        >>> headroom_of(torch.full((3, 8, 8), 0.25))
        tensor(4.0000)
    """
    return (1 / (image.amax(0).quantile(0.99) + 1e-6)).clamp(min=1)
