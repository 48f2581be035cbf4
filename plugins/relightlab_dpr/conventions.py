"""Between relightlab's colour and harmonics and DPR's, always in float32."""

import math

import torch
from torch import Tensor

from relightlab.nn import constant
from relightlab.physics import luminance

_Matrix = tuple[tuple[float, ...], ...]

_XYZ = torch.tensor(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_XYZ /= _XYZ.sum(1, keepdim=True)  # relative to white, so that grey has no chroma
_KNEE = 6 / 29

# DPR's axes are (X, Y, Z) = (x, −z, y). Each row is one of its harmonics in terms of ours.
_AXES = torch.zeros(9, 9)
_AXES[[0, 1, 2, 3, 4, 5, 7], [0, 2, 1, 3, 7, 5, 4]] = torch.tensor([1.0, -1, 1, 1, -1, -1, 1])
_AXES[6::2, 6::2] = torch.tensor([[-1, -math.sqrt(3)], [-math.sqrt(3), 1]]) / 2
#: A light of intensity 1 is π times the basis at its direction; the authors' weights expose well at 1 to 1.4 times.
_EXPOSURE = 1.2 / math.pi


def _rows(matrix: Tensor) -> _Matrix:
    return tuple(map(tuple, matrix.tolist()))


_TO_XYZ, _TO_RGB = _rows(_XYZ), _rows(_XYZ.inverse())
_TO_DPR_AXES, _FROM_DPR_AXES = _rows(_AXES), _rows(_AXES.T)


def _channel_matmul(matrix: _Matrix, values: Tensor) -> Tensor:
    """Multiply the channels of (B, C, ...) by a matrix."""
    with torch.autocast(values.device.type, enabled=False):
        return torch.einsum("dc,bc...->bd...", constant(matrix, values), values.float())


def _compress(xyz: Tensor) -> Tensor:
    return torch.where(xyz > _KNEE**3, xyz.clamp(min=_KNEE**3) ** (1 / 3), xyz / (3 * _KNEE**2) + 4 / 29)


def lightness_of(images: Tensor) -> Tensor:
    """CIE L* / 100.  Linear RGB (B, 3, H, W) → (B, 1, H, W)."""
    return 1.16 * _compress(_channel_matmul(_TO_XYZ[1:2], images)) - 0.16


def with_lightness(images: Tensor, lightness: Tensor) -> Tensor:
    """Linear RGB with that L* / 100 and the images' own a* and b*, clipped where the gamut ends."""
    f = _compress(_channel_matmul(_TO_XYZ, images))
    f = f - f[:, 1:2] + (lightness + 0.16) / 1.16  # a* and b* are differences of these three
    return _channel_matmul(_TO_RGB, torch.where(f > _KNEE, f**3, 3 * _KNEE**2 * (f - 4 / 29))).clamp(0, 1)


def to_dpr(harmonics: Tensor) -> Tensor:
    """(B, 27) → (B, 9). The light's colour is lost."""
    return _EXPOSURE * _channel_matmul(_TO_DPR_AXES, luminance(harmonics.unflatten(1, (3, 9)), dim=1))


def from_dpr(harmonics: Tensor) -> Tensor:
    """(B, 9) → white light, (B, 27)."""
    return _channel_matmul(_FROM_DPR_AXES, harmonics).repeat(1, 3) / _EXPOSURE
