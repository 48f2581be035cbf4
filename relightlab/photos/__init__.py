"""Using a trained run on photos and videos. The names below are for Matting and Upsampler plugins."""

from relightlab.imaging.window import Window, regrid, rolled_window, whole
from relightlab.photos.default import default_model
from relightlab.photos.fields import feathering, headroom_of, resampled, smoothstep

__all__ = [
    "Window",
    "default_model",
    "feathering",
    "headroom_of",
    "regrid",
    "resampled",
    "rolled_window",
    "smoothstep",
    "whole",
]
