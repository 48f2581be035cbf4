"""One photo, ready to be relit at its full size under any number of lights."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.faces import Face
from relightlab.errors import RelightError, suggest
from relightlab.imaging.images import Encoding
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.photos import EncodedFace
from relightlab.model import Angles, Model
from relightlab.photos.body import Background
from relightlab.photos.composite import Band, Look, bands_of, composite
from relightlab.photos.encoding import on_cpu, render_layers, rolled
from relightlab.photos.inputs import (
    BRIGHTEST,
    Picture,
    Place,
    as_lighting,
    as_source,
    face_index,
    name_of,
    read_picture,
    read_shot,
)
from relightlab.photos.temporal import Frame
from relightlab.physics import Lighting

#: What no light changes is kept for a photo of up to so many pixels, and made anew for a larger one.
_MOST_KEPT = 2**22


class Result(NamedTuple):
    """A relit photo: linear bands (3, rows, W) from the top down, and its alpha (1, H, W) if it is a cut-out."""

    bands: Iterator[Tensor]
    alpha: Tensor | None


class HeadAloneError(RelightError):
    """A view that shows only the model's head has no photo to blend with, and no matte for a backdrop."""


class Portrait:
    """A photo whose faces are found and encoded once, so that `relight` costs one render for each.

    The model's `photo` block chooses the FaceDetector, Matting and Upsampler. The networks run on the model's
    device, and all that a Portrait returns is on the CPU.

    Args:
        model: From `relightlab.load`.
        photo: A file, a PIL image, a numpy array (H, W, 3), or a linear tensor (3, H, W).
        box: A face's bounding box from forehead to chin, as left, top, width and height in pixels of the upright
            photo; or a Face, which has a roll too; or a list of these. By default, every face that is found.
        face: Relights only this one, counted from 1 and from left to right.
        mask: A file or (1, H, W), white on the people. By default the photo's alpha, or else the Matting's.
        source: The photo's light, (3,). By default frontal, for a model that asks for it.
        ambient: The same shot without the flash, which is subtracted.
        longest_side: Shrinks the photo to at most this many pixels.
        background: What becomes of all outside the mask. `auto` keeps it if a mask or a `face` is given, and
            relights it if not.
        auto_correct: Corrects the photo's white balance and exposure, if the Upsampler can.
        encoding: Of the files. `auto` goes by their tags, and takes untagged integers as sRGB.
        previous: In a video, the last frame's Portrait, which steadies this one and spares it most of the work.

    Example:
        >>> import relightlab
        >>> from relightlab.physics import direction
        >>> portrait = relightlab.Portrait(relightlab.load("pretrained:portrait"), "photo.jpg")
        >>> len(portrait.faces)
        1
        >>> portrait.relight(direction(60, 20)).shape == portrait.photo.shape
        True
    """

    @torch.no_grad()
    def __init__(
        self,
        model: Model,
        photo: Picture,
        *,
        box: Place | Sequence[Place] | None = None,
        face: int | None = None,
        mask: Picture | None = None,
        source: Tensor | Sequence[float] | None = None,
        ambient: Picture | None = None,
        longest_side: int | None = None,
        background: Background = "auto",
        auto_correct: bool = False,
        encoding: Encoding = "auto",
        previous: "Portrait | None" = None,
    ) -> None:
        if background not in get_args(Background):
            raise RelightError(
                f"There is no background `{background}`. {suggest(background, get_args(Background))}"
            )
        self._steps: Frame = Frame(model, as_source(source), previous._steps if previous else None)
        shot = read_shot(photo, self._steps.detector, box, mask, ambient, longest_side, encoding)
        chosen = None if face is None else face_index(face, len(shot.faces), name_of(photo))
        self._scene = scene = self._steps.analyse(shot, chosen, auto_correct)
        if background == "auto":
            background = "relight" if shot.mask is None and face is None else "keep"
        self.model, self.background, self.room = model, background, scene.room
        #: The photo's (H, W), and the file's alpha (1, H, W) if it has one.
        self.size, self.alpha = (shot.photo.shape[1], shot.photo.shape[2]), shot.alpha
        #: Every face in the photo, from left to right.
        self.faces: list[Face] = scene.faces
        #: The largest face that is relit.
        self.crop: EncodedFace = max(scene.people.values(), key=lambda person: person.face.box.side)
        #: Its bounding box, and the degrees by which that is turned anticlockwise.
        self.box, self.roll = self.crop.face.box, self.crop.face.roll

    @cached_property
    def photo(self) -> Tensor:
        """Linear (3, H, W)."""
        return self._scene.photo.float()

    @cached_property
    def mask(self) -> Tensor:
        """(1, H, W): 1 on the people who are relit."""
        return self._scene.mattes()[1]

    @cached_property
    def _kept(self) -> list[Band]:
        return (
            list(bands_of(self._scene, self._steps.upsampler)) if math.prod(self.size) <= _MOST_KEPT else []
        )

    def relight(
        self,
        target: Tensor | Lighting | None = None,
        view: Angles = None,
        *,
        even: float = 0.0,
        strength: float = 1.0,
        backdrop: Picture | None = None,
    ) -> Tensor:
        """Linear (3, H, W) under a light (3,) or a Lighting, plus shadowless light of intensity `even`.

        `strength` runs from the photo, at 0, to the new light. A `backdrop` of any size is put behind the people.
        It has a gradient only for the light, and only if the model's render has one: the photo is fixed on opening.
        """
        return self._joined(self.bands(target, view, even=even, strength=strength, backdrop=backdrop))

    def result(
        self,
        target: Tensor | Lighting | None = None,
        view: Angles = None,
        *,
        even: float = 0.0,
        strength: float = 1.0,
        backdrop: Picture | None = None,
    ) -> Result:
        """What the command and the viewer show and save: the image of `relight` in `bands`, and its `alpha`.

        A cut-out's alpha turns with the `view`. There is none in front of a `backdrop`.
        """
        lighting, scene, upsampler = _checked(target, even, strength), self._scene, self._steps.upsampler
        seen = (
            {}
            if view is None
            else {
                index: render_layers(self.model, face, lighting, even, view)
                for index, face in scene.people.items()
            }
        )
        renders = {
            index: seen[index]["unturned"][0]
            if "unturned" in seen.get(index, ()) and not even
            else self._steps.render(index, face, lighting, even)
            for index, face in scene.people.items()
        }
        # The bodies' shading depends on the light too. Without the renders' share, its gradient would be wrong.
        if not any(render.requires_grad for render in renders.values()):
            lighting = Lighting(lighting.directions.detach(), lighting.weights.detach())
        behind = scene.room.gain(self.background, lighting, even, strength)
        image = None if backdrop is None else read_picture(backdrop, "backdrop", compact=True)[0]
        look = Look(lighting, even, strength, behind, image)
        bands = composite(scene, self._kept or bands_of(scene, upsampler), upsampler, renders, look)
        result = Result(bands, self.alpha if backdrop is None else None)
        return self._turned(result, seen, strength, backdrop is not None) if seen else result

    def bands(
        self,
        target: Tensor | Lighting | None = None,
        view: Angles = None,
        *,
        even: float = 0.0,
        strength: float = 1.0,
        backdrop: Picture | None = None,
    ) -> Iterator[Tensor]:
        """The result of `relight` as bands (3, rows, W) from the top down, which spares a large photo's memory."""
        return self.result(target, view, even=even, strength=strength, backdrop=backdrop).bands

    def layers(
        self, target: Tensor | Lighting | None = None, view: Angles = None, *, even: float = 0.0
    ) -> Layers:
        """Every layer of `box`'s upright crop, as `Model.decompose` gives them, but in the photo's colours."""
        lighting, face = _checked(target, even), self.crop
        layers = render_layers(self.model, face, lighting, even, view)
        if lighting.weights.shape[1] == 1 and not even:  # a visibility, for one, has no sum over lights
            layers = (
                on_cpu(self.model.render(face.layers, rolled(lighting.directions[0], -self.roll), view))
                | layers
            )
        for name in layers.keys() & {"albedo", "diffuse", "residual", "image", "texture"}:
            layers[name] = self._in_photos_colours(face, layers[name])
        return layers | {"source_image": face.image[None].clone()}

    def layer_mask(self) -> Tensor:
        """(1, 1, h, w): the mask on the grid of `layers`."""
        return self.crop.window.cut(self.mask)[None]

    def _turned(self, result: Result, seen: dict[int, Layers], strength: float, has_backdrop: bool) -> Result:
        """The result with each head in the view of its layers, if the Upsampler can turn them."""
        scene, image = self._scene, self._joined(result.bands)
        image = image if result.alpha is None else torch.cat([image, result.alpha])
        for index, face in sorted(scene.people.items(), key=lambda item: item[1] is not self.crop):
            layers = seen[index] | {"image": self._in_photos_colours(face, seen[index]["image"])}
            turned = self._steps.upsampler.turn(
                face, layers, image, scene.matte, scene.shares[index], strength
            )
            if turned is None and (strength < 1 or has_backdrop):
                raise HeadAloneError(
                    "This view shows the head alone. Leave out --strength and --backdrop, or turn less."
                )
            if turned is None:
                image = _head_alone(face, layers)
                break
            image = turned
        return Result(iter([image[:3]]), None if result.alpha is None else image[3:].clamp(max=1))

    def _in_photos_colours(self, face: EncodedFace, layer: Tensor) -> Tensor:
        return layer * (face.tone / face.gain * self._scene.correction)

    def _joined(self, bands: Iterator[Tensor]) -> Tensor:
        image, top = torch.empty(3, *self.size), 0
        for band in bands:
            image[:, top : top + band.shape[1]] = band
            top += band.shape[1]
        return image


def check_strength(strength: float) -> None:
    if not 0 <= strength <= 1:
        raise RelightError(
            f"--strength runs from 0, the photo, to 1, the new light. It cannot be {strength}."
        )


def _checked(target: Tensor | Lighting | None, even: float, strength: float = 1.0) -> Lighting:
    check_strength(strength)
    if not 0 <= even <= BRIGHTEST:
        raise RelightError(f"`even` is an intensity from 0 to {BRIGHTEST}, not {even}.")
    if target is None and not even:
        raise RelightError("Say which light you want: a `target`, or `even=1`.")
    return as_lighting(target)


def _head_alone(face: EncodedFace, layers: Layers) -> Tensor:
    """(4, H, W): the model's image and its coverage, in their place in the photo and on black."""
    drawn = layers.get("coverage", layers["image"].amax(1, keepdim=True) > 0)
    head = torch.cat([layers["image"][0], drawn[0].float()])
    image = torch.zeros(4, *face.window.extent)
    image[face.window.region] = face.window.paste(F.pad(head[:, 1:-1, 1:-1], (1, 1, 1, 1)))
    return image
