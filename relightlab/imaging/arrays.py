"""PIL images and numpy arrays as linear RGB, by the rules for a photo's file."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB, from_profile
from relightlab.imaging.decoders import from_pillow
from relightlab.imaging.exif import flagged_profile
from relightlab.imaging.images import BRIGHTEST_MEAN, Encoding

Array = Image.Image | np.ndarray


def from_array(picture: Array, encoding: Encoding = "auto") -> tuple[Tensor, Tensor | None]:
    """(3, H, W), and the alpha (1, H, W) if it is not opaque. With `auto`, integers are sRGB and floats linear."""
    profile = None
    if isinstance(picture, Image.Image):
        if picture.mode != "CMYK":
            profile = picture.info.get("icc_profile") or flagged_profile(picture)
        picture = from_pillow(picture)
    values = picture[..., None] if picture.ndim == 2 else picture
    is_integer = values.dtype.kind == "u" and values.dtype.itemsize <= 2
    if (
        values.ndim != 3
        or values.shape[2] not in (1, 3, 4)
        or not (is_integer or values.dtype.kind in "fb")
        or not values.size
    ):
        raise RelightError(
            f"The array is {picture.shape} of {picture.dtype}. Pass (H, W, 3) of uint8, uint16 or floats."
        )
    white = np.iinfo(values.dtype).max if is_integer else 1
    channels = torch.from_numpy(np.ascontiguousarray(values, np.float32)).permute(2, 0, 1) / white
    if not (channels.isfinite().all() and channels.mean() <= BRIGHTEST_MEAN):
        raise RelightError(
            "An array of floats must be finite, with 1 as white. Divide it by 255, or pass uint8."
        )
    space = SRGB if encoding == "srgb" or (encoding == "auto" and is_integer) else LINEAR
    if encoding == "auto" and profile:
        space = from_profile(profile) or space
    alpha = channels[3:] if len(channels) == 4 and channels[3].min() < 1 else None
    return space.to_linear(channels[:3].expand(3, -1, -1).contiguous()), alpha
