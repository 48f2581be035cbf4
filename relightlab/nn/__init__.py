"""Networks and filters that plugins share."""

from relightlab.nn.filters import (
    feature_distance,
    filter_full,
    filter_valid,
    gaussian_blur,
    gaussian_window,
    masked_mean,
    planes_last,
)
from relightlab.nn.separable import resample
from relightlab.nn.unet import UNet, UNetDecoder, as_planes, pad_to_multiple
from relightlab.nn.weights import read_weights
from relightlab.utils.constants import constant

__all__ = [
    "UNet",
    "UNetDecoder",
    "as_planes",
    "constant",
    "feature_distance",
    "filter_full",
    "filter_valid",
    "gaussian_blur",
    "gaussian_window",
    "masked_mean",
    "pad_to_multiple",
    "planes_last",
    "read_weights",
    "resample",
]
