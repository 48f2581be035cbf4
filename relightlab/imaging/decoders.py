"""Image files as they are stored: their upright values, and what their headers say about colour."""

# Annotations that held OpenImageIO's types would make it report a leak when Python exits.
from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import OpenImageIO as oiio
import pi_heif
from PIL import Image, ImageCms, ImageOps
from PIL.AvifImagePlugin import AvifImageFile
from PIL.ExifTags import Base
from PIL.Image import Exif
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import ChunkStream

from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB, ColourSpace, Curve, from_code_points, from_primaries
from relightlab.imaging.exif import HEIC_SUFFIXES, flagged_profile

MAX_PIXELS = 100_000_000
_CHANNELS = (1, 3, 4)
#: The warnings of libjpeg that mean lost pixels. Its others are about harmless departures from the standard.
_LOST_PIXELS = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
_DECODER_ERRORS = (
    *(OSError, EOFError, SyntaxError, RuntimeError, ValueError, IndexError),
    *(struct.error, Image.DecompressionBombError),
)


class Header(NamedTuple):
    """The `profile` comes before the `space` that other tags name. An untagged file has neither."""

    is_8_bit: bool
    is_integer: bool
    profile: bytes | None = None
    space: ColourSpace | None = None


def read_header(path: Path) -> Header:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        kind = open_array(path).dtype
        return Header(kind.itemsize == 1, kind.kind != "f")
    if suffix in (".avif", *HEIC_SUFFIXES):
        return _heif_header(path)
    with open_image(path) as file:
        spec = file.spec()
        is_integer = spec.format.basetype not in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)
        profile, colours = _usable(spec.getattribute("ICCProfile")), spec.get_int_attribute("Exif:ColorSpace")
        if code_points := spec.getattribute("CICP"):
            return Header(spec.format.size() == 1, is_integer, None, from_code_points(*code_points[:2]))
        # OpenImageIO's own `oiio:ColorSpace` is a guess for most formats: it calls an untagged PNG sRGB.
        if file.format_name() == "png":
            space = _png_space(path)
        elif file.format_name() == "openexr":
            space = _exr_space(spec)
        else:
            space = SRGB if is_integer and (colours == 1 or _has_cmyk_profile(file)) else None
        if profile is None and space is None and is_integer and colours:
            profile = flagged_profile(path)
        return Header(spec.format.size() == 1, is_integer, profile, space)


def read_orientation(path: Path) -> tuple[int, tuple[int, int]]:
    """The EXIF orientation, 1 to 8, by which `decode` turns the image, and its (H, W) before that."""
    if path.suffix.lower() in HEIC_SUFFIXES:
        with reading(path):
            heif, exif = pi_heif.open_heif(path), Exif()
            exif.load(heif.info.get("exif") or b"")
        tag, (width, height) = exif.get(Base.Orientation, 1), heif.size
        shape = (width, height) if tag in (5, 6, 7, 8) else (height, width)
    else:
        with open_image(path) as file:
            spec = file.spec()
            tag, shape = spec.get_int_attribute("Orientation", 1), (spec.height, spec.width)
    return tag if tag in range(1, 9) else 1, shape


def decode(path: Path) -> tuple[np.ndarray, bool]:
    """Return the upright values (H, W, C), and whether the colours are premultiplied by an alpha.

    The channels are grey or RGB, and then the alpha if there is one.
    """
    suffix = path.suffix.lower()
    if suffix == ".npy":
        with reading(path):
            return np.array(open_array(path)), False
    if suffix == ".avif":  # OpenImageIO's wheels have no decoder for AVIF or HEIC
        with reading(path), AvifImageFile(path) as image:  # Pillow gives 8 bits, also for 10 or 12
            check_size(path, *image.size)
            return from_pillow(image), False
    if suffix in HEIC_SUFFIXES:
        with reading(path):
            heif = pi_heif.open_heif(path, convert_hdr_to_8bit=False)
            check_size(path, *heif.size)
            return np.atleast_3d(np.array(heif)), heif.premultiplied_alpha
    return _decode_window(path)


def from_pillow(image: Image.Image) -> np.ndarray:
    """The upright values: RGB, RGBA or deep grey. CMYK becomes sRGB, by its profile if it has one."""
    image, profile = ImageOps.exif_transpose(image), image.info.get("icc_profile") or b""
    if image.mode == "CMYK" and profile[16:20] == b"CMYK":
        image = ImageCms.ImageCmsTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")),
            "CMYK",
            "RGB",
        ).apply(image)
    if image.mode.startswith(("I;16", "F")):
        return np.array(image)
    return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def open_array(path: Path) -> np.ndarray:
    """A .npy image as (H, W, C), of which only the header has been read."""
    with reading(path):
        stored = np.lib.format.open_memmap(path, mode="r")
    values = stored[..., None] if stored.ndim == 2 else stored
    values = values[0] if values.ndim == 4 and len(values) == 1 else values
    if values.ndim == 3 and values.shape[2] not in _CHANNELS:
        values = values.transpose(1, 2, 0)
    if not is_image(values):
        raise RelightError(
            f"{path} holds {stored.dtype} of shape {stored.shape}, which is no image. Save floats, uint8 or "
            "uint16 as (H, W), (H, W, 3) or (3, H, W)."
        )
    check_size(path, values.shape[1], values.shape[0])
    return values


def is_image(values: np.ndarray) -> bool:
    """Whether the array is (H, W, C) of floats, booleans, uint8 or uint16, and is grey, RGB or RGBA."""
    is_known = values.dtype.kind in "fb" or (values.dtype.kind == "u" and values.itemsize <= 2)
    return is_known and values.size > 0 and values.ndim == 3 and values.shape[2] in _CHANNELS


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise RelightError(f"{path} is {width}×{height}, past the limit of {MAX_PIXELS:,} pixels. Shrink it.")


