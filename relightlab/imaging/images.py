"""Image files to float32 linear RGB, channels first, and back."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from PIL.Image import Exif
from torch import Tensor

from relightlab.errors import RelightError, suggest
from relightlab.imaging.colour import (
    LINEAR,
    SRGB,
    ColourSpace,
    from_profile,
    linear_to_srgb,
    srgb_to_linear,
    to_profile,
)
from relightlab.imaging.decoders import Header, decode, read_header
from relightlab.imaging.encoders import save_pixels

__all__ = [
    "BRIGHTEST_MEAN",
    "FLOAT_SUFFIXES",
    "Encoding",
    "is_converted",
    "linear_to_srgb",
    "read_image",
    "read_photo",
    "srgb_to_linear",
    "stored_bits",
    "tagged_space",
    "to_bytes",
    "to_linear",
    "write_bands",
    "write_image",
]

Encoding = Literal["auto", "linear", "srgb"]

#: An image whose mean is above this is in other units, such as 0..255.
BRIGHTEST_MEAN = 2.0
_TIFF = (".tif", ".tiff")
FLOAT_SUFFIXES = (".exr", ".hdr", *_TIFF)
_WITH_ALPHA = (".png", ".webp", ".exr", *_TIFF)
_WITH_PROFILE = (".png", ".webp", ".jpg", ".jpeg", *_TIFF)
#: Large images are converted so many rows at a time, which spares memory and time.
_ROWS = 128
_LARGE = 2**23


def read_image(path: str | Path, encoding: Encoding = "auto") -> Tensor:
    """Read an image file as linear RGB, upright and without its alpha.

    Colours that are stored premultiplied by their alpha, as in EXR, stay so, which gives the image over black.

    Args:
        path: The file.
        encoding: `auto` goes by the file's profile or tags. It takes an untagged file of up to 8 bits as sRGB, and
            a deeper one as linear. `linear` gives the stored values, as masks and normals need. `srgb` forces sRGB.

    Returns:
        The image, (3, H, W) in float32.

    Example:
        >>> from relightlab.data import read_image
        >>> image = read_image("photo.jpg")
        >>> len(image), image.dtype
        (3, torch.float32)
    """
    return _read(Path(path), encoding, is_photo=False)[0]


def read_photo(
    path: str | Path, encoding: Encoding = "auto", *, compact: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Read a photo as linear RGB, together with its alpha.

    Args:
        path: The file.
        encoding: As for `read_image`, except that `auto` takes untagged integers as sRGB at any depth.
        compact: Return a large 8-bit file as float16, which holds all of its levels in half the memory.

    Returns:
        The colours (3, H, W), which are never premultiplied, and the alpha (1, H, W), or None if it is opaque.

    Example:
        >>> from relightlab.data import read_photo
        >>> photo, alpha = read_photo("photo.jpg")
        >>> len(photo), alpha
        (3, None)
    """
    return _read(Path(path), encoding, is_photo=True, compact=compact)


def is_converted(path: Path) -> bool:
    """Whether the file's tags make `read_image` give other values than its depth alone would. Reads the header."""
    try:
        header = read_header(path)
        return tagged_space(path, header) not in (None, SRGB if header.is_8_bit else LINEAR)
    except RelightError:  # reading its pixels will say what is wrong
        return False


def tagged_space(path: Path, header: Header) -> ColourSpace | None:
    """The colour space that a file's header names."""
    try:
        space = header.space if header.profile is None else from_profile(header.profile)
        if space is not None:
            space.to_linear(torch.ones(3, 1, 1))
    except RuntimeError as error:  # from Little CMS
        raise RelightError(
            f"{path} has a damaged colour profile. Save it again, or set the encoding to srgb or linear."
        ) from error
    return space


def _read(
    path: Path, encoding: Encoding, is_photo: bool, compact: bool = False
) -> tuple[Tensor, Tensor | None]:
    if encoding not in get_args(Encoding):
        raise RelightError(f"There is no encoding `{encoding}`. {suggest(encoding, get_args(Encoding))}")
    values, is_premultiplied = decode(path)
    if values.dtype.kind == "f" and not np.isfinite(values[..., :3]).all():
        raise RelightError(f"{path} holds pixels that are NaN or infinite. Repair or remove it.")
    space = SRGB if encoding == "srgb" else LINEAR
    if encoding == "auto":
        header = read_header(path)
        is_srgb = header.is_integer if is_photo else header.is_8_bit
        space = tagged_space(path, header) or (SRGB if is_srgb else LINEAR)
    return to_linear(values, space, is_premultiplied and is_photo, compact)


