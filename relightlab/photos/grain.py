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
_EXPOSURE, _COLOUR = (0.35, 0.8), (0.1, 0.2)
#: A learned guess at the light's colour is timid, by about this factor.
_UNDERRATED = 1.4
#: From the logarithm of a colour to its warmth, and to how far it is from green towards magenta.
_HUES = torch.tensor([[1.0, 0.0, -1.0], [0.5, -1.0, 0.5]])
#: The least and the most of both that faces have in studio portraits: usually, and nearly always.
_USUAL, _POSSIBLE = torch.tensor([[[0.7, 0.12], [1.0, 0.22]], [[0.35, 0.0], [1.8, 0.45]]])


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
        tone, headroom = _skin_tone(crop), _headroom(F.adaptive_avg_pool2d(photo, 64))
        #: What the person is multiplied by, (3, 1, 1), and the rest, which may be bright already.
        self.correction = _correction(crop, tone, headroom, has_colour=bool((picture[0] != picture[2]).any()))
        spare = headroom / luminance(self.correction)
        self.backdrop_correction = self.correction * spare.clamp(max=1)
        self.tone = tone * self.correction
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


def _correction(crop: FaceCrop, tone: Tensor, headroom: Tensor, has_colour: bool) -> Tensor:
    """(3, 1, 1). A photo does not tell dim light from dark skin, so only a clear fault is corrected."""
    if "cast" not in crop.encoded:
        return torch.ones(3, 1, 1)
    cast = crop.encoded["cast"][0, :, None, None].cpu() - crop.gain.log()
    exposure = luminance(cast)
    gain = (-exposure * smoothstep(exposure.abs(), *_EXPOSURE)).exp()
    # A photo that has white in it may be lit from behind, or well exposed: go half of the way.
    gain = gain.minimum((gain * headroom).sqrt()).minimum(_headroom(crop.picture * crop.mask / crop.gain))
    # Light skin is no fault, so a face is darkened only if it comes near to burning out.
    gain = gain.maximum(1 - smoothstep(crop.mean(crop.picture / crop.gain).max(), 0.55, 0.75))
    if not has_colour:
        return gain.expand(3, 1, 1)
    guess = (exposure - cast) * _UNDERRATED * smoothstep((cast - exposure).norm(), *_COLOUR)
    skin = (crop.mean(crop.frontal * tone) + 1e-6).log()
    now, guessed = _HUES @ skin.flatten(), _HUES @ (skin + guess).flatten()
    # The guess may move the skin's hue towards the usual ones, and no farther.
    wanted = guessed.clamp(now.minimum(_USUAL[1]), now.maximum(_USUAL[0])).clamp(*_POSSIBLE)
    wanted[1] = wanted[1].maximum(
        (now[1] + 0.3 * (now[0] - wanted[0])).minimum(_USUAL[1, 1])
    )  # or it turns green
    colour = (torch.linalg.pinv(_HUES) @ (wanted - now))[:, None, None]
    return gain * (colour - luminance(colour)).exp()


def _headroom(picture: Tensor) -> Tensor:
    """The most that it can be brightened before more than specks burn out."""
    return (1 / (picture.amax(0).quantile(0.99) + 1e-6)).clamp(min=1)
