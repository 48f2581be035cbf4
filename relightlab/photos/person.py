"""One face of a photo: encoded once, and rendered under each new light."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab.data.faces import Face
from relightlab.interfaces.layers import Layers
from relightlab.model import Angles, Model
from relightlab.photos.correction import correction
from relightlab.photos.crops import FaceCrop, takes_light_out
from relightlab.photos.detail import away_from_seams, smoothstep
from relightlab.photos.grain import GrainTransfer
from relightlab.photos.inputs import together
from relightlab.photos.ratio import RatioTransfer
from relightlab.photos.temporal import eased
from relightlab.physics import Lighting, fibonacci_sphere, luminance

#: In a video, a face's own light and colour are measured on every so many frames.
_EVERY = 20
#: A uniform environment of 1 as a few lamps, less those straight behind the head.
_ALL_ROUND = Lighting(fibonacci_sphere(16)[None, :13], torch.full((1, 13, 3), 4 / 16))


class _Render(NamedTuple):
    """A video's next frame takes it over, if the model has not seen the face anew and the light stands still."""

    encoded: Layers
    light: object
    image: Tensor


class Person:
    """Lights are in the photo's frame. `mask` (1, h, w) covers the photo, and `headroom` is the whole photo's.

    In a video, `previous` is the same person in the last frame.
    """

    def __init__(
        self,
        model: Model,
        photo: Tensor,
        face: Face,
        mask: Tensor,
        source: Tensor | None,
        headroom: Tensor,
        previous: "Person | None",
    ) -> None:
        self.model, self.face = model, face
        self.crop: FaceCrop
        #: What this face says that the photo should be multiplied by, (3, 1, 1).
        self.correction: Tensor
        may_move = previous and takes_light_out(model) and previous.crop.age + 1 < _EVERY
        if previous and may_move and (moved := previous.crop.moved(photo, face, mask)):
            self.crop, self.correction = moved, previous.correction
        else:
            self.crop = FaceCrop(
                model, photo, face, mask, None if source is None else rolled(source, -face.roll)
            )
            self.correction = correction(self.crop, headroom)
        self._inherited: _Render | None = previous._rendered if previous else None
        self._rendered: _Render | None = None
        own = self.crop.light
        weights = eased(previous.light.weights, own.weights) if previous else own.weights
        #: The photo's light, as this face has it.
        self.light: Lighting = Lighting(rolled(own.directions, face.roll), weights)

    def prepare(self, photo: Tensor, shading: Tensor, share: Tensor, previous: "Person | None") -> None:
        """`shading` is the bodies' under the photo's light, and `share` is this person's of the photo."""
        crop = self.crop
        floor = crop.dark * crop.window.look_up(shading)
        self.transfer: GrainTransfer | RatioTransfer
        if takes_light_out(self.model):
            before = previous.transfer if previous and isinstance(previous.transfer, GrainTransfer) else None
            self.transfer = GrainTransfer(crop, photo, floor, before)
        else:
            self.transfer = RatioTransfer(crop, floor)
        window = self.transfer.window
        self._reach = away_from_seams(window) * window.look_up(share)
        drawn = smoothstep(luminance(crop.frontal)[None] / crop.brightness, 0.05, 0.3)
        self._known = away_from_seams(crop.window) * crop.mask * drawn

    def render(self, lighting: Lighting, even: float) -> Tensor:
        """The model's picture (3, h, w) of the upright crop."""
        if self._has_even_picture(even, None) and not (lighting.weights.any() or _is_variable(lighting)):
            return even * self.transfer.encoded["albedo"][0].cpu()
        if _is_variable(lighting) and torch.is_grad_enabled():
            return self._layers(lighting, even, None)["image"][0].cpu()
        light = lighting.directions.tolist(), lighting.weights.tolist(), even
        last, encoded = self._inherited, self.transfer.encoded
        if not (last and last.encoded is encoded and last.light == light):
            with torch.no_grad():
                last = _Render(encoded, light, self._layers(lighting, even, None)["image"][0].cpu())
        self._rendered = last
        return last.image

    def seen_from(self, lighting: Lighting, even: float, view: Angles) -> Layers:
        """The model's layers in a new view."""
        return _on_cpu(self._layers(lighting, even, view))

    def layers(self, lighting: Lighting, even: float, view: Angles) -> Layers:
        layers = self._layers(lighting, even, view)
        if lighting.weights.shape[1] == 1 and not even:  # a visibility, for one, has no sum over lamps
            lamp = rolled(lighting.directions[0], -self.face.roll)
            layers = self.model.render(self.transfer.encoded, lamp, view) | layers
        return _on_cpu(layers)

    def fields(self, render: Tensor, shading: Tensor) -> tuple[Tensor, Tensor]:
        """What `weights` make the face from, and the change of light for `Bodies.continued`, on `shading`'s grid."""
        window = self.crop.window
        ratio, fields = self.transfer(render, self.crop.dark * window.look_up(shading))
        known = torch.cat([ratio * self._known, self._known])
        return fields, window.onto(known, (shading.shape[1], shading.shape[2]), beyond="zeros")

    def weights(self, pixels: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """For the photo's `pixels` in these rows of the crop's region: the face's share, and the fields' factors."""
        return self.transfer.window.spread(self._reach, rows), self.transfer.weights(pixels, rows)

    def _layers(self, lighting: Lighting, even: float, view: Angles) -> Layers:
        lighting, encoded = (
            Lighting(rolled(lighting.directions, -self.face.roll), lighting.weights),
            self.transfer.encoded,
        )
        if self._has_even_picture(even, view):
            layers = self.model.render(encoded, lighting, view)
            return layers | {
                name: layers[name] + even * encoded["albedo"] for name in layers.keys() & {"image", "diffuse"}
            }
        if even:
            lighting = together([lighting, Lighting(_ALL_ROUND.directions, even * _ALL_ROUND.weights)])
        return self.model.render(encoded, lighting, view)

    def _has_even_picture(self, even: float, view: Angles) -> bool:
        """The face with its light taken out is the face under even light."""
        return even > 0 and view is None and takes_light_out(self.model) and "albedo" in self.transfer.encoded


def rolled(directions: Tensor, roll: float) -> Tensor:
    """Directions (..., 3), turned anticlockwise about the line of sight by `roll` degrees."""
    cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    return directions @ torch.tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def _on_cpu(layers: Layers) -> Layers:
    return {name: value.cpu() if torch.is_tensor(value) else value for name, value in layers.items()}


def _is_variable(lighting: Lighting) -> bool:
    return lighting.directions.requires_grad or lighting.weights.requires_grad
