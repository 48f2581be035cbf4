"""The engine behind `gaussian_blur`, `resample` and `cut`: a matrix product along each axis.

That is several times quicker on a CPU than torch's own kernels, above all in the gradient. It also runs for any
sizes on Apple GPUs and in ONNX, which adaptive pooling does not.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from relightlab.utils.constants import made_once

Mode = Literal["area", "bilinear", "bicubic"]
#: For each new pixel, the old ones that it is made of and their weights, both (new, taps).
Taps = tuple[np.ndarray, np.ndarray]
#: A function that gives the taps of an axis, followed by its arguments, which are the key under which they are cached.
Filter = tuple[Any, ...]
#: A run of old pixels, and its weights (old, new) in a run of new ones.
Band = tuple[slice, Tensor]

#: An axis of up to so many pixels takes one product. A longer one takes one for each band, which skips most zeros.
#: A GPU minds the zeros less than the number of products.
_SHORT_ON_CPU, _SHORT_ON_GPU = 64, 1024


def resample(pictures: Tensor, size: Sequence[int], mode: Mode) -> Tensor:
    """Resize images as `F.interpolate` does, for any sizes on every device and in ONNX.

    Args:
        pictures: Images (..., H, W).
        size: The new height and width.
        mode: "area", "bilinear" or "bicubic", without antialiasing and with `align_corners=False`.

    Returns:
        The images (..., *size), in float32.

    Example:
        >>> import torch
        >>> from relightlab.nn import resample
        >>> resample(torch.tensor([[[[0.0, 1.0]]]]), (1, 4), "bilinear")
        tensor([[[[0.0000, 0.2500, 0.7500, 1.0000]]]])
    """
    height, width = pictures.shape[-2:]
    if (height, width) == tuple(size):
        return pictures.float()
    if mode == "area" and (height, width) == (2 * size[0], 2 * size[1]):  # in under half the time
        rows = torch.add(*pictures.float().unflatten(-2, (-1, 2)).unbind(-2))
        return torch.add(*rows.unflatten(-1, (-1, 2)).unbind(-1)).div_(4)
    taps = {"area": _area, "bilinear": _bilinear, "bicubic": _bicubic}[mode]
    return separable(pictures, (taps, height, size[0]), (taps, width, size[1]))


def separable(images: Tensor, down: Filter, across: Filter, cached: Callable = made_once) -> Tensor:
    """Filter (..., H, W) along each axis, in float32. Taps that lie past an edge read the edge.

    Each band is converted by itself, so a large photo in float16 is never held whole in float32.
    """
    rows, row_bands = cached(_bands, down, images.shape[-2], like=images)
    columns, column_bands = cached(_bands, across, images.shape[-1], like=images)
    planes = images[..., rows, columns]
    planes = planes.reshape(-1, *planes.shape[-2:])
    with torch.autocast(images.device.type, enabled=False):
        # Across is the slower way, so it is taken where there are fewer rows.
        if sum(weights.shape[1] for _, weights in row_bands) < planes.shape[1]:
            planes = _across(_down(planes, row_bands), column_bands)
        else:
            planes = _down(_across(planes, column_bands), row_bands)
    return planes.view(*images.shape[:-2], *planes.shape[1:])


def overlaps(starts: np.ndarray, ends: np.ndarray) -> Taps:
    """The pixels under each interval, and the length that the interval covers of each."""
    first = np.floor(starts).astype(int)
    pixels = first[:, None] + np.arange(int(np.ceil(ends - first).max()))
    return pixels, (np.minimum(ends[:, None], pixels + 1) - np.maximum(starts[:, None], pixels)).clip(min=0)


def _across(planes: Tensor, bands: list[Band]) -> Tensor:
    parts = [planes[..., old].float() @ weights for old, weights in bands]
    return torch.cat(parts, dim=2) if len(parts) > 1 else parts[0]


def _down(planes: Tensor, bands: list[Band]) -> Tensor:
    parts = [weights.T.expand(planes.shape[0], -1, -1).bmm(planes[:, old].float()) for old, weights in bands]
    return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


def _bands(axis: Filter, available: int, device: torch.device) -> tuple[slice, list[Band]]:
    """The span of pixels that a filter reads, and its matrix in bands, which count from the start of that span."""
    sources, weights = axis[0](*axis[1:])
    sources = sources.clip(0, available - 1)
    span, bands = slice(int(sources.min()), int(sources.max()) + 1), []
    old, new = span.stop - span.start, len(sources)
    # A band makes up to 32 pixels, or 64 where it enlarges, and reads about 128 at most.
    width = min(64 if new > old else 32, max(8, 128 * new // old))
    short = _SHORT_ON_CPU if device.type == "cpu" else _SHORT_ON_GPU
    if max(old, new) <= short or torch.compiler.is_exporting():  # an export's time goes by its operations
        width = new
    for start in range(0, new, width):
        some = sources[start : start + width] - span.start
        first, last = int(some.min()), int(some.max())
        matrix = np.zeros((last + 1 - first, len(some)))
        np.add.at(matrix, (some - first, np.arange(len(some))[:, None]), weights[start : start + width])
        bands.append((slice(first, last + 1), torch.from_numpy(matrix.astype(np.float32)).to(device)))
    return span, bands


def _area(old: int, new: int) -> Taps:
    """The plain mean of every pixel that a new one touches, as in adaptive pooling."""
    edges = np.arange(new + 1) * old / new
    pixels, lengths = overlaps(np.floor(edges[:-1]), np.ceil(edges[1:]))
    return pixels, lengths / lengths.sum(1, keepdims=True)


def _bilinear(old: int, new: int) -> Taps:
    centres = (np.arange(new) + 0.5) * old / new
    return overlaps(centres - 0.5, centres + 0.5)


def _bicubic(old: int, new: int) -> Taps:
    """Keys's cubic, with a = −0.75."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    pixels = np.floor(centres).astype(int) + np.arange(-1, 3)
    gaps = np.abs(pixels - centres)
    near, far = (1.25 * gaps - 2.25) * gaps**2 + 1, -0.75 * (gaps - 1) * (gaps - 2) ** 2
    return pixels, np.where(gaps < 1, near, far)
