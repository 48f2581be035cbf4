"""Image files to float32 linear RGB, channels first, and back."""

from collections.abc import Iterable
from itertools import chain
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
    "holds_floats",
    "is_converted",
    "linear_to_srgb",
    "read_bits",
    "read_image",
    "read_photo",
    "read_profile",
    "srgb_to_linear",
    "tagged_space",
    "to_bytes",
    "write_image",
    "write_in_bands",
]

Encoding = Literal["auto", "linear", "srgb"]

#: A picture whose mean is above this is in other units, such as 0..255.
BRIGHTEST_MEAN = 2.0
_TIFF = (".tif", ".tiff")
FLOAT_SUFFIXES = (".exr", ".hdr", *_TIFF)
#: Large pictures are converted so many rows at a time, which spares memory and time.
_ROWS = 128
_LARGE = 2**23


def read_image(path: str | Path, encoding: Encoding = "auto") -> Tensor:
    """(3, H, W), upright, without alpha.

    `auto` goes by the file's profile or tags, and takes an untagged file of up to 8 bits as sRGB, and a deeper one
    as linear. `linear` gives the stored values unchanged, as masks and normals need. Colours that are stored
    premultiplied by their alpha, as in EXR, stay so: the image is over black.
    """
    return _read(Path(path), encoding, is_photo=False)[0]


def read_photo(
    path: str | Path, encoding: Encoding = "auto", *, compact: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Like `read_image`, but untagged integers are sRGB at any depth. With the alpha (1, H, W), if not opaque.

    The colours are straight, also where the file has them premultiplied by that alpha.
    With `compact`, a large file of 8 bits comes as float16, which holds all of its levels in half the memory.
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
    values, has_alpha, is_premultiplied = decode(path)
    space = SRGB if encoding == "srgb" else LINEAR
    if encoding == "auto":
        header = read_header(path)
        is_srgb = header.is_integer if is_photo else header.is_8_bit
        space = tagged_space(path, header) or (SRGB if is_srgb else LINEAR)
    channels = torch.from_numpy(values).permute(2, 0, 1)
    white = 255 if channels.dtype == torch.uint8 else 1
    alpha = (channels[-1:] / white).nan_to_num().clamp(0, 1) if has_alpha else None
    colours = channels[:3] if len(channels) >= 3 else channels[:1].expand(3, -1, -1)
    if is_photo and is_premultiplied and alpha is not None and alpha.min() < 1:
        colours, white = colours / (white * alpha.where(alpha > 0, 1)), 1
    is_large = compact and white == 255 and colours[0].numel() > _LARGE
    # Numpy asks for huge pages, which fill sooner than torch's.
    pixels = torch.from_numpy(np.empty(colours.shape, np.float16 if is_large else np.float32))
    is_tabled = white == 255 and space.profile is None and space.curve in ("srgb", "linear")
    levels = ColourSpace(space.curve).to_linear(torch.arange(256) / 255) if is_tabled else None
    for rows, band in zip(pixels.split(_ROWS, 1), colours.split(_ROWS, 1), strict=True):
        if levels is not None:
            light = levels.index_select(
                0, band.to(torch.int32, memory_format=torch.contiguous_format).flatten()
            )
            rows.copy_(ColourSpace("linear", space.primaries).to_linear(light.view(band.shape)))
        elif not band.isfinite().all():
            raise RelightError(f"{path} holds pixels that are NaN or infinite. Repair or remove it.")
        else:
            rows.copy_(space.to_linear(band / white))
    return pixels, alpha if alpha is not None and alpha.min() < 1 else None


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


def read_profile(path: Path) -> bytes | None:
    """The ICC profile that a photo's 8-bit result can keep: an 8-bit file's, if it is that of an RGB display."""
    header = read_header(path)
    return header.profile if header.is_8_bit and (header.profile or b"")[12:20] == b"mntrRGB " else None


def read_bits(path: Path) -> int:
    """The depth of a photo's result as a TIFF: 8 or 16 bits for a photo of integers, and 32 for one of floats."""
    header = read_header(path)
    return 8 if header.is_8_bit else 16 if header.is_integer else 32


def holds_floats(path: Path, bits: int) -> bool:
    """Whether `write_in_bands` stores linear light in such a file, and so keeps what is brighter than white."""
    return path.suffix.lower() in FLOAT_SUFFIXES and (bits == 32 or path.suffix.lower() not in _TIFF)


def write_image(
    path: str | Path,
    image: Tensor,
    *,
    alpha: Tensor | None = None,
    profile: bytes | None = None,
    signed: bool | str = False,
) -> None:
    """Write linear (C, H, W) for `read_image` to read back: EXR, HDR and TIFF as floats, others as sRGB.

    Where the format can, `alpha` (1, H, W) is kept, and an ICC `profile` takes the place of sRGB. The colours
    are given straight, and EXR stores them premultiplied. A `signed` file has a software tag.
    An older file stays until the new one is whole.
    """
    write_in_bands(Path(path), [image], image.shape[1], alpha=alpha, profile=profile, signed=signed)


def write_in_bands(
    path: Path,
    bands: Iterable[Tensor],
    height: int,
    *,
    alpha: Tensor | None = None,
    profile: bytes | None = None,
    exif: Exif | None = None,
    bits: int = 32,
    signed: bool | str = False,
) -> None:
    """`write_image` for a picture that comes as bands (C, rows, W) from the top down, which spares memory.

    A TIFF has so many `bits`: 8 or 16 in sRGB, or 32 as linear floats.
    """
    suffix, bands = path.suffix.lower(), iter(bands)
    first, is_float = next(bands), holds_floats(path, bits)
    channels, _, width = first.shape
    kind: type = np.float32 if is_float else np.uint16 if suffix in _TIFF and bits == 16 else np.uint8
    alpha = alpha if suffix in (".png", ".webp", ".exr", *_TIFF) else None
    profile = (
        profile
        if kind == np.uint8 and suffix in (".png", ".webp", ".jpg", ".jpeg", *_TIFF) and channels == 3
        else None
    )
    pixels: np.ndarray = np.empty((height, width, channels + (alpha is not None)), kind)
    top = 0
    for band in chain([first], bands):
        if kind == np.uint8:
            values = to_bytes(band, profile)
        else:
            values = (band.float() if is_float else (65535 * linear_to_srgb(band.float())).round()).permute(
                1, 2, 0
            )
        pixels[top : top + len(values), :, :channels] = values.numpy(force=True)
        top += len(values)
    if alpha is not None:
        opacity = alpha[0].numpy(force=True)
        pixels[..., -1] = opacity if is_float else (np.iinfo(pixels.dtype).max * opacity).round()
        if suffix == ".exr":
            pixels[..., :-1] *= pixels[..., -1:]
    save_pixels(path, pixels, profile=profile, exif=exif, signed=signed)
