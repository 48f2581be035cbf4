"""One photo, ready to be relit at its full size under any number of lights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from relightlab.data.window import Box, Window
from relightlab.layers import Layers
from relightlab.model import Angles, Model
from relightlab.photos.body import backdrop_shading, body_shading, inflate
from relightlab.photos.crops import crop_face
from relightlab.photos.detail import EdgeGuide, blur
from relightlab.photos.inputs import Picture, as_lighting, as_source, read_inputs
from relightlab.photos.masks import person_mask, smoothstep
from relightlab.physics import Lighting, luminance

Background = Literal["auto", "relight", "keep", "black"]

#: The mask and the body's shape have this many cells across the face, and at most that many along the photo.
_FACE_CELLS, _MOST_CELLS = 48, 224
#: Outside the model's reach, the photo's own shading counts as at least this, so that noise is not lifted.
_DIMMEST = 0.3
#: As a share of the face's brightness: darker pixels of a render say little about the light.
_DARK = 0.04


class Portrait:
    """Finds the face, transforms its colour and encodes it. `relight` then costs one render.

    photo         a file, or linear (3, H, W)
    box           the face from forehead to chin: left, top, width and height in pixels of the upright photo
    mask          a file or (1, H, W), white on the person; by default the photo's alpha, or one is made
    source        the photo's light, (3,); by default frontal for a model that asks for it
    ambient       the same shot without the flash, which is subtracted
    longest_side  shrinks the photo to at most this many pixels
    background    what becomes of all outside the mask; `auto` keeps it if a mask is given, and relights it if not
    """

    def __init__(
        self,
        model: Model,
        photo: Picture,
        *,
        box: Sequence[float] | None = None,
        mask: Picture | None = None,
        source: Tensor | Sequence[float] | None = None,
        ambient: Picture | None = None,
        longest_side: int | None = None,
        background: Background = "auto",
        appearance: dict[str, Any] | None = None,
    ) -> None:
        self.model = model
        #: Linear (3, H, W), and the face's box in it.
        self.photo, self.box, given = read_inputs(photo, box, mask, ambient, longest_side)
        self._background = background if background != "auto" else "relight" if given is None else "keep"
        height, width = self.photo.shape[1:]
        scale = min(_FACE_CELLS / self.box.side, _MOST_CELLS / max(height, width))
        cells = max(2, round(height * scale)), max(2, round(width * scale))
        self._scene = Window(Box(0, 0, width, height), cells, (height, width))
        if given is None:
            small = self._scene.cut(self.photo)
            outline = person_mask(small, self.box.scaled(cells[1] / width, cells[0] / height))
            given = EdgeGuide(self.photo, self._scene, 1.0, float(small.max()) + 1e-6).enlarge(outline)
        #: (1, H, W): 1 on the person.
        self.mask = given
        look = appearance or getattr(model, "appearance", None)
        self.crop = crop_face(model, self.photo, self.box, self.mask, as_source(source), look)
        self._normals = inflate(self._scene.cut(self.mask), 0.9 * self.box.side * scale)
        self._body = body_shading(self._normals, self.crop.light).clamp(min=_DIMMEST)
        self._prepare_face()

    def _prepare_face(self) -> None:
        crop, window = self.crop, self.crop.window
        level = crop.mean(luminance(crop.frontal)[None]) + 1e-4
        self._floor = _DARK * level
        self._face_body = window.cut(self._body)
        self._before = blur(crop.rebuilt, 0.7) + self._floor * self._face_body
        self._guide = EdgeGuide(self.photo, window, 1.0, float(1 / crop.gain.mean()))
        reach = _away_from_seams(window)
        self._reach = window.spread(reach)
        lit = luminance(self._before) / luminance(blur(crop.frontal, 0.7) + self._floor)
        trust = smoothstep(blur(lit[None], 1.0), 0.1, 0.4)
        self._trust = window.spread(trust)
        self._own = (1 - self._trust) * crop.tone / crop.gain

    def relight(self, target: Tensor | Lighting, view: Angles = None) -> Tensor:
        """Linear (3, H, W) under a light (3,) or a Lighting."""
        lighting = as_lighting(target)
        crop, window = self.crop, self.crop.window
        render = self.model.render(crop.encoded, target, view)["image"][0].cpu()
        if view is not None:
            result = torch.zeros_like(self.photo)
            result[window.region] = window.spread(render * crop.tone / crop.gain)
            return result
        body = body_shading(self._normals, lighting)
        result = self._scene.spread(body / self._body).mul_(self.photo)
        ratio = (blur(render, 0.7) + self._floor * window.cut(body)) / self._before
        face = self._guide.enlarge(ratio).mul_(self.photo[window.region]).mul_(self._trust)
        result[window.region].lerp_(face.addcmul_(window.spread(render), self._own), self._reach)
        behind = {"keep": 1.0, "black": 0.0}.get(self._background)
        if behind is None:
            behind = backdrop_shading(lighting) / backdrop_shading(crop.light)
        return (self.photo * behind).lerp_(result, self.mask).clamp_(min=0)

    def layers(self, target: Tensor | Lighting, view: Angles = None) -> Layers:
        """Every layer of the face crop, as `Model.decompose` gives them, with the colour transform undone."""
        layers = self.model.render(self.crop.encoded, target, view)
        for name in layers.keys() & {"albedo", "diffuse", "residual", "image", "texture"}:
            layers[name] = layers[name] * (self.crop.tone / self.crop.gain).to(layers[name])
        return layers | {"source_image": self.crop.window.cut(self.photo)[None]}


def _away_from_seams(window: Window) -> Tensor:
    """(1, h, w): 1 in the crop, and fading to 0 at those of its edges that the photo goes on past."""
    box, (height, width), (x, y) = window.box, window.picture, window.places()
    fade = torch.ones(1, *window.size)
    for inward, beyond in (
        (x - box.left, box.left),
        (y - box.top, box.top),
        (box.left + box.width - x, width - box.left - box.width),
        (box.top + box.height - y, height - box.top - box.height),
    ):
        fade *= 1 - min(max(beyond / (0.02 * box.height), 0), 1) * smoothstep(inward / box.height, 0.15, 0.01)
    return fade
