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
FLOAT_SUFFIXES = (".exr", ".hdr", ".tif", ".tiff")
#: Large pictures are converted so many rows at a time, which spares memory and time.
_ROWS = 128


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
    return read_with_alpha(path, encoding)[0]


def read_with_alpha(path: str | Path, encoding: Encoding = "auto") -> tuple[Tensor, Tensor | None]:
    """Like `read_image`, and the alpha (1, H, W) of a file that is not opaque everywhere."""
    path = Path(path)
    # OpenImageIO's wheels have no AVIF decoder.
    values, has_alpha = _decode_avif(path) if path.suffix.lower() == ".avif" else _decode(path)
    eight_bit = values.dtype == np.uint8
    channels = torch.from_numpy(values).permute(2, 0, 1)
    alpha = (channels[-1:] / (255 if eight_bit else 1)).nan_to_num().clamp(0, 1) if has_alpha else None
    colours = channels[:3] if len(channels) >= 3 else channels[:1].expand(3, -1, -1)
    pixels, levels = torch.empty(colours.shape), torch.arange(256) / 255
    levels = levels if encoding == "linear" else srgb_to_linear(levels)
    for rows, band in zip(pixels.split(_ROWS, 1), colours.split(_ROWS, 1), strict=True):
        if eight_bit:
            rows.copy_(torch.from_numpy(levels.numpy().take(band.numpy())))
        elif not rows.copy_(band).isfinite().all():
            raise RelightError(f"{path} holds pixels that are NaN or infinite. Repair or remove it.")
        elif encoding == "srgb":
            rows.copy_(srgb_to_linear(rows))
    return pixels, alpha if alpha is not None and alpha.min() < 1 else None


def _decode(path: Path) -> tuple[np.ndarray, bool]:
    """The display window as (H, W, C) bytes or floats, black where it has no data, and if C ends in alpha."""
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), hints)  # not ImageBuf, which hides that a JPEG is cut off
    if file is None:
        raise _unreadable(path, oiio.geterror())
    with closing(file):
        header = oiio.ImageSpec(file.spec())
        check_size(path, header.width, header.height)
        check_size(path, header.full_width, header.full_height)
        if header.deep or header.depth > 1:
            raise RelightError(f"{path} is a deep or volume image. Flatten it.")
        has_alpha = header.alpha_channel == (1 if header.nchannels == 2 else 3)
        kind = oiio.UINT8 if header.format.size() == 1 else oiio.FLOAT
        values = file.read_image(0, 0, 0, min(3 + has_alpha, header.nchannels), kind)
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
    return np.asarray(image.get_pixels(kind)), has_alpha


def _decode_avif(path: Path) -> tuple[np.ndarray, bool]:
    """Pillow gives 8 bits, also for a file of 10 or 12."""
    try:
        with AvifImageFile(path) as image:
            check_size(path, *image.size)
            upright = ImageOps.exif_transpose(image).convert("RGBA" if image.mode == "RGBA" else "RGB")
            return np.array(upright), upright.mode == "RGBA"
    except (OSError, SyntaxError, RuntimeError, ValueError) as error:
        raise _unreadable(path, str(error)) from error


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise RelightError(f"{path} is {width}×{height}, past the limit of {MAX_PIXELS:,} pixels. Shrink it.")


def _unreadable(path: Path, cause: str) -> RelightError:
    return RelightError(f"{path} is not a readable image ({' '.join(cause.split())}). Replace or remove it.")


def to_bytes(image: Tensor) -> Tensor:
    """Linear (C, H, W) → sRGB (H, W, C) of uint8."""
    result = image.new_empty((*image.shape[1:], len(image)), dtype=torch.uint8)
    for rows, band in zip(result.split(_ROWS), image.detach().split(_ROWS, 1), strict=True):
        # `linear_to_srgb` in place, and with exp and log, which are several times faster than a power.
        curve = band.float().clamp(0.0031308, 1).log_().div_(2.4).exp_().mul_(1.055 * 255).sub_(0.055 * 255)
        levels = curve.clamp_(max=band * (12.92 * 255)).clamp_(min=0).round_().byte()
        torch.stack(levels.unbind(), dim=2, out=rows)
    return result


def read_profile(path: Path) -> bytes | None:
    """The ICC profile of an 8-bit RGB file. Its pixels are read as sRGB, so their result needs the same profile."""
    if (file := oiio.ImageInput.open(str(path))) is None:
        oiio.geterror()
        return None
    with closing(file):
        stored = file.spec().getattribute("ICCProfile") if file.spec().format.size() == 1 else None
    profile = b"" if stored is None else bytes(stored)
    return profile if profile[16:20] == b"RGB " else None


def write_image(
    path: str | Path,
    image: Tensor,
    *,
    alpha: Tensor | None = None,
    profile: bytes | None = None,
    suffix: str | None = None,
) -> None:
    """Write linear (C, H, W) for `read_image` to read back: EXR, HDR and TIFF as floats, others as sRGB.

    `alpha` (1, H, W) and an ICC `profile` are kept where the format can. `suffix` stands in for the path's.
    """
    suffix = (suffix or Path(path).suffix).lower()
    alpha = alpha if suffix in (".png", ".webp", ".exr", ".tif", ".tiff") else None
    if suffix in FLOAT_SUFFIXES:
        pixels = (image if alpha is None else torch.cat([image, alpha])).float().permute(1, 2, 0)
    elif alpha is None:
        pixels = to_bytes(image)
    else:
        pixels = torch.cat([to_bytes(image), (255 * alpha[0, ..., None]).round().byte()], dim=2)
    buffer = oiio.ImageBuf(pixels.contiguous().cpu().numpy())
    buffer.specmod()["oiio:UnassociatedAlpha"] = int(alpha is not None)
    if suffix == ".png":  # Paeth's filter and run lengths: on photos, several times faster and no larger
        buffer.specmod()["png:filter"], buffer.specmod()["compression"] = 128, "rle"
    if profile and suffix not in FLOAT_SUFFIXES:
        buffer.specmod().attribute("ICCProfile", f"uint8[{len(profile)}]", np.frombuffer(profile, np.uint8))
    if not buffer.write(str(path), fileformat=suffix[1:]):
        raise RelightError(f"{path} cannot be written ({buffer.geterror().strip()}).")
