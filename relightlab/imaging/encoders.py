"""Writing image files whole or not at all, with their EXIF data and software tag."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from relightlab.errors import RelightError
from relightlab.imaging.decoders import open_image
from relightlab.imaging.exif import describing, set_attributes
from relightlab.utils.files import replacing

#: How the tag of a result begins. Data that the library writes, such as a rendered capture, is not signed.
SOFTWARE = "relightlab"
_HDR_START = b"#?RADIANCE\n"
#: These are encoded in memory: when a write fails, OpenImageIO's encoders for them hang, exit or say nothing.
_PILLOW_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"format": "PNG", "compress_type": zlib.Z_RLE},  # on photos, several times faster and no larger
    ".jpg": {"format": "JPEG", "quality": 98},
    ".jpeg": {"format": "JPEG", "quality": 98},
    ".webp": {"format": "WEBP", "quality": 100},
    ".bmp": {"format": "BMP"},
}


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`replacing`, with one message for a full disk and its like."""
    try:
        with replacing(path) as scratch:
            yield scratch
    except OSError as error:
        raise _unwritable(path, error.strerror or str(error)) from error


def save_pixels(
    path: Path,
    pixels: np.ndarray,
    *,
    profile: bytes | None = None,
    exif: Image.Exif | None = None,
    signed: bool | str = False,
    tagged_linear: bool = False,
) -> None:
    """Store (H, W, C) integers or floats as they are, in the format of the path's suffix.

    BMP and HDR hold no `exif`, and only EXR can be `tagged_linear`. A text as `signed` is the software tag.
    """
    suffix, tag = path.suffix.lower(), SOFTWARE if signed is True else signed or ""
    exif = describing(exif, pixels.shape[:2], is_srgb=pixels.dtype.kind == "u" and profile is None)
    if not suffix or oiio.ImageOutput.create(suffix[1:]) is None:
        oiio.geterror()
        raise RelightError(f"{path} has no suffix of a format that is written. Use .png or .exr.")
    with writing(path) as scratch:
        if suffix in _PILLOW_OPTIONS:
            scratch.write_bytes(_encoded(path, pixels, profile, exif, tag))
            return
        buffer = oiio.ImageBuf(pixels)
        spec = buffer.specmod()
        spec["oiio:UnassociatedAlpha"] = int(pixels.shape[2] in (2, 4))
        set_attributes(spec, exif)
        if tag:
            spec["Software"] = tag
        if profile is not None:
            spec.attribute("ICCProfile", f"uint8[{len(profile)}]", np.frombuffer(profile, np.uint8))
        if pixels.dtype == np.uint16:  # which would be read as linear without a tag
            spec["Exif:ColorSpace"] = 1
        if tagged_linear:
            spec["colorInteropID"] = "lin_rec709_scene"
        scratch.touch()  # which names the cause of a folder that cannot be written
        if not buffer.write(str(scratch), fileformat=suffix[1:]):
            raise _unwritable(path, buffer.geterror().replace(str(scratch), str(path)))
        if not _is_whole(scratch):  # OpenImageIO does not report a failure of its last write
            raise _unwritable(path, "the file came out cut off")
        if tag and suffix == ".hdr":
            scratch.write_bytes(scratch.read_bytes().replace(_HDR_START, _HDR_START + _line(tag), 1))


def _line(tag: str) -> bytes:
    """The tag as HDR's header has it. BMP has no tags, so there it follows the pixels, where readers ignore it."""
    return f"SOFTWARE={tag}\n".encode()


def pillow_tags(exif: Image.Exif, tag: str) -> dict[str, Any]:
    """The options with which Pillow saves the EXIF data, its print resolution, and the software tag if there is one."""
    options: dict[str, Any] = {"pnginfo": PngInfo()}
    if tag:
        options["pnginfo"].add_text("Software", tag)
        exif[ExifTags.Base.Software] = tag
    if ExifTags.Base.XResolution in exif:
        options["dpi"] = exif[ExifTags.Base.XResolution], exif[ExifTags.Base.YResolution]
    return options | ({"exif": exif} if exif else {})


def _encoded(path: Path, pixels: np.ndarray, profile: bytes | None, exif: Image.Exif, tag: str) -> bytes:
    suffix, file = path.suffix.lower(), io.BytesIO()
    try:
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        image.save(file, icc_profile=profile, **_PILLOW_OPTIONS[suffix], **pillow_tags(exif, tag))
    except (OSError, TypeError, ValueError) as error:
        raise RelightError(f"{path} cannot hold this image ({error}). Choose another format.") from error
    if tag and suffix == ".bmp":
        file.write(_line(tag))
    return file.getvalue()


def _is_whole(path: Path) -> bool:
    try:
        with open_image(path) as file:
            values = file.read_image(oiio.UINT8)
            return not file.geterror() and values is not None
    except RelightError:
        return False


def _unwritable(path: Path, cause: str) -> RelightError:
    return RelightError(
        f"{path} cannot be written ({' '.join(cause.split())}). Check the folder and its free space."
    )
