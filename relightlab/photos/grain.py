"""Carries the render of a model that takes the photo's light out itself to full size."""

import torch
from torch import Tensor

from relightlab.imaging.window import Box, Window, cut, rolled_window
from relightlab.interfaces.layers import Layers
from relightlab.photos.crops import FaceCrop
from relightlab.photos.detail import blur, smoothstep
from relightlab.photos.temporal import eased, is_alike, steadied
from relightlab.physics import luminance

#: The model is shown the photo's own pixels, up to so many times its training size.
_FINEST = 3
#: In a video, the model sees a face on every so many frames, and sooner where the face changes quickly.
_EVERY = 3
#: As a share of the face's brightness: what is darker is noise, not grain.
_NOISE = 0.02
#: The cheeks' centres from the face's, and their radius, in sides of its box.
_CHEEK, _CHEEK_RADIUS = (0.24, 0.08), 0.055


class GrainTransfer:
    """result = render · tone · (photo / the photo as the model saw it) ^ grain.

    The render is the picture, so nothing of the old light is multiplied back in. `tone` gives it the colour of
    the photo's lit skin under a frontal lamp. In a video, `previous` is the same face's in the last frame.
    """

    def __init__(
        self, crop: FaceCrop, photo: Tensor, floor: Tensor, previous: "GrainTransfer | None"
    ) -> None:
        coarse = crop.window
        scale = min(max(coarse.box.height / coarse.size[0], 1), _FINEST)
        size = round(scale * coarse.size[0]), round(scale * coarse.size[1])
        if previous and abs(previous.window.size[0] / size[0] - 1) < 0.15:
            size = previous.window.size
        self.window: Window = rolled_window(coarse.box, size, coarse.picture, coarse.roll)
        picture = self.window.cut(photo)
        self._shown: Tensor = steadied(previous._shown, picture) if previous else picture
        self._size, self._before, self._gain = coarse.size, blur(crop.picture, 1.0) + floor, crop.gain
        self._noise = _NOISE * crop.mean(luminance(crop.picture / crop.gain)[None]) + 1e-6
        self.encoded: Layers
        self._key: Tensor
        self._age: int
        if previous and previous._age + 1 < _EVERY and is_alike(previous._key, self._shown):
            self.encoded, self._key, self._age = previous.encoded, previous._key, previous._age + 1
        else:
            self.encoded = crop.model.encode((self._shown * crop.gain)[None].clamp_(0, 1), crop.source)
            self._key, self._age = self._shown, 0
        self._measured_tone: Tensor = previous._measured_tone if previous and crop.age else skin_tone(crop)
        self.tone: Tensor = eased(previous.tone, self._measured_tone) if previous else self._measured_tone
        self._factor = self.tone
        if self._age:  # what has moved since the model last saw the face, such as lips and eyelids
            self._factor = (
                ((self._shown + self._noise) / (self._key + self._noise)).clamp_(0.2, 5).mul_(self.tone)
            )
        grain = self.encoded["grain"][0].cpu() if "grain" in self.encoded else torch.ones(1, *size)
        self._fields = torch.cat([picture + self._noise, grain])

    def __call__(self, render: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        """The change of light on the crop's grid, and the field (3, h, w) that makes the face."""
        render = render * self._factor
        small = cut(render, Box(0, 0, render.shape[2], render.shape[1]), self._size)
        return (blur(small * self._gain, 1.0) + floor) / self._before, render

    def weights(self, pixels: Tensor, rows: slice) -> Tensor:
        """The factor on that field, for the photo's `pixels` in these rows of the window's region."""
        seen, grain = self.window.spread(self._fields, rows).split([3, 1])
        return (pixels + self._noise).div_(seen).log_().mul_(grain).exp_()


def skin_tone(crop: FaceCrop) -> Tensor:
    """(3, 1, 1): the photo's colour over the frontal render's, on the cheeks and wherever the face is well lit."""
    x, y = crop.face_places
    cheeks = (-((x.abs() - _CHEEK[0]) ** 2 + (y - _CHEEK[1]) ** 2) / (2 * _CHEEK_RADIUS**2)).exp()
    lit = blur(luminance(crop.picture)[None], 2.0) / (blur(luminance(crop.frontal)[None], 2.0) + crop.dark)
    # In half profile, one cheek's place is beside the face.
    skin = crop.skin * (crop.encoded["face_mask"][0].cpu() ** 4 + 1e-4 if "face_mask" in crop.encoded else 1)
    well_lit = ((skin * lit**3).sum() + 1e-12) / ((skin * lit**2).sum() + 1e-9)
    weights = skin * (cheeks + 0.005) * (smoothstep(lit / well_lit, 0.35, 0.7) + 1e-3)
    weights *= smoothstep(crop.picture.amax(0), 0.98, 0.85) + 0.02  # burnt-out skin has lost its colour
    seen, drawn = ((each * weights).sum((1, 2), keepdim=True) for each in (crop.picture, crop.frontal))
    tone = seen / (drawn + 1e-12)
    # A face that is turned away is dim under a frontal lamp, which is no reason to burn its lit side out.
    most = 1.15 * crop.picture.amax(0)[crop.radius[0] < 0.9].quantile(0.99)
    brightest = (tone * crop.encoded.get("albedo", crop.frontal[None])[0].cpu()).amax(0)
    return tone / crop.gain / ((brightest * skin).sum() / skin.sum() / (most + 1e-9)).clamp(min=1)
