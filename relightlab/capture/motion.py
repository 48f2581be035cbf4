"""The motion filter: a subject who kept still looks the same in the first and the last fully lit frame."""

import torch
from torch import Tensor

from relightlab.capture.layout import Take
from relightlab.capture.loading import read_mask
from relightlab.data import cover, resize
from relightlab.data.fingerprints import remembered
from relightlab.errors import RelightError
from relightlab.imaging.images import Encoding
from relightlab.nn.filters import gaussian_blur
from relightlab.physics import luminance

_WORKING_SIZE = (128, 128)


def motion_between(first: Tensor, last: Tensor, mask: Tensor | None = None) -> float:
    """Mean absolute difference of two frames (3, H, W) under `mask`, each divided by its mean brightness.

    The division forgives flicker, and a slight blur at 128 px forgives sensor noise.
    """
    size = cover(first[:1], _WORKING_SIZE).shape[1:]
    grey = torch.stack([resize(luminance(frame)[None], (size[0], size[1])) for frame in (first, last)])
    weights = torch.ones(size) if mask is None else resize(mask, (size[0], size[1]))[0]
    weights = weights / weights.sum().clamp(min=1e-9)
    before, after = (
        frame / (frame * weights).sum().clamp(min=1e-9) for frame in gaussian_blur(grey, 0.8)[:, 0]
    )
    return float(((before - after).abs() * weights).sum())


def motion_of(take: Take, encoding: Encoding) -> float | None:
    """The take's motion; None without two fully lit frames. It is kept in the cache, as every run asks."""
    if len(take.full) < 2:
        return None
    mask = take.extras.get("mask")
    files = [take.full[0], take.full[-1], *([mask] if mask else [])]

    def measure() -> float:
        orientation = take.orientation()
        first, last = (orientation.read(path, encoding) for path in files[:2])
        return motion_between(first, last, orientation.aligned(read_mask(mask), mask) if mask else None)

    try:
        return remembered(["motion", take.version, encoding], files, measure)
    except OSError as error:
        raise RelightError(f"{error.filename} cannot be read ({error.strerror}). Restore it.") from error
