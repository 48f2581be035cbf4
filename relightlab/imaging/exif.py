"""The EXIF data that a result takes over from its photo."""

# Annotations that held OpenImageIO's types would make it report a leak when Python exits.
from __future__ import annotations

import struct
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
import pi_heif
from PIL import Image
from PIL.ExifTags import GPSTAGS, IFD, TAGS, Base
from PIL.Image import Exif

from relightlab.imaging.decoders import HEIC_SUFFIXES

#: Of the main directory. Its other tags describe the stored pixels, or hold XMP, IPTC and previews.
_KEPT = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright, Base.ImageDescription)
#: The standard tags of the camera's directory. Others are a maker's own.
_STANDARD = range(Base.ExposureTime, 0xA500)
_SUBJECT_AREA = 0x9214
#: Free-form notes, in which cameras also put their position; and what is untrue of the result's pixels.
_DROPPED = {
    *(
        Base.MakerNote,
        Base.UserComment,
        IFD.Interop,
        IFD.Exif,
        IFD.GPSInfo,
        Base.IPTCNAA,
        Base.ImageResources,
    ),
    *(
        Base.InterColorProfile,
        Base.SubjectLocation,
        _SUBJECT_AREA,
        Base.ComponentsConfiguration,
        Base.CFAPattern,
    ),
    *(Base.CompressedBitsPerPixel, Base.ImageUniqueID),
}
#: One JPEG segment must hold it all.
_LONGEST = 2000
_UNCALIBRATED = 0xFFFF
_OIIO_NAMES = {Base.ExifImageWidth: "PixelXDimension", Base.ExifImageHeight: "PixelYDimension"}


def read_exif(photo: Path | Image.Image | np.ndarray, location: bool = False) -> Exif:
    """The date, camera and author, and the GPS position only with `location`. Damaged data is left out."""
    kept = Exif()
    with (
        warnings.catch_warnings(),
        suppress(OSError, SyntaxError, ValueError, TypeError, KeyError, struct.error),
    ):
        warnings.simplefilter("ignore")  # Pillow's, about damaged data and large pictures
        main, camera, position = _directories(photo)
        found = Exif()
        found.update(_short({tag: main[tag] for tag in _KEPT if tag in main}))
        if camera := _short({tag: camera[tag] for tag in camera if tag in _STANDARD and tag not in _DROPPED}):
            found[IFD.Exif] = camera
        if location and position:
            found[IFD.GPSInfo] = _short(position)
        kept.load(found.tobytes())  # which proves that it can be written
    return kept


def describing(exif: Exif | None, size: tuple[int, ...], is_srgb: bool) -> Exif:
    """A copy whose orientation, size and colour space are those of an upright picture of (H, W)."""
    copy = Exif()
    if exif:
        copy.update({tag: exif.get_ifd(tag) if tag in tuple(IFD) else exif[tag] for tag in exif})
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
        ("", TAGS, {tag: exif[tag] for tag in _KEPT if tag in exif}),
        ("Exif:", TAGS | _OIIO_NAMES, exif.get(IFD.Exif, {})),
        ("GPS:", {tag: name.removeprefix("GPS") for tag, name in GPSTAGS.items()}, exif.get(IFD.GPSInfo, {})),
    ):
        for tag, value in tags.items():
            if tag not in names or isinstance(value, bytes):
                continue
            name = names[tag] if tag in (Base.ExposureTime, Base.FNumber) else prefix + names[tag]
            if isinstance(value, tuple):
                spec.attribute(name, f"float[{len(value)}]", tuple(map(float, value)))
            else:
                spec.attribute(name, value if isinstance(value, str | int) else float(value))


def _directories(photo: Path | Image.Image | np.ndarray) -> tuple[Mapping[int, Any], ...]:
    exif = Exif()
    if isinstance(photo, Image.Image):
        return _opened(photo.getexif())
    if isinstance(photo, Path) and photo.suffix.lower() in HEIC_SUFFIXES:
        exif.load(pi_heif.open_heif(photo).info.get("exif") or b"")
    elif isinstance(photo, Path) and photo.suffix.lower() in (".tif", ".tiff"):
        with photo.open("rb") as file:  # Pillow opens no TIFF of floats, but it reads any one's tags
            exif.load_from_fp(file)
            return _opened(exif)
    elif isinstance(photo, Path):
        with Image.open(photo) as picture:
            return _opened(picture.getexif())
    return _opened(exif)


def _opened(exif: Exif) -> tuple[Mapping[int, Any], ...]:
    return {tag: exif[tag] for tag in _KEPT if tag in exif}, exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)


def _short(tags: Mapping[int, Any]) -> dict[int, Any]:
    return {tag: value for tag, value in tags.items() if len(str(value)) <= _LONGEST}
