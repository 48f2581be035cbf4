"""Carries the render of a model that takes the photo's light out itself to full size."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.imaging.window import rolled_window
from relightlab.photos.crops import FaceCrop
from relightlab.photos.detail import blur, smoothstep
from relightlab.physics import luminance

#: The model is shown the photo's own pixels, up to so many times its training size.
_FINEST = 3
#: As a share of the face's brightness: what is darker is noise, not grain.
_NOISE = 0.02
#: The cheeks' centres from the face's, and their radius, in sides of its box.
_CHEEK, _CHEEK_RADIUS = (0.24, 0.08), 0.055
#: The logarithms of a fault of exposure, and of colour, that is left as it is and that is wholly corrected.
_EXPOSURE, _COLOUR = (0.35, 0.8), (0.1, 0.25)


class GrainTransfer:
    """result = render · tone · (photo / the photo as the model saw it) ^ grain.

    The render is the picture, so nothing of the old light is multiplied back in. `tone` gives it the colour of
    the photo's lit skin under a frontal lamp, less the fault that the model sees as the photo's `cast`.
    """

    def __init__(self, crop: FaceCrop, photo: Tensor, roll: float, floor: Tensor) -> None:
        model, coarse = crop.model, crop.window
        scale = min(max(coarse.box.height / coarse.size[0], 1), _FINEST)
        size = round(scale * coarse.size[0]), round(scale * coarse.size[1])
        self.window = rolled_window(coarse.box, size, coarse.picture, roll)
        picture = self.window.cut(photo)
        self.encoded = model.encode((picture * crop.gain)[None].clamp(0, 1), crop.source)
        #: What the whole photo is multiplied by, (3, 1, 1).
        self.correction = _correction(crop, photo)
        self.tone = _skin_tone(crop) * self.correction
        self._size, self._before = coarse.size, blur(crop.picture, 1.0) + floor
        self._gain = crop.gain
        noise = _NOISE * crop.mean(luminance(crop.picture / crop.gain)[None]) + 1e-6
        detail = (photo[self.window.region].clamp(min=0) + noise).div_(self.window.spread(picture + noise))
        if "grain" in self.encoded:
            detail.pow_(self.window.spread(self.encoded["grain"][0].cpu()))
        self._detail = detail.mul_(self.tone)

    def __call__(self, render: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        """The change of light on the crop's grid, and the face in the window's region of the photo."""
        small = F.adaptive_avg_pool2d(render, self._size) * self.tone * self._gain
        ratio = (blur(small, 1.0) + floor * self.correction) / self._before
        return ratio, self.window.spread(render).mul_(self._detail)


def _skin_tone(crop: FaceCrop) -> Tensor:
    """(3, 1, 1): the photo's colour over the frontal render's, on the cheeks and wherever the face is well lit."""
    x, y = crop.face_places
    cheeks = (-((x.abs() - _CHEEK[0]) ** 2 + (y - _CHEEK[1]) ** 2) / (2 * _CHEEK_RADIUS**2)).exp()
    lit = blur(luminance(crop.picture)[None], 2.0) / (blur(luminance(crop.frontal)[None], 2.0) + crop.dark)
    well_lit = (crop.mean(lit**3) + 1e-12) / (crop.mean(lit**2) + 1e-9)
    weights = crop.skin * (cheeks + 0.005) * (smoothstep(lit / well_lit, 0.35, 0.7) + 1e-3)
    seen, drawn = ((each * weights).sum((1, 2), keepdim=True) for each in (crop.picture, crop.frontal))
    return seen / (drawn + 1e-9) / crop.gain


def _correction(crop: FaceCrop, photo: Tensor) -> Tensor:
    """A photo does not tell dim light from dark skin, so only a clear fault is corrected."""
    if "cast" not in crop.encoded:
        return torch.ones(3, 1, 1)
    cast = crop.encoded["cast"][0, :, None, None].cpu() - crop.gain.log()
    exposure = luminance(cast)
    colour = (cast - exposure) * bool((photo[0] != photo[2]).any())
    exposure = exposure * smoothstep(exposure.abs(), *_EXPOSURE)
    return (-exposure - colour * smoothstep(colour.norm(), *_COLOUR)).exp()
