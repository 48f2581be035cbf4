"""Using a trained run on photos and videos. The names below are for Matting and Upsampler plugins."""

from relightlab.imaging.window import Window, regrid, rolled_window, whole
from relightlab.photos.fields import blur, feathering, smoothstep

__all__ = ["Window", "blur", "feathering", "regrid", "rolled_window", "smoothstep", "whole"]
