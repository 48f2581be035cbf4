"""Carries any model's render to full size, as the ratio of the new light's render to that of the photo's own."""

from torch import Tensor

from relightlab.photos.crops import FaceCrop
from relightlab.photos.detail import EdgeGuide, blur
from relightlab.photos.shadows import share_pixels
from relightlab.physics import luminance

#: Renders are blurred by so many of their pixels before they are divided: the photo has the finer detail.
_SOFTENING = 0.7


class RatioTransfer:
    """`floor` (3, h, w) is added to the render of the photo's light, so that its darkest pixels say nothing."""

    #: What the whole photo is multiplied by: nothing here corrects its exposure or colour.
    correction = backdrop_correction = 1.0

    def __init__(self, crop: FaceCrop, photo: Tensor, floor: Tensor) -> None:
        self.window, self.encoded, self.tone = crop.window, crop.encoded, crop.tone / crop.gain
        self._photo = photo[crop.window.region]
        self._before = blur(crop.rebuilt, _SOFTENING) + floor
        self._guide = EdgeGuide(photo, crop.window, 1.0, float(1 / crop.gain.mean()))
        light = luminance(self._before) / luminance(blur(crop.frontal, _SOFTENING) + crop.dark)
        self._trust, self._own = share_pixels(crop, photo, light[None])

    def __call__(self, render: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        """The change of light on the crop's grid, and the face in the window's region of the photo."""
        ratio = (blur(render, _SOFTENING) + floor) / self._before
        face = self._guide.enlarge(ratio).mul_(self._photo).mul_(self._trust)
        return ratio, face.addcmul_(self.window.spread(render), self._own)
