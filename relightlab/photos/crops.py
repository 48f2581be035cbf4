"""The face as a model expects it: framed and coloured like its training pictures."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from relightlab.data.appearance import with_defaults
from relightlab.data.faces import Face, face_colour
from relightlab.imaging.window import Box, Window, rolled_window, upright
from relightlab.interfaces.methods import Encoder
from relightlab.model import Model
from relightlab.photos.detail import smoothstep
from relightlab.photos.estimate import fit_strengths
from relightlab.physics import FRONTAL, Lighting, direction, luminance

#: The lamps whose mix is taken for the photo's light: one at the camera, and rings 40° and 80° from it.
_PROBES = torch.cat(
    [
        torch.tensor([FRONTAL]),
        direction(torch.arange(6) * 60.0, 50.0)[:, [0, 2, 1]],
        direction(torch.arange(6) * 60.0 + 30, 10.0)[:, [0, 2, 1]],
    ]
)
#: A little ridge shares the photo's light among lamps that look alike, and keeps it steady in a video.
_RIDGE = 0.05
#: A face with less than this share of a frontal lamp's light says little about how light its skin is. A
#: fitted light is as strong as the face needs, so it is believed for longer than a given one.
_UNLIT, _UNLIT_IF_FITTED = 0.25, 0.05
#: The logarithm of a change in a face's mean colour after which it is measured anew.
_OTHER_LIGHT = 0.15


class FaceCrop:
    """A photo's face, upright and encoded once. Its lights, `source` too, are in the upright frame.

    Pictures are (3, h, w), in the model's colours: the photo's times `gain`.
    """

    def __init__(self, model: Model, photo: Tensor, found: Face, mask: Tensor, source: Tensor | None) -> None:
        self.model, self.source, self.has_one_lamp = model, source, source is not None
        look = with_defaults(model.appearance)
        self._framing, self._is_grey = look["face"], look["grey"]
        self.window = face_window(
            photo, found, look["face"], (model.size, round(model.size * look["aspect"]))
        )
        #: In a video, the number of frames since the model last measured this face's light and colour.
        self.age = 0
        (across, down), face = self.window.places(), upright(found.box, found.roll, self.window.picture)
        #: The x (1, w) and y (h, 1) from the face's centre, in sides of its box.
        self.face_places = x, y = (across - face.centre[0]) / face.side, (down - face.centre[1]) / face.side
        #: The distance from the face's centre, (1, h, w): 1 on its outline.
        self.radius = torch.hypot(x / 0.4, y / 0.52)[None]
        self.mask = self.window.cut(mask)
        #: Weights (1, h, w) that sum to 1 over the face.
        self.skin = smoothstep(self.radius, 1.0, 0.8) * (self.mask + 1e-3)
        self.skin /= self.skin.sum()
        picture, colour = self.window.cut(photo), face_colour(photo, found.box)
        if look["grey"]:
            picture, colour = luminance(picture).expand(3, -1, -1), luminance(colour, 0).expand(3)
        pixels = picture[:, self.radius[0] < 1]
        if takes_light_out(model):
            self.gain = torch.ones(3, 1, 1) / pixels.amax(0).quantile(0.98).clamp(min=1)
        else:
            self.gain = _gain(pixels, colour, torch.tensor(look["colour"]), source)
        self.picture = picture * self.gain
        shown = self.picture * self.mask if look["cut_out"] and not takes_light_out(model) else self.picture
        self.encoded = model.encode(shown[None].clamp(0, 1), source)
        probes = _PROBES if source is None else torch.stack([_PROBES[0], source / source.norm()])
        frames = model.one_light_frames(self.encoded, probes)[0].cpu()
        #: The model's render under a frontal light of intensity 1.
        self.frontal = frames[0]
        #: Its mean over the face, (1, 1, 1).
        self.brightness = self.mean(luminance(self.frontal)[None]) + 1e-4
        #: Darker pixels of a render say little about the light.
        self.dark = 0.04 * self.brightness
        strengths = self._fit(frames) if source is None else torch.tensor([0, source.norm()])
        #: The model's render under the photo's own light, which is `light`.
        self.rebuilt = torch.einsum("k,kchw->chw", strengths, frames)
        self.light = Lighting(probes[None], strengths[None, :, None].expand(-1, -1, 3))
        if source is None:
            # A photo does not tell its light's strength from its skin's lightness, so call that light 1.
            peak = ((_PROBES @ probes.T).clamp(min=0) @ strengths).max()
            self.light = Lighting(self.light.directions, self.light.weights / peak)
            self.rebuilt = self.rebuilt / peak
        seen, drawn = self.mean(self.picture) + 1e-4, self.mean(self.rebuilt) + 1e-4
        self._seen = seen
        floor = (_UNLIT if self.has_one_lamp else _UNLIT_IF_FITTED) * self.brightness
        #: Per channel, (3, 1, 1): what takes the model's pixels to the photo's skin tone.
        self.tone = seen * (1 + floor / luminance(seen)) / (drawn * (1 + floor / luminance(drawn)))

    def moved(self, photo: Tensor, found: Face, mask: Tensor) -> "FaceCrop | None":
        """The same face in a video's next frame, with all that was measured of it. None if its light has changed."""
        crop = copy.copy(self)
        crop.window, crop.age = face_window(photo, found, self._framing, self.window.size), self.age + 1
        crop.mask, picture = crop.window.cut(mask), crop.window.cut(photo)
        crop.picture = (luminance(picture) if self._is_grey else picture) * self.gain
        return (
            crop if ((crop.mean(crop.picture) + 1e-4) / self._seen).log().abs().max() < _OTHER_LIGHT else None
        )

    def mean(self, picture: Tensor) -> Tensor:
        """(C, 1, 1): over the face."""
        return (picture * self.skin).sum((1, 2), keepdim=True)

    def _fit(self, frames: Tensor) -> Tensor:
        """The strengths (K,) at which one-light frames (K, 3, h, w) add up to the face, none of them negative."""
        weights = self.skin.sqrt().flatten()
        columns, wanted = (luminance(each).flatten(-2) * weights for each in (frames, self.picture))
        return fit_strengths(columns.T, wanted, _RIDGE) + 1e-6


