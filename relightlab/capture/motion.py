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
    """Measure how far a subject moved between two frames under the same light.

    Each frame is divided by its mean brightness, which forgives flicker, and blurred slightly at 128 px, which forgives
    sensor noise.

    Args:
        first: A frame in linear light, (3, H, W).
        last: A later frame, (3, H, W).
        mask: Where to compare them, (1, H, W). By default that is everywhere.

    Returns:
        Their mean absolute difference, which is 0 for a subject who kept still.

    Example:
        >>> from pathlib import Path
        >>> from relightlab.capture import motion_between
        >>> from relightlab.data import read_image
        >>> image = read_image(Path("photo.jpg"))
        >>> round(motion_between(image, 0.8 * image), 3), motion_between(image, image.roll(8, 2)) > 0.05
        (0.0, True)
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
    """Measure the motion between a capture's first and last fully lit frames. The result is cached.

    Args:
        take: One of a layout's `takes`.
        encoding: The manifest's `encoding`.

    Returns:
        Their `motion_between`, or None if the capture has fewer than two fully lit frames.

    Example:
        >>> from pathlib import Path
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import Layout, motion_of, write_capture
        >>> from relightlab.data import write_image
        >>> frames = Frames(torch.full((3, 3, 8, 8), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> write_capture(frames, Path("captures/anna"))
        >>> for name in ("full_1.exr", "full_2.exr"):
        ...     write_image(Path("captures/anna", name), torch.ones(3, 8, 8))
        >>> motion_of(Layout(Path("captures")).takes[0], "auto")
        0.0
    """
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
