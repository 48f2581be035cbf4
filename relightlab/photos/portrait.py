"""One photo, ready to be relit at its full size under any number of lights."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.faces import Face
from relightlab.errors import RelightError, suggest
from relightlab.imaging.images import Encoding
from relightlab.imaging.window import Box, Window, bounds, rolled_window, upright
from relightlab.interfaces.layers import Layers
from relightlab.model import Angles, Model
from relightlab.photos.body import backdrop_shading, body_shading, inflate
from relightlab.photos.crops import FaceCrop
from relightlab.photos.detail import EdgeGuide, Extension, blur
from relightlab.photos.inputs import Picture, as_lighting, as_source, read_shot
from relightlab.photos.masks import person_mask, smoothstep
from relightlab.photos.shadows import share_pixels
from relightlab.physics import Lighting, luminance

Background = Literal["auto", "relight", "keep", "black"]

#: The mask and the body's shape have this many cells across the face, and at most that many along the photo.
_FACE_CELLS, _MOST_CELLS = 48, 224
#: Outside the model's reach, the photo's own shading counts as at least this, so that noise is not lifted.
_DIMMEST = 0.3
#: As a share of the face's brightness: darker pixels of a render say little about the light.
_DARK = 0.04
#: Renders are blurred by so many of their pixels before they are divided: the photo has the finer detail.
_SOFTENING = 0.7


class Portrait:
    """Finds the face, transforms its colour and encodes it. `relight` then costs one render.

    photo         a file, a PIL image, a numpy array (H, W, 3), or a linear tensor (3, H, W)
    box           the face from forehead to chin: left, top, width and height in pixels of the upright photo,
                  or a Face, which has a roll too
    mask          a file or (1, H, W), white on the person; by default the photo's alpha, or one is made
    source        the photo's light, (3,); by default frontal for a model that asks for it
    ambient       the same shot without the flash, which is subtracted
    longest_side  shrinks the photo to at most this many pixels
    background    what becomes of all outside the mask; `auto` keeps it if a mask is given, and relights it if not
    encoding      of the files; `auto` goes by their tags, and takes untagged integers as sRGB
    previous      in a video, the last frame's Portrait, which steadies the mask
    """

    @torch.no_grad()
    def __init__(
        self,
        model: Model,
        photo: Picture,
        *,
        box: Sequence[float] | Face | None = None,
        mask: Picture | None = None,
        source: Tensor | Sequence[float] | None = None,
        ambient: Picture | None = None,
        longest_side: int | None = None,
        background: Background = "auto",
        encoding: Encoding = "auto",
        previous: "Portrait | None" = None,
    ) -> None:
        if background not in get_args(Background):
            raise RelightError(
                f"There is no background `{background}`. {suggest(background, get_args(Background))}"
            )
        self.model = model
        shot = read_shot(photo, box, mask, ambient, longest_side, encoding)
        #: Linear (3, H, W), the face's box in it, and the file's alpha (1, H, W) if it has one.
        self.photo, self.box, self.alpha = shot.photo, shot.face.box, shot.alpha
        #: The degrees by which the face is turned anticlockwise. The crop and the scene's grid are turned with it.
        self.roll = shot.face.roll
        self._background = background if background != "auto" else "relight" if shot.mask is None else "keep"
        height, width = self.photo.shape[1:]
        scale = min(_FACE_CELLS / self.box.side, _MOST_CELLS / max(height, width))
        frame = bounds(Box(0, 0, width, height), -self.roll, (height, width))
        cells = max(2, round(frame.height * scale)), max(2, round(frame.width * scale))
        self._scene = rolled_window(frame, cells, (height, width), self.roll)
        #: (1, H, W): 1 on the person.
        self.mask: Tensor
        self._outline: Tensor
        if shot.mask is None:
            self._outline, self.mask = self._make_mask(previous)
        else:
            self._outline, self.mask = self._scene.cut(shot.mask), shot.mask
        if (light := as_source(source)) is not None:
            light = _unrolled(light, self.roll)
        self.crop: FaceCrop = FaceCrop(model, self.photo, shot.face, self.mask, light)
        self._normals = inflate(self._outline, self.box.side * scale)
        self._body = body_shading(self._normals, self.crop.light).clamp(min=_DIMMEST)
        self._prepare_face()

    def _make_mask(self, previous: "Portrait | None") -> tuple[Tensor, Tensor]:
        """On the scene's grid, and at full size."""
        scene, small = self._scene, self._scene.cut(self.photo)
        face, frame = upright(self.box, self.roll, scene.picture), scene.box
        face = face._replace(left=face.left - frame.left, top=face.top - frame.top)
        outline = person_mask(small, face.scaled(scene.size[1] / frame.width, scene.size[0] / frame.height))
        if previous is not None:
            # Where the picture has not changed, neither should the mask.
            change = (small.sqrt() - scene.cut(previous.photo).sqrt()).abs().amax(0, keepdim=True)
            before = previous._outline
            if (previous.roll, previous._scene.size) != (self.roll, scene.size):
                before = scene.cut(previous._scene.spread(before))
            outline = torch.lerp(before, outline, 0.15 + 0.85 * smoothstep(blur(change, 1.5), 0.01, 0.05))
        enlarged = EdgeGuide(self.photo, scene, 1.0, float(small.max()) + 1e-6).enlarge(outline)
        return outline, smoothstep(enlarged, 0.15, 0.9)

    def _prepare_face(self) -> None:
        crop, window = self.crop, self.crop.window
        self._floor = _DARK * crop.brightness
        self._before = blur(crop.rebuilt, _SOFTENING) + self._floor * window.cut(self._body)
        self._guide = EdgeGuide(self.photo, window, 1.0, float(1 / crop.gain.mean()))
        reach = _away_from_seams(window)
        self._reach = window.spread(reach)
        drawn = smoothstep(luminance(crop.frontal)[None] / crop.brightness, 0.05, 0.3)
        self._outward = Extension(window, self._scene, reach * crop.mask * drawn, self.box.side)
        light = luminance(self._before) / luminance(blur(crop.frontal, _SOFTENING) + self._floor)
        self._trust, self._own = share_pixels(crop, self.photo, light[None])

    def relight(self, target: Tensor | Lighting, view: Angles = None) -> Tensor:
        """Linear (3, H, W) under a light (3,) or a Lighting.

        It has a gradient only for the light, and only if the model's render has one: the photo is fixed on opening.
        """
        lighting = self._in_crop(target)
        with torch.set_grad_enabled(torch.is_grad_enabled() and _is_variable(lighting)):
            render = self.model.render(self.crop.encoded, lighting, view)["image"][0].cpu()
        # The body's shading depends on the light too. Without the render's share, its gradient would be wrong.
        with torch.set_grad_enabled(render.requires_grad):
            return self._at_full_size(render, lighting, view)

    def _in_crop(self, target: Tensor | Lighting) -> Lighting:
        lighting = as_lighting(target)
        return Lighting(_unrolled(lighting.directions, self.roll), lighting.weights)

    def _at_full_size(self, render: Tensor, lighting: Lighting, view: Angles) -> Tensor:
        crop, window = self.crop, self.crop.window
        if view is not None:
            result = torch.zeros_like(self.photo)
            # A black edge, since the corners round a rolled crop repeat it.
            drawn = F.pad(render[:, 1:-1, 1:-1], (1, 1, 1, 1))
            result[window.region] = window.spread(drawn * crop.tone / crop.gain)
            return result
        body = body_shading(self._normals, lighting)
        ratio = (blur(render, _SOFTENING) + self._floor * window.cut(body)) / self._before
        result = self._scene.spread(self._outward.over(body / self._body, ratio)).mul_(self.photo)
        face = self._guide.enlarge(ratio).mul_(self.photo[window.region]).mul_(self._trust)
        result[window.region].lerp_(face.addcmul_(window.spread(render), self._own), self._reach)
        behind = torch.tensor(float(self._background == "keep"))
        if self._background == "relight":
            behind = backdrop_shading(lighting) / backdrop_shading(crop.light)
        return (self.photo * behind).lerp_(result, self.mask).clamp_(min=0)

    def layers(self, target: Tensor | Lighting, view: Angles = None) -> Layers:
        """Every layer of the upright crop, as `Model.decompose` gives them, with the colour transform undone."""
        lighting = self._in_crop(target)
        layers = self.model.render(self.crop.encoded, lighting, view)
        if lighting.weights.shape[1] == 1:  # a visibility, for one, has no sum over lamps
            layers = self.model.render(self.crop.encoded, lighting.directions[0], view) | layers
        for name in layers.keys() & {"albedo", "diffuse", "residual", "image", "texture"}:
            layers[name] = layers[name] * (self.crop.tone / self.crop.gain).to(layers[name])
        return layers | {"source_image": self.crop.window.cut(self.photo)[None]}


def _unrolled(directions: Tensor, roll: float) -> Tensor:
    """The photo's directions (..., 3), as a face sees them that is turned anticlockwise by `roll` degrees."""
    cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    return directions @ torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _is_variable(lighting: Lighting) -> bool:
    return lighting.directions.requires_grad or lighting.weights.requires_grad


def _away_from_seams(window: Window) -> Tensor:
    """(1, h, w): 1 in the crop, and fading to 0 at those of its edges that the photo goes on past."""
    box, frame, (x, y) = window.box, window.frame, window.places()
    fade = torch.ones(1, *window.size)
    for inward, beyond in (
        (x - box.left, box.left - frame.left),
        (y - box.top, box.top - frame.top),
        (box.left + box.width - x, frame.left + frame.width - box.left - box.width),
        (box.top + box.height - y, frame.top + frame.height - box.top - box.height),
    ):
        fade *= 1 - min(max(beyond / (0.02 * box.height), 0), 1) * smoothstep(inward / box.height, 0.15, 0.01)
    return fade
