"""Blurring and resampling as a matrix product along each axis.

That is several times quicker on a CPU than torch's own kernels, above all in the gradient. It also runs for any
sizes on Apple GPUs and in ONNX, which adaptive pooling does not.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from relightlab.utils.constants import made_once

Mode = Literal["area", "bilinear", "bicubic"]
#: For each new pixel, the old ones that it is made of and their weights, both (new, taps).
Taps = tuple[np.ndarray, np.ndarray]
#: A run of old pixels, and its weights (old, new) in a run of new ones.
Band = tuple[slice, Tensor]

#: A side of up to so many pixels takes one product. A longer one takes one for each band, which skips most zeros.
_SHORT, _BAND = 64, 32


def resample(pictures: Tensor, size: Sequence[int], mode: Mode) -> Tensor:
    """What `F.interpolate` gives for (B, C, H, W), in float32."""
    if tuple(pictures.shape[2:]) == tuple(size):
        return pictures.float()
    if mode == "area" and tuple(pictures.shape[2:]) == (2 * size[0], 2 * size[1]):
        rows = torch.add(*pictures.float().unflatten(2, (-1, 2)).unbind(3))
        return torch.add(*rows.unflatten(3, (-1, 2)).unbind(4)).div_(4)
    return separable(pictures, size, _resampling, mode)


def separable(pictures: Tensor, size: Sequence[int], taps: Callable[..., Taps], kind: Hashable) -> Tensor:
    """(B, C, H, W) → (B, C, *size) in float32, by `taps(old, new, kind)` along each axis. Edges are repeated."""
    down, across = (
        made_once(_bands, taps, old, new, kind, like=pictures)
        for old, new in zip(pictures.shape[2:], size, strict=True)
    )
    with torch.autocast(pictures.device.type, enabled=False):
        planes = pictures.float().contiguous().flatten(0, 1)
        planes = _joined([planes[..., old] @ weights for old, weights in across], dim=2)
        count = planes.shape[0]
        planes = _joined(
            [weights.T.expand(count, -1, -1).bmm(planes[:, old]) for old, weights in down], dim=1
        )
    return planes.unflatten(0, pictures.shape[:2])


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


def _bands(taps: Callable[..., Taps], old: int, new: int, kind: Hashable, device: torch.device) -> list[Band]:
    sources, weights = taps(old, new, kind)
    sources, bands = sources.clip(0, old - 1), []
    is_whole = max(old, new) <= _SHORT or torch.compiler.is_exporting()  # whose time goes by the operations
    width = new if is_whole else min(2 * _BAND, max(_BAND, _BAND * new // old))
    for start in range(0, new, width):
        some = sources[start : start + width]
        first, last = int(some.min()), int(some.max())
        matrix = np.zeros((last + 1 - first, len(some)), np.float32)
        np.add.at(matrix, (some - first, np.arange(len(some))[:, None]), weights[start : start + width])
        bands.append((slice(first, last + 1), torch.from_numpy(matrix).to(device)))
    return bands


def _resampling(old: int, new: int, mode: Mode) -> Taps:
    cells = np.arange(new)[:, None]
    if mode == "area":
        sources = cells * old // new + np.arange(old // new + 2)
        overlaps = sources * new < (cells + 1) * old
        return sources, overlaps / overlaps.sum(1, keepdims=True)
    centres = (cells + 0.5) * old / new - 0.5
    sources = np.floor(centres).astype(int) + np.arange(-1, 3)
    gaps = np.abs(sources - centres)
    if mode == "bilinear":
        return sources, (1 - gaps).clip(min=0)
    near, far = (1.25 * gaps - 2.25) * gaps**2 + 1, -0.75 * (gaps - 1) * (gaps - 2) ** 2
    return sources, np.where(gaps < 1, near, far)  # Keys's cubic, with a = −0.75
