"""Colour spaces, and the way from each to linear RGB with sRGB's primaries. Little CMS does the colorimetry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import imagecodecs
import numpy as np
import torch
from torch import Tensor

#: A transfer function by name, or the exponent of a power law.
Curve = Literal["linear", "srgb", "pq", "hlg"] | float

_D65 = (0.3127, 0.329)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_SMPTE_C = (0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
#: The x and y of red, green, blue and white.
REC709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, *_D65)
# By the code points of ITU-T H.273, which video, HEIC, AVIF and PNG share. Other curves are shown like sRGB.
_PRIMARIES = {
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06, *_D65),
    6: (*_SMPTE_C, *_D65),
    7: (*_SMPTE_C, *_D65),
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *_D65),
    11: (*_P3, 0.314, 0.351),
    12: (*_P3, *_D65),
}
_CURVES: dict[int, Curve] = {4: 2.2, 5: 2.8, 8: "linear", 16: "pq", 17: 2.6, 18: "hlg"}
#: In cd/m²: the white of a shirt or of paper in an HDR image, by ITU-R BT.2408. It becomes 1.
_HDR_WHITE = 203


def srgb_to_linear(values: Tensor) -> Tensor:
    """Decode sRGB values to linear light.

    Args:
        values: A tensor of any shape, from 0 to 1.

    Returns:
        Linear values of the same shape.

    Example:
        >>> import torch
        >>> from relightlab.data import srgb_to_linear
        >>> srgb_to_linear(torch.tensor([0.0, 0.5, 1.0]))
        tensor([0.0000, 0.2140, 1.0000])
    """
    return torch.where(
        values <= 0.04045, values / 12.92, ((values.clamp(min=0.04045) + 0.055) / 1.055) ** 2.4
    )


def linear_to_srgb(values: Tensor) -> Tensor:
    """Encode linear light with the sRGB curve.

    Args:
        values: A tensor of any shape. It is first clamped to the range from 0 to 1.

    Returns:
        sRGB values of the same shape, from 0 to 1.

    Example:
        >>> import torch
        >>> from relightlab.data import linear_to_srgb
        >>> linear_to_srgb(torch.tensor([0.0, 0.18, 2.0]))
        tensor([0.0000, 0.4614, 1.0000])
    """
    values = values.clamp(0, 1)
    return torch.where(
        values <= 0.0031308, values * 12.92, 1.055 * values.clamp(min=0.0031308) ** (1 / 2.4) - 0.055
    )


def fit_highlights(image: Tensor) -> Tensor:
    """Bring pixels past white into range with their hue: clipping red alone would turn bright skin yellow."""
    if image.max() <= 1:
        return image
    excess = image.amax(0, keepdim=True).clamp_(min=1)
    return (image / excess).lerp_(image.new_ones(()), 1 - excess.rsqrt())


@dataclass(frozen=True)
class ColourSpace:
    """A curve with primaries, or else an ICC profile."""

    curve: Curve = "linear"
    primaries: tuple[float, ...] = REC709
    profile: bytes | None = None

    def to_linear(self, values: Tensor) -> Tensor:
        """Convert (3, H, W) of bytes, or of floats from 0 to 1. Colours outside sRGB's gamut are clipped to it."""
        if values.dtype == torch.uint8 and self.curve == "srgb":  # a table is much faster than the power
            light = srgb_to_linear(torch.arange(256) / 255).index_select(0, values.flatten().int())
            return ColourSpace("linear", self.primaries).to_linear(light.view(values.shape))
        values = values / 255 if values.dtype == torch.uint8 else values
        if self.profile is not None:
            return _transform(values, self.profile, _linear_profile(REC709)).clamp_(min=0)
        light = _undo(self.curve, values)
        if self.primaries == REC709:
            return light
        return torch.einsum("ij,jhw->ihw", _to_rec709(self.primaries), light).clamp_(min=0)

    def in_primaries(self, light: Tensor) -> Tensor:
        """Linear (3, H, W), from sRGB's primaries to these."""
        return torch.einsum("ij,jhw->ihw", _to_rec709(self.primaries).inverse().to(light), light)