def _has_cmyk_profile(file: oiio.ImageInput) -> bool:
    """OpenImageIO turns CMYK into RGB without a look at the profile."""
    model = file.spec().get_string_attribute(f"{file.format_name()}:ColorSpace")
    return model in ("CMYK", "YCbCrK") and file.spec().getattribute("ICCProfile") is not None


def _decode_window(path: Path) -> tuple[np.ndarray, bool]:
    """The display window, black where it has no data."""
    with open_image(path) as file:
        header = oiio.ImageSpec(file.spec())
        check_size(path, header.width, header.height)
        check_size(path, header.full_width, header.full_height)
        if header.deep or header.depth > 1:
            raise RelightError(f"{path} is a deep or volume image. Flatten it.")
        has_alpha = header.alpha_channel == (1 if header.nchannels == 2 else 3)
        is_straight = header.get_int_attribute("oiio:UnassociatedAlpha")
        is_premultiplied = file.format_name() in ("openexr", "tiff") and not is_straight
        kind = oiio.UINT8 if header.format.size() == 1 else oiio.FLOAT
        values = file.read_image(0, 0, 0, (1 if header.nchannels < 3 else 3) + has_alpha, kind)
        problem, is_jpeg = file.geterror(), file.format_name() == "jpeg"
        if values is None or (problem and not is_jpeg) or _LOST_PIXELS.search(problem):
            raise _unreadable(path, problem)
        # libjpeg gives only its first warning, so Pillow has to tell whether the file is also cut off.
        if problem or _has_cmyk_profile(file):
            with reading(path), (JpegImageFile if is_jpeg else Image.open)(path) as again:
                return from_pillow(again), False
    if header.roi == header.roi_full and header.get_int_attribute("Orientation", 1) == 1:
        return values, is_premultiplied
    image = oiio.ImageBuf(values)
    if header.roi != header.roi_full:
        shared = oiio.intersection(header.roi, header.roi_full)
        if shared.width <= 0 or shared.height <= 0:
            raise RelightError(f"{path} has no pixels inside its display window. Export it again.")
        image.set_origin(header.x, header.y)
        image = oiio.ImageBufAlgo.cut(image, header.roi_full)
    image.orientation = header.get_int_attribute("Orientation", 1)
    if image.orientation != 1:
        image = oiio.ImageBufAlgo.reorient(image)
    return np.asarray(image.get_pixels(kind)), is_premultiplied


def _heif_header(path: Path) -> Header:
    is_avif = path.suffix.lower() == ".avif"
    with reading(path):
        info = pi_heif.open_heif(path).info
    codes = info.get("nclx_profile")
    space = from_code_points(codes["color_primaries"], codes["transfer_characteristics"]) if codes else SRGB
    # AVIF's encoders write sRGB's code points unasked, so those say nothing.
    is_tagged = not is_avif or space != SRGB
    return Header(
        is_avif or info["bit_depth"] == 8,
        True,
        _usable(info.get("icc_profile")),
        space if is_tagged else None,
    )


def _png_space(path: Path) -> ColourSpace | None:
    chunks = {}
    with reading(path), path.open("rb") as file:
        file.seek(8)
        stream = ChunkStream(file)
        while (chunk := stream.read())[0] != b"IDAT":
            name, start, length = chunk
            chunks[name] = file.read(min(length, 32))
            file.seek(start + length + 4)
        if b"sRGB" in chunks:
            return SRGB
        if not any(chunks.get(b"gAMA", b"")):
            return None
        gamma = 100_000 / struct.unpack(">I", chunks[b"gAMA"])[0]
        points = [n / 100_000 for n in struct.unpack(">8I", chunks[b"cHRM"])] if b"cHRM" in chunks else None
    # Programs write 2.2 for sRGB, whose curve the chunk cannot hold.
    curve: Curve = "srgb" if abs(gamma - 2.2) < 0.03 else "linear" if abs(gamma - 1) < 0.01 else gamma
    return from_primaries(curve, points and points[2:] + points[:2])


def _exr_space(spec: oiio.ImageSpec) -> ColourSpace | None:
    name = spec.get_string_attribute("colorInteropID")
    if name in ("", "data", "unknown"):
        primaries = spec.getattribute("chromaticities")
        return from_primaries("linear", primaries) if primaries else None
    if name == "lin_rec709_scene":
        return LINEAR
    curves: dict[str, Curve] = {"srgb": "srgb", "g18": 1.8, "g22": 2.2, "g24": 2.4, "pq": "pq", "hlg": "hlg"}
    primaries = oiio.ColorConfig.default_colorconfig().get_chromaticities(name)
    return from_primaries(curves.get(name.partition("_")[0], "linear"), primaries)


def _usable(stored: bytes | np.ndarray | None) -> bytes | None:
    """The decoders turn CMYK into RGB, which its profile then no longer describes."""
    profile = b"" if stored is None else bytes(stored)
    return profile if profile[16:20] in (b"RGB ", b"GRAY") else None


@contextmanager
def open_image(path: Path) -> Iterator[oiio.ImageInput]:
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), hints)  # not ImageBuf, which hides that a JPEG is cut off
    if file is None:
        raise _unreadable(path, oiio.geterror())
    with closing(file):
        yield file


@contextmanager
def reading(path: Path, kind: str = "image") -> Iterator[None]:
    """Turn whatever a decoder raises for a damaged file into one message."""
    try:
        yield
    except _DECODER_ERRORS as error:
        raise _unreadable(path, str(error), kind) from error


def _unreadable(path: Path, cause: str, kind: str = "image") -> RelightError:
    return RelightError(f"{path} is not a readable {kind} ({' '.join(cause.split())}). Replace or remove it.")
