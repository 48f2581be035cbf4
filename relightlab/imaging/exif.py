"""The EXIF data that a result takes over from its photo."""

# Annotations that held OpenImageIO's types would make it report a leak when Python exits.
from __future__ import annotations

import struct
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pi_heif
from PIL import Image
from PIL.ExifTags import GPSTAGS, IFD, TAGS, Base, Interop
from PIL.Image import Exif

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
#: All that is kept of the main directory and of the camera's, as the manual lists it. Other tags can hold a
#: location, a caption, a serial number, the owner's name or the old pixels.
_MAIN = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
_CAMERA = (
    *(Base.ExifVersion, Base.DateTimeOriginal, Base.DateTimeDigitized),
    *(Base.OffsetTime, Base.OffsetTimeOriginal, Base.OffsetTimeDigitized),
    *(Base.SubsecTime, Base.SubsecTimeOriginal, Base.SubsecTimeDigitized),
    *(Base.LensMake, Base.LensModel, Base.FocalLength, Base.FocalLengthIn35mmFilm),
    *(Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.ExposureBiasValue),
    *(Base.ExposureProgram, Base.MeteringMode, Base.Flash, Base.WhiteBalance),
)
#: One JPEG segment must hold it all.
_LONGEST = 2000
_UNCALIBRATED = 0xFFFF
_INCH, _CENTIMETRE = 2, 3
_OIIO_NAMES = {Base.ExifImageWidth: "PixelXDimension", Base.ExifImageHeight: "PixelYDimension"}


class _Text(str):
    """Pillow reads EXIF text as Latin-1 and writes it as ASCII. This gives it the same bytes back."""

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode("latin-1", "replace")


def read_exif(photo: Path | Image.Image | np.ndarray, location: bool = False) -> Exif:
    """The date, camera, author and print resolution, and the GPS position only with `location`.

    Damaged data is left out.
    """
    with _despite_damage(), _opened(photo) as (exif, dpi):
        kept = Exif()
        kept.update(_only(_MAIN, exif) | _resolution(exif, dpi))
        if camera := _only(_CAMERA, exif.get_ifd(IFD.Exif)):
            kept[IFD.Exif] = camera
        if location and (position := _only(GPSTAGS, exif.get_ifd(IFD.GPSInfo))):
            kept[IFD.GPSInfo] = position
        kept.tobytes()  # which proves that it can be written
        return kept
    return Exif()


def flagged_profile(photo: Path | Image.Image) -> bytes | None:
    """Adobe RGB's profile, if the photo has the DCF flag that cameras write in place of embedding it."""
    with _despite_damage(), _opened(photo) as (exif, _):
        is_uncalibrated = exif.get_ifd(IFD.Exif).get(Base.ColorSpace) == _UNCALIBRATED
        if is_uncalibrated and exif.get_ifd(IFD.Interop).get(Interop.InteropIndex) == "R03":
            return imagecodecs.cms_profile("adobergb")
    return None


def describing(exif: Exif | None, size: tuple[int, ...], is_srgb: bool) -> Exif:
    """`read_exif`'s result with the orientation, size and colour space of an upright image of (H, W)."""
    copy = Exif()
    if exif:
        copy.update(exif)
        copy[Base.Orientation] = 1
        copy[IFD.Exif] = dict(copy.get(IFD.Exif, {})) | {
            Base.ExifImageHeight: size[0],
            Base.ExifImageWidth: size[1],
            Base.ColorSpace: 1 if is_srgb else _UNCALIBRATED,
        }
    return copy


def set_attributes(spec: oiio.ImageSpec, exif: Exif) -> None:
    """Hand the result of `describing` to OpenImageIO, which knows the tags by name and has no type for raw bytes."""
    for prefix, names, tags in (
        ("", TAGS, {tag: exif[tag] for tag in (*_MAIN, Base.XResolution, Base.YResolution) if tag in exif}),
        ("Exif:", TAGS | _OIIO_NAMES, exif.get(IFD.Exif, {})),
        ("GPS:", {tag: name.removeprefix("GPS") for tag, name in GPSTAGS.items()}, exif.get(IFD.GPSInfo, {})),
    ):
        for tag, value in tags.items():
            if isinstance(value, bytes):
                continue
            name = names[tag] if tag in (Base.ExposureTime, Base.FNumber) else prefix + names[tag]
            if isinstance(value, tuple):
                spec.attribute(name, f"float[{len(value)}]", tuple(map(float, value)))
            elif isinstance(value, str):
                spec.attribute(name, value.encode())
            else:
                spec.attribute(name, value if isinstance(value, int) else float(value))
    if Base.ResolutionUnit in exif:
        spec.attribute("ResolutionUnit", "in")
        spec.attribute("PixelAspectRatio", exif[Base.YResolution] / exif[Base.XResolution])


@contextmanager
def _despite_damage() -> Iterator[None]:
    with (
        warnings.catch_warnings(),
        suppress(OSError, SyntaxError, ValueError, TypeError, KeyError, struct.error),
    ):
        warnings.simplefilter("ignore")  # Pillow's, about damaged data and large images
        yield


@contextmanager
def _opened(photo: Path | Image.Image | np.ndarray) -> Iterator[tuple[Exif, tuple[float, ...] | None]]:
    """The photo's EXIF data, and the pixels per inch that its format stores beside that."""
    exif, dpi = Exif(), None
    with ExitStack() as files:
        if isinstance(photo, Path) and photo.suffix.lower() in HEIC_SUFFIXES:
            exif.load(pi_heif.open_heif(photo).info.get("exif") or b"")
        elif isinstance(photo, Path) and photo.suffix.lower() in (".tif", ".tiff"):
            # Pillow opens no TIFF of floats, but it reads any one's tags.
            exif.load_from_fp(files.enter_context(photo.open("rb")))
        elif not isinstance(photo, np.ndarray):
            image = files.enter_context(Image.open(photo)) if isinstance(photo, Path) else photo
            exif, dpi = image.getexif(), image.info.get("dpi")
        yield exif, dpi


def _only(wanted: Iterable[int], tags: Mapping[int, Any]) -> dict[int, Any]:
    short = {tag: tags[tag] for tag in wanted if tag in tags and len(str(tags[tag])) <= _LONGEST}
    return {tag: _Text(value) if isinstance(value, str) else value for tag, value in short.items()}


def _resolution(exif: Exif, dpi: tuple[float, ...] | None) -> dict[int, Any]:
    """The tags for the upright photo's pixels per inch, if it states any."""
    scale = {_INCH: 1, _CENTIMETRE: 2.54}.get(exif.get(Base.ResolutionUnit, _INCH), 0)
    dpi = dpi or tuple(scale * exif.get(tag, 0) for tag in (Base.XResolution, Base.YResolution))
    x, y = (
        round(float(each), 2) for each in (dpi[::-1] if exif.get(Base.Orientation) in (5, 6, 7, 8) else dpi)
    )
    is_stated = 1 < x < 2**16 and 1 < y < 2**16  # programs write 1 for none, and JPEG has 16 bits for it
    return {Base.XResolution: x, Base.YResolution: y, Base.ResolutionUnit: _INCH} if is_stated else {}