LINEAR, SRGB = ColourSpace("linear"), ColourSpace("srgb")


def from_primaries(curve: Curve, primaries: Sequence[float] | None) -> ColourSpace:
    """Files round their numbers, so what is nearly sRGB's is taken for it."""
    is_rec709 = primaries is None or np.allclose(primaries, REC709, rtol=0, atol=1e-3)
    return ColourSpace(curve, REC709 if is_rec709 else tuple(primaries or ()))


def from_code_points(primaries: int, transfer: int) -> ColourSpace:
    return ColourSpace(_CURVES.get(transfer, "srgb"), _PRIMARIES.get(primaries, REC709))


@lru_cache(maxsize=16)
def from_profile(profile: bytes) -> ColourSpace:
    """The space of an ICC profile. sRGB, linear sRGB and Display P3 are recognised, since they convert faster."""
    space, levels = ColourSpace(profile=profile), torch.linspace(0, 1, 16)
    is_grey = profile[16:20] == b"GRAY"
    colours = (levels.expand(3, -1) if is_grey else torch.cartesian_prod(levels, levels, levels).T)[:, None]
    light = space.to_linear(colours)
    for usual in (SRGB, LINEAR, ColourSpace("srgb", _PRIMARIES[12])):
        if torch.allclose(light, usual.to_linear(colours), rtol=0.01, atol=1.5e-3):
            return usual
    return space


def to_profile(image: Tensor, profile: bytes) -> Tensor:
    """Linear (3, H, W) → the values, 0 to 1, that stand for it under an RGB profile."""
    return _transform(image.clamp(0, 1), _linear_profile(REC709), profile).clamp_(0, 1)


def _undo(curve: Curve, values: Tensor) -> Tensor:
    """PQ and HLG are as in ITU-R BT.2100, the latter on its reference display of 1,000 cd/m²."""
    if curve == "linear":
        return values
    if curve == "srgb":
        return srgb_to_linear(values)
    values = values.clamp(min=0)
    if curve == "pq":
        root = values.clamp(max=1) ** (1 / 78.84375)
        share = ((root - 0.8359375).clamp(min=0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        return share * (10_000 / _HDR_WHITE)
    if curve == "hlg":
        bright = (((values - 0.55991073) / 0.17883277).exp() + 0.28466892) / 12
        scene = torch.where(values <= 0.5, values.square() / 3, bright)
        luminance = torch.einsum("c,chw->hw", torch.tensor([0.2627, 0.678, 0.0593]), scene)
        return scene * luminance**0.2 * (1000 / _HDR_WHITE)
    return values**curve


@lru_cache(maxsize=16)
def _linear_profile(primaries: tuple[float, ...]) -> bytes:
    points = np.pad(np.reshape(primaries, (4, 2)), ((0, 0), (0, 1)), constant_values=1).tolist()
    return imagecodecs.cms_profile(
        "rgb", primaries=[*points[0], *points[1], *points[2]], whitepoint=points[3], gamma=1.0
    )


@lru_cache(maxsize=16)
def _to_rec709(primaries: tuple[float, ...]) -> Tensor:
    return _transform(torch.eye(3)[:, None], _linear_profile(primaries), _linear_profile(REC709))[:, 0]


def _transform(values: Tensor, source: bytes, target: bytes) -> Tensor:
    is_grey = source[16:20] == b"GRAY"
    result = imagecodecs.cms_transform(
        (values[0] if is_grey else values.permute(1, 2, 0)).contiguous().numpy(),
        source,
        target,
        colorspace="gray" if is_grey else "rgb",
        planar=False,
        outcolorspace="rgb",
        outdtype=np.float32,
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    )
    return torch.from_numpy(result).reshape(*values.shape[1:], 3).permute(2, 0, 1)