def to_linear(
    values: np.ndarray, space: ColourSpace, unpremultiply: bool = False, compact: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Turn stored values (H, W, C) into linear RGB (3, H, W), and the alpha (1, H, W) unless it is opaque.

    The channels are grey or RGB, and then the alpha if there is one. `compact` is that of `read_photo`.
    """
    if values.dtype != np.uint8:
        values = values / np.float32(65535) if values.dtype.kind == "u" else np.asarray(values, np.float32)
    channels = torch.from_numpy(values).permute(2, 0, 1)
    white = 255 if channels.dtype == torch.uint8 else 1
    alpha = (channels[-1:] / white).nan_to_num().clamp(0, 1) if len(channels) in (2, 4) else None
    alpha = alpha if alpha is not None and alpha.min() < 1 else None
    colours = channels[:3] if len(channels) >= 3 else channels[:1].expand(3, -1, -1)
    if unpremultiply and alpha is not None:
        colours = colours / (white * alpha.where(alpha > 0, 1))
    is_large = compact and colours.dtype == torch.uint8 and colours[0].numel() > _LARGE
    pixels = torch.empty(colours.shape, dtype=torch.float16 if is_large else torch.float32)
    for rows, band in zip(pixels.split(_ROWS, 1), colours.split(_ROWS, 1), strict=True):
        rows.copy_(space.to_linear(band))
    return pixels, alpha


def to_bytes(image: Tensor, profile: bytes | None = None) -> Tensor:
    """Linear (C, H, W) → (H, W, C) of uint8, in sRGB or under an RGB `profile`."""
    result = image.new_empty((*image.shape[1:], len(image)), dtype=torch.uint8)
    space = SRGB if profile is None else from_profile(profile)
    for rows, band in zip(result.split(_ROWS), image.detach().split(_ROWS, 1), strict=True):
        if profile is not None and space.curve != "srgb":
            levels = to_profile(band.float().cpu(), profile).mul_(255).to(band.device)
        else:
            band = band if space == SRGB else space.in_primaries(band.clamp(0, 1))
            # `linear_to_srgb` in place, and with exp and log, which are several times faster than a power.
            curve = band.float().clamp(0.0031308, 1).log_().div_(2.4).exp_().mul_(1.055 * 255)
            levels = curve.sub_(0.055 * 255).clamp_(max=band * (12.92 * 255)).clamp_(min=0)
        torch.stack(levels.round_().byte().unbind(), dim=2, out=rows)
    return result


def stored_bits(path: Path, tiff_bits: int = 32) -> int:
    """The depth in which this file is written: 32 bits are linear floats, and 8 or 16 are integers in sRGB."""
    suffix = path.suffix.lower()
    return tiff_bits if suffix in _TIFF else 32 if suffix in FLOAT_SUFFIXES else 8


def write_image(
    path: str | Path,
    image: Tensor,
    *,
    alpha: Tensor | None = None,
    profile: bytes | None = None,
    signed: bool | str = False,
) -> None:
    """Write a linear image so that `read_image` reads it back. An older file stays until the new one is whole.

    Args:
        path: The file. EXR, HDR and TIFF hold floats, and other formats hold 8 bits in sRGB.
        image: Linear light, (C, H, W).
        alpha: An alpha (1, H, W), which is kept if the format can hold it. EXR stores the colours premultiplied.
        profile: An ICC profile, which takes the place of sRGB if the format can hold it.
        signed: Whether the file gets a software tag, or the text of that tag.

    Example:
        >>> import torch
        >>> from relightlab.data import read_image, write_image
        >>> write_image("bright.exr", torch.full((3, 4, 4), 2.5))
        >>> read_image("bright.exr").max()
        tensor(2.5000)
    """
    path, profile = Path(path), profile if len(image) == 3 else None
    write_bands(path, [image], stored_bits(path), alpha=alpha, profile=profile, signed=signed)


def write_bands(
    path: Path,
    bands: Iterable[Tensor],
    bits: int,
    *,
    alpha: Tensor | None = None,
    profile: bytes | None = None,
    exif: Exif | None = None,
    signed: bool | str = False,
) -> None:
    """`write_image` for an image that comes as bands (C, rows, W) from the top down, which spares memory."""
    suffix = path.suffix.lower()
    profile = profile if bits == 8 and suffix in _WITH_PROFILE else None
    pixels = np.concatenate([_quantised(band, bits, profile) for band in bands])
    if alpha is not None and suffix in _WITH_ALPHA:
        opacity = alpha[0, ..., None].numpy(force=True)
        opacity = opacity if bits == 32 else (opacity * (2**bits - 1)).round()
        pixels = np.dstack([pixels * opacity if suffix == ".exr" else pixels, opacity.astype(pixels.dtype)])
    save_pixels(path, pixels, profile=profile, exif=exif, signed=signed)


def _quantised(band: Tensor, bits: int, profile: bytes | None) -> np.ndarray:
    if bits == 8:
        return to_bytes(band, profile).numpy(force=True)
    values = band.float() if bits == 32 else (65535 * linear_to_srgb(band.float())).round().to(torch.uint16)
    return values.permute(1, 2, 0).contiguous().numpy(force=True)
