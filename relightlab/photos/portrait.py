"""One photo, ready to be relit at its full size under any number of lights."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.faces import Face, align_face
from relightlab.errors import RelightError, suggest
from relightlab.imaging.images import Encoding
from relightlab.imaging.window import Box, bounds, regrid, rolled_window
from relightlab.interfaces.layers import Layers
from relightlab.model import Angles, Model
from relightlab.photos.body import backdrop_shading, body_shading, inflate
from relightlab.photos.crops import FaceCrop, takes_light_out
from relightlab.photos.detail import Extension, away_from_seams, blur, smoothstep
from relightlab.photos.grain import GrainTransfer
from relightlab.photos.inputs import Picture, as_lighting, as_source, read_shot
from relightlab.photos.matte import person_matte, refined
from relightlab.photos.ratio import RatioTransfer
from relightlab.physics import Lighting, luminance

Background = Literal["auto", "relight", "keep", "black"]

#: The mask and the body's shape have this many cells across the face, and at most that many along the photo.
_FACE_CELLS, _MOST_CELLS = 72, 320
#: Outside the model's reach, the photo's own shading counts as at least this, so that noise is not lifted.
_DIMMEST = 0.3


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
        #: The face as the detector frames it, which is how the matte and a model that takes the light out know it.
        self._aligned: Face = shot.face
        if not (box is None or isinstance(box, Face)) and (shot.mask is None or takes_light_out(model)):
            self._aligned = previous._aligned if previous else align_face(shot.photo, shot.face.box)
        face = self._aligned if takes_light_out(model) else shot.face
        #: Linear (3, H, W), the face's box in it, and the file's alpha (1, H, W) if it has one.
        self.photo, self.box, self.alpha = shot.photo, face.box, shot.alpha
        #: The degrees by which the face is turned anticlockwise. The crop and the scene's grid are turned with it.
        self.roll = face.roll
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
        self.crop: FaceCrop = FaceCrop(model, self.photo, face, self.mask, light)
        self._normals = inflate(self._outline, self.box.side * scale)
        self._body = body_shading(self._normals, self.crop.light).clamp(min=_DIMMEST)
        self._prepare_face()

    def _make_mask(self, previous: "Portrait | None") -> tuple[Tensor, Tensor]:
        """On the scene's grid, and at full size."""
        scene, small = self._scene, self._scene.cut(self.photo)
        outline = person_matte(self.photo, Face(self._aligned.box, self.roll), scene)
        if previous is not None:
            # Where the picture has not changed, neither should the mask.
            change = (small.sqrt() - scene.cut(previous.photo).sqrt()).abs().amax(0, keepdim=True)
            before = previous._outline
            if (previous.roll, previous._scene.size) != (self.roll, scene.size):
                before = scene.cut(previous._scene.spread(before))
            outline = torch.lerp(before, outline, 0.15 + 0.85 * smoothstep(blur(change, 1.5), 0.01, 0.05))
        return outline, refined(outline, self.photo, scene)

    def _prepare_face(self) -> None:
        crop, window = self.crop, self.crop.window
        floor = crop.dark * regrid(self._body, self._scene, window)
        self._transfer = (
            GrainTransfer(crop, self.photo, self.roll, floor)
            if takes_light_out(self.model)
            else RatioTransfer(crop, self.photo, floor)
        )
        reach = away_from_seams(window)
        self._reach = window.spread(reach)
        drawn = smoothstep(luminance(crop.frontal)[None] / crop.brightness, 0.05, 0.3)
        self._outward = Extension(window, self._scene, reach * crop.mask * drawn, self.box.side)

    def relight(self, target: Tensor | Lighting, view: Angles = None) -> Tensor:
        """Linear (3, H, W) under a light (3,) or a Lighting.

        It has a gradient only for the light, and only if the model's render has one: the photo is fixed on opening.
        """
        lighting = self._in_crop(target)
        with torch.set_grad_enabled(torch.is_grad_enabled() and _is_variable(lighting)):
            render = self.model.render(self._transfer.encoded, lighting, view)["image"][0].cpu()
        # The body's shading depends on the light too. Without the render's share, its gradient would be wrong.
        with torch.set_grad_enabled(render.requires_grad):
            return self._at_full_size(render, lighting, view)

    def _in_crop(self, target: Tensor | Lighting) -> Lighting:
        lighting = as_lighting(target)
        return Lighting(_unrolled(lighting.directions, self.roll), lighting.weights)

    def _at_full_size(self, render: Tensor, lighting: Lighting, view: Angles) -> Tensor:
        crop, transfer, window = self.crop, self._transfer, self._transfer.window
        if view is not None:
            result = torch.zeros_like(self.photo)
            # A black edge, since the corners round a rolled crop repeat it.
            drawn = F.pad(render[:, 1:-1, 1:-1], (1, 1, 1, 1))
            result[window.region] = window.spread(drawn * transfer.tone)
            return result
        body = body_shading(self._normals, lighting)
        ratio, face = transfer(render, crop.dark * regrid(body, self._scene, crop.window))
        outside = self._outward.over(transfer.correction * body / self._body, ratio)
        result = self._scene.spread(outside).mul_(self.photo)
        result[window.region].lerp_(face, self._reach)
        behind = torch.tensor(float(self._background == "keep"))
        if self._background == "relight":
            behind = transfer.backdrop_correction * backdrop_shading(lighting) / backdrop_shading(crop.light)
        return (self.photo * behind).lerp_(result, self.mask).clamp_(min=0)

    def layers(self, target: Tensor | Lighting, view: Angles = None) -> Layers:
        """Every layer of the upright crop, as `Model.decompose` gives them, with the colour transform undone."""
        lighting = self._in_crop(target)
        layers = self.model.render(self._transfer.encoded, lighting, view)
        if lighting.weights.shape[1] == 1:  # a visibility, for one, has no sum over lamps
            layers = self.model.render(self._transfer.encoded, lighting.directions[0], view) | layers
        for name in layers.keys() & {"albedo", "diffuse", "residual", "image", "texture"}:
            layers[name] = layers[name] * self._transfer.tone.to(layers[name])
        return layers | {"source_image": self._transfer.window.cut(self.photo)[None]}

    def layer_mask(self) -> Tensor:
        """(1, 1, h, w): the mask on the grid of `layers`."""
        return self._transfer.window.cut(self.mask)[None]


def _unrolled(directions: Tensor, roll: float) -> Tensor:
    """The photo's directions (..., 3), as a face sees them that is turned anticlockwise by `roll` degrees."""
    cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    return directions @ torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _is_variable(lighting: Lighting) -> bool:
    return lighting.directions.requires_grad or lighting.weights.requires_grad
