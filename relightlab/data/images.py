"""Image files to float32 linear RGB, channels first, and back."""

from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
import OpenImageIO as oiio
import torch
from PIL import ImageOps
from PIL.AvifImagePlugin import AvifImageFile
from torch import Tensor

from relightlab.errors import RelightError

Encoding = Literal["auto", "linear", "srgb"]

MAX_PIXELS = 100_000_000


def srgb_to_linear(values: Tensor) -> Tensor:
    return torch.where(
        values <= 0.04045, values / 12.92, ((values.clamp(min=0.04045) + 0.055) / 1.055) ** 2.4
    )


def linear_to_srgb(values: Tensor) -> Tensor:
    """Clamps to 0..1 first."""
    values = values.clamp(0, 1)
    return torch.where(
        values <= 0.0031308, values * 12.92, 1.055 * values.clamp(min=0.0031308) ** (1 / 2.4) - 0.055
    )


def read_image(path: str | Path, encoding: Encoding = "auto") -> Tensor:
    """(3, H, W), upright, without alpha. `auto` takes up to 8 bits as sRGB, and more as linear."""
    path = Path(path)
    # OpenImageIO's wheels have no AVIF decoder.
    values, eight_bit = _decode_avif(path) if path.suffix.lower() == ".avif" else _decode(path)
    pixels = torch.from_numpy(values).permute(2, 0, 1)
    pixels = pixels[:3] if len(pixels) >= 3 else pixels[:1].expand(3, -1, -1)
    if not pixels.isfinite().all():
        raise RelightError(f"{path} holds pixels that are NaN or infinite. Repair or remove it.")
    if encoding == "srgb" or (encoding == "auto" and eight_bit):
        pixels = srgb_to_linear(pixels)
    return pixels.contiguous()


def _decode(path: Path) -> tuple[np.ndarray, bool]:
    """The display window as (H, W, C) floats, black where it has no data, and whether the file has 8 bits."""
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), hints)  # not ImageBuf, which hides that a JPEG is cut off
    if file is None:
        raise _unreadable(path, oiio.geterror())
    with closing(file):
        header = oiio.ImageSpec(file.spec())
        _check_size(path, header.width, header.height)
        _check_size(path, header.full_width, header.full_height)
        if header.deep or header.depth > 1:
            raise RelightError(f"{path} is a deep or volume image. Flatten it.")
        values = file.read_image(0, 0, 0, min(3, header.nchannels), oiio.FLOAT)
        if values is None or file.has_error:
            raise _unreadable(path, file.geterror())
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
    return np.asarray(image.get_pixels(oiio.FLOAT)), header.format.size() == 1


def _decode_avif(path: Path) -> tuple[np.ndarray, bool]:
    """Pillow gives 8 bits, also for a file of 10 or 12."""
    try:
        with AvifImageFile(path) as image:
            _check_size(path, *image.size)
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"), np.float32) / 255, True
    except (OSError, SyntaxError, RuntimeError, ValueError) as error:
        raise _unreadable(path, str(error)) from error


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise RelightError(f"{path} is {width}×{height}, past the limit of {MAX_PIXELS:,} pixels. Shrink it.")


def _unreadable(path: Path, cause: str) -> RelightError:
    return RelightError(f"{path} is not a readable image ({' '.join(cause.split())}). Replace or remove it.")


def write_image(path: str | Path, image: Tensor) -> None:
    """Write linear (C, H, W) for `read_image` to read back: EXR, HDR and TIFF as floats, others as sRGB."""
    if Path(path).suffix.lower() in (".exr", ".hdr", ".tif", ".tiff"):
        pixels = image.float()
    else:
        pixels = (linear_to_srgb(image) * 255).round().byte()
    buffer = oiio.ImageBuf(pixels.permute(1, 2, 0).contiguous().cpu().numpy())
    if not buffer.write(str(path)):
        raise RelightError(f"{path} cannot be written ({buffer.geterror().strip()}).")
