"""One photo, ready to be relit at its full size under any number of lights."""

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
from relightlab.model import Angles, Model
from relightlab.photos.backdrop import Backdrop, Background, Room
from relightlab.photos.composite import Compositor, NewLight
from relightlab.photos.correction import headroom_of, shared
from relightlab.photos.crops import FaceCrop, device_of, takes_light_out
from relightlab.photos.group import Group, scene_for
from relightlab.photos.inputs import (
    BRIGHTEST,
    Picture,
    Place,
    Shot,
    aligned,
    as_lighting,
    as_source,
    face_index,
    name_of,
    read_shot,
)
from relightlab.photos.matte import Outline
from relightlab.photos.person import Person
from relightlab.photos.temporal import eased
from relightlab.photos.tracking import same_faces
from relightlab.photos.views import HeadAloneError, can_turn, head_alone, turn
from relightlab.physics import Lighting, luminance


class Result(NamedTuple):
    """A relit photo: linear bands (3, rows, W) from the top down, and its alpha (1, H, W) if it is a cut-out."""

    bands: Iterator[Tensor]
    alpha: Tensor | None


class Portrait:
    """Finds the faces, transforms their colour and encodes them. `relight` then costs one render for each.

    The networks run on the model's device. All that a Portrait returns is on the CPU.

    photo         a file, a PIL image, a numpy array (H, W, 3), or a linear tensor (3, H, W)
    box           the face from forehead to chin: left, top, width and height in pixels of the upright photo,
                  or a Face, which has a roll too, or a list of these; by default every face that is found
    face          relights only this one, counted from 1 and from left to right
    mask          a file or (1, H, W), white on the people; by default the photo's alpha, or one is made
    source        the photo's light, (3,); by default frontal for a model that asks for it
    ambient       the same shot without the flash, which is subtracted
    longest_side  shrinks the photo to at most this many pixels
    background    what becomes of all outside the mask; `auto` keeps it if a mask or a `face` is given,
                  and relights it if not
    auto_correct  corrects the photo's white balance and exposure, if the model gives the layer `cast`
    encoding      of the files; `auto` goes by their tags, and takes untagged integers as sRGB
    previous      in a video, the last frame's Portrait, which steadies this one and spares it most of the work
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
        light, shot = as_source(source), read_shot(photo, box, mask, ambient, longest_side, encoding)
        chosen = None if face is None else face_index(face, len(shot.faces), name_of(photo))
        self.model = model
        self._pixels: Tensor = shot.photo
        #: The photo's (H, W), and the file's alpha (1, H, W) if it has one.
        self.size, self.alpha = (shot.photo.shape[1], shot.photo.shape[2]), shot.alpha
        self._given: list[Face] = shot.faces
        self._aligned: list[Face] = self._align(shot, previous)
        #: Every face in the photo, from left to right.
        self.faces: list[Face] = self._aligned if takes_light_out(model) else shot.faces
        self._outlines: dict[int, Outline] = {}
        self._people: dict[int, Person] = {}
        self.room: Room
        self._correction: Tensor
        self._compositor: Compositor = self._prepare(shot, chosen, light, auto_correct, previous)
        if background == "auto":
            background = "relight" if shot.mask is None and face is None else "keep"
        self.room = self.room._replace(background=background)
        self._main = max(self._people, key=lambda index: self.faces[index].box.side)
        #: The box of the largest face that is relit, and the degrees by which it is turned anticlockwise.
        self.box, self.roll = self.faces[self._main].box, self.faces[self._main].roll
        self.crop: FaceCrop = self._people[self._main].crop

    def _align(self, shot: Shot, previous: "Portrait | None") -> list[Face]:
        """The faces as the detector frames them, as the matte and a model that takes the light out know them."""
        if not any(shot.drawn) or not (shot.mask is None or takes_light_out(self.model)):
            return shot.faces
        if previous and previous._given == shot.faces:
            return previous._aligned
        return [
            aligned(shot.photo, face.box) if drawn else face
            for face, drawn in zip(shot.faces, shot.drawn, strict=True)
        ]

    def _prepare(
        self,
        shot: Shot,
        chosen: int | None,
        source: Tensor | None,
        auto_correct: bool,
        previous: "Portrait | None",
    ) -> Compositor:
        photo, faces = self._pixels, self.faces
        outlines: dict[int, Outline] = {}
        people: dict[int, Person] = {}
        if previous is not None and previous.model is self.model:
            pairs = same_faces(photo, faces, previous._pixels, previous.faces).items()
            outlines = {now: previous._outlines[then] for now, then in pairs if then in previous._outlines}
            people = {now: previous._people[then] for now, then in pairs if then in previous._people}
        if shot.mask is None:
            device = device_of(self.model)
            for index, face in enumerate(faces):
                framed = Face(self._aligned[index].box, face.roll)
                self._outlines[index] = Outline(photo, framed, device, outlines.get(index))
        last_scene = previous._compositor.group.scene if previous else None
        scene = scene_for(faces, self.size, last_scene)
        group = Group(photo, scene, faces, list(self._outlines.values()), shot.mask, chosen)
        headroom = headroom_of(F.adaptive_avg_pool2d(group.small, 64))
        for index in group.relit:
            mask = group.mask_of(index)
            self._people[index] = Person(
                self.model, photo, faces[index], mask, source, headroom, people.get(index)
            )
        compositor = Compositor(photo, group, self._people, people)
        corrections = [person.correction for person in self._people.values()]
        correction = shared(corrections) if auto_correct else torch.ones(3, 1, 1)
        # The backdrop may be bright already.
        room = Room(
            "auto", compositor.room_shading, correction * (headroom / luminance(correction)).clamp(max=1)
        )
        if previous and people:
            correction = eased(previous._correction, correction)
            room = Room("auto", *map(eased, previous.room[1:], room[1:]))
        self._correction, self.room = correction, room
        return compositor

    @cached_property
    def photo(self) -> Tensor:
        """Linear (3, H, W)."""
        return self._pixels.float()

    @cached_property
    def mask(self) -> Tensor:
        """(1, H, W): 1 on the people who are relit."""
        return self._compositor.mask()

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
        lighting = _checked(target, even, strength)
        if view is None:
            return self._compositor.picture(self._new_light(lighting, even, strength, backdrop))
        return self._turned(lighting, view, even, strength, backdrop)[0]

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
        lighting = _checked(target, even, strength)
        if view is None:
            bands = self._compositor.bands(self._new_light(lighting, even, strength, backdrop))
            return Result(bands, self.alpha if backdrop is None else None)
        picture, alpha = self._turned(lighting, view, even, strength, backdrop)
        return Result(iter([picture]), alpha)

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

    def _turned(
        self, lighting: Lighting, view: Angles, even: float, strength: float, backdrop: Picture | None
    ) -> tuple[Tensor, Tensor | None]:
        """The image in a new view, and its alpha."""
        seen = {index: person.seen_from(lighting, even, view) for index, person in self._people.items()}
        tones = {index: person.transfer.tone * self._correction for index, person in self._people.items()}
        alpha = self.alpha if backdrop is None else None
        if not can_turn(main := seen[self._main]):
            if strength < 1 or backdrop is not None:
                raise HeadAloneError(
                    "This view shows the head alone. Leave out --strength and --backdrop, or turn less."
                )
            window = self._people[self._main].transfer.window
            if alpha is not None:
                drawn = main.get("coverage", main["image"].amax(1, keepdim=True) > 0)
                alpha = head_alone(drawn[0].float(), window)
            return head_alone(main["image"][0] * tones[self._main], window), alpha
        unturned = {
            index: own["unturned"][0] for index, own in seen.items() if "unturned" in own and not even
        }
        picture = self._compositor.picture(self._new_light(lighting, even, strength, backdrop, unturned))
        picture = picture if alpha is None else torch.cat([picture, alpha])
        group = self._compositor.group
        for index, layers in seen.items():
            person = self._people[index]
            layers = layers | {"image": layers["image"] * tones[index]}
            layers |= {"unseen": strength * layers["unseen"]} if "unseen" in layers else {}
            matte, share = group.mask_of(index), group.shares[index]
            picture = turn(picture, person.transfer.window, person.face.box.side, layers, matte, share)
        return picture[:3], None if alpha is None else picture[3:].clamp(max=1)

    def _new_light(
        self,
        lighting: Lighting,
        even: float,
        strength: float,
        backdrop: Picture | None,
        rendered: dict[int, Tensor] | None = None,
    ) -> NewLight:
        renders = rendered or {index: person.render(lighting, even) for index, person in self._people.items()}
        # The bodies' shading depends on the light too. Without the render's share, its gradient would be wrong.
        if not renders[self._main].requires_grad:
            lighting = Lighting(lighting.directions.detach(), lighting.weights.detach())
        behind = (
            self.room.gain(lighting, even, strength) if backdrop is None else Backdrop(backdrop, self.size)
        )
        return NewLight(lighting, even, renders, self._correction, strength, behind)

    def layers(
        self, target: Tensor | Lighting | None = None, view: Angles = None, *, even: float = 0.0
    ) -> Layers:
        """Every layer of `box`'s upright crop, as `Model.decompose` gives them, with the colour transform undone."""
        person = self._people[self._main]
        layers = person.layers(_checked(target, even), even, view)
        for name in layers.keys() & {"albedo", "diffuse", "residual", "image", "texture"}:
            layers[name] = layers[name] * person.transfer.tone * self._correction
        return layers | {"source_image": person.transfer.window.cut(self._pixels)[None]}

    def layer_mask(self) -> Tensor:
        """(1, 1, h, w): the mask on the grid of `layers`."""
        return self._people[self._main].transfer.window.cut(self.mask)[None]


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
