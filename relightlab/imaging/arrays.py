"""PIL images and numpy arrays as linear RGB, by the rules for a photo's file."""

import numpy as np
from PIL import Image
from torch import Tensor

from relightlab.errors import RelightError
from relightlab.imaging.colour import LINEAR, SRGB, from_profile
from relightlab.imaging.decoders import from_pillow, is_image
from relightlab.imaging.exif import flagged_profile
from relightlab.imaging.images import BRIGHTEST_MEAN, Encoding, to_linear

Array = Image.Image | np.ndarray


def from_array(image: Array, encoding: Encoding = "auto") -> tuple[Tensor, Tensor | None]:
    """(3, H, W), and the alpha (1, H, W) if it is not opaque. With `auto`, integers are sRGB and floats linear."""
    profile = None
    if isinstance(image, Image.Image):
        if image.mode != "CMYK":
            profile = image.info.get("icc_profile") or flagged_profile(image)
        image = from_pillow(image)
    values = image[..., None] if image.ndim == 2 else image
    if not is_image(values):
        raise RelightError(
            f"The array is {image.shape} of {image.dtype}. Pass (H, W, 3) of uint8, uint16 or floats."
        )
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and values.mean() <= BRIGHTEST_MEAN):
        raise RelightError(
            "An array of floats must be finite, with 1 as white. Divide it by 255, or pass uint8."
        )
    space = SRGB if encoding == "srgb" or (encoding == "auto" and values.dtype.kind == "u") else LINEAR
    if encoding == "auto" and profile:
        space = from_profile(profile) or space
    return to_linear(values.copy(), space)
