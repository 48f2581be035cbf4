"""Image files to float32 linear RGB, channels first, and back."""

from pathlib import Path
from typing import Literal

import numpy as np
import OpenImageIO as oiio
import torch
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


def read_image(path: Path, encoding: Encoding = "auto") -> Tensor:
    """(3, H, W), upright, without alpha. `auto` takes files of up to 8 bits as sRGB and deeper ones as linear."""
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    image = oiio.ImageBuf(str(path), 0, 0, hints)
    header = image.nativespec()
    if header.width * header.height > MAX_PIXELS:
        raise RelightError(
            f"{path} is {header.width}×{header.height}, past the limit of {MAX_PIXELS:,} pixels. Shrink it."
        )
    eight_bit = header.format.size() == 1
    if image.has_error or not image.read(0, 0, True, oiio.FLOAT) or image.has_error:
        cause = " ".join(image.geterror().split())
        raise RelightError(f"{path} is not a readable image ({cause}). Replace or remove it.")
    if image.orientation != 1:
        image = oiio.ImageBufAlgo.reorient(image)
    pixels = torch.from_numpy(np.atleast_3d(image.get_pixels(oiio.FLOAT))).permute(2, 0, 1)
    pixels = pixels[:3] if len(pixels) >= 3 else pixels[:1].expand(3, -1, -1)
    if not pixels.isfinite().all():
        raise RelightError(f"{path} holds pixels that are NaN or infinite. Repair or remove it.")
    if encoding == "srgb" or (encoding == "auto" and eight_bit):
        pixels = srgb_to_linear(pixels)
    return pixels.contiguous()


def write_image(path: Path, image: Tensor) -> None:
    """Write linear (C, H, W) so that `read_image` gives it back: EXR, HDR and TIFF as floats, others as sRGB."""
    if path.suffix.lower() in (".exr", ".hdr", ".tif", ".tiff"):
        pixels = image.float()
    else:
        pixels = (linear_to_srgb(image) * 255).round().byte()
    buffer = oiio.ImageBuf(pixels.permute(1, 2, 0).contiguous().cpu().numpy())
    if not buffer.write(str(path)):
        raise RelightError(f"{path} cannot be written ({buffer.geterror().strip()}).")
