"""Carries any model's render to full size, as the ratio of the new light's render to that of the photo's own."""

import torch
from torch import Tensor

from relightlab.photos.crops import FaceCrop
from relightlab.photos.detail import EdgeGuide, blur
from relightlab.photos.shadows import Shadows
from relightlab.physics import luminance

#: Renders are blurred by so many of their pixels before they are divided: the photo has the finer detail.
_SOFTENING = 0.7


class RatioTransfer:
    """`floor` (3, h, w) is added to the render of the photo's light, so that its darkest pixels say nothing."""

    def __init__(self, crop: FaceCrop, floor: Tensor) -> None:
        self.window, self.encoded, self.tone = crop.window, crop.encoded, crop.tone / crop.gain
        self._before = blur(crop.rebuilt, _SOFTENING) + floor
        self._guide = EdgeGuide(crop.picture / crop.gain, crop.window, 1.0, float(1 / crop.gain.mean()))
        light = luminance(self._before) / luminance(blur(crop.frontal, _SOFTENING) + crop.dark)
        self._shadows = Shadows(crop, light[None])

    def __call__(self, render: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        """The change of light on the crop's grid, and the fields (9, h, w) that make the face."""
        ratio = (blur(render, _SOFTENING) + floor) / self._before
        return ratio, torch.cat([*self._guide.sides(ratio), render])

    def weights(self, pixels: Tensor, rows: slice) -> Tensor:
        """The factor on each field, for the photo's `pixels` in these rows of the window's region."""
        trust, own = self._shadows.shares(pixels, rows)
        trusted = pixels * trust
        bright = trusted * self._guide.brightness(pixels, rows)
        return torch.cat([trusted - bright, bright, own])