def takes_light_out(model: Model) -> bool:
    """Such a model is shown the photo's own colours, and its pixels at any size."""
    return any(isinstance(part, Encoder) and part.takes_light_out for part in model.parts.values())


def device_of(model: Model) -> torch.device:
    return next((each.device for each in (*model.parameters(), *model.buffers())), torch.device("cpu"))


def face_window(photo: Tensor, found: Face, framing: Sequence[float], size: tuple[int, int]) -> Window:
    """The upright crop in which the face has this `framing`: its x, y and side, as a run's appearance gives them."""
    extent = photo.shape[1], photo.shape[2]
    face, (x, y, side) = upright(found.box, found.roll, extent), framing
    height = face.side / side
    box = Box.around(
        face.centre[0] - x * height, face.centre[1] - y * height, height * size[1] / size[0], height
    )
    return rolled_window(box, size, extent, found.roll)


def _gain(pixels: Tensor, colour: Tensor, usual: Tensor, source: Tensor | None) -> Tensor:
    """The paper's colour transform, (3, 1, 1): it takes the face's centre `colour` to the training data's.

    The face's `pixels` (3, N) are kept from burning out, as they would where the centre is in shadow.
    """
    doubt = torch.tensor(1e-4)
    if source is not None:
        facing = (source[2] / source.norm()).clamp(min=0)
        # The farther round the lamp stands, the less the centre tells, and the nearer the gain stays to 1.
        doubt, usual = doubt + (1 - facing) * usual, usual * source.norm() * (facing + 0.1) / 1.1
    gain = (usual + doubt) / (colour + doubt)
    brightest = (pixels * gain[:, None]).amax(0).quantile(0.98)
    return (gain / (brightest / 0.9).clamp(min=1))[:, None, None]
