"""The photo pipeline, up to the point where a new light is known.

    image ─▶ FaceDetector ─▶ aligned crop ─▶ Encoder ─▶ Renderer, Refiner ─▶ Upsampler ─▶ composite
      └────▶ Matting, on the whole frame ───────────────────────────────────────────────────┘

`analyse` makes a Scene of a photo, once. For each light, `composite` then joins it with the faces' renders.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from relightlab.data.faces import Face, face_colour
from relightlab.imaging.window import Window, whole
from relightlab.interfaces.photos import EncodedFace
from relightlab.model import Model
from relightlab.photos.body import Bodies, Room, room_shading
from relightlab.photos.components import components_of
from relightlab.photos.encoding import crop_window, encode_face, render_image, takes_light_out
from relightlab.photos.fields import feathering, headroom_of, resampled, smoothstep
from relightlab.photos.inputs import Shot, together
from relightlab.physics import Lighting, luminance

#: The grid for all that is smooth has so many cells across the smallest face, and at most so many along the photo.
_ACROSS_FACE, _ALONG_PHOTO = 24, 256


@dataclass(frozen=True)
class Scene:
    """All that is known of a photo before a new light is."""

    photo: Tensor  # (3, H, W); float16 if it is large
    faces: list[Face]  # from left to right
    people: dict[int, EncodedFace]  # those who are relit, by their index in `faces`
    reaches: dict[
        int, Tensor
    ]  # for each of those, (1, h, w) on their crop: where the Upsampler's pixels count
    matte: Tensor  # (1, h, w), of everyone, at any resolution
    shares: Tensor  # (N, 1, h, w), each face's share of each cell of the bodies' grid
    chosen: Tensor | None  # (1, h, w), the share that is relit, if one face was picked from several
    bodies: Bodies
    room: Room
    correction: Tensor  # (3, 1, 1), of the people's white balance and exposure

    def mattes(self, rows: slice | None = None) -> tuple[Tensor, Tensor]:
        """The matte of everyone and that of those who are relit, in these rows of the photo."""
        size = self.photo.shape[1:]
        everyone = resampled(self.matte, size, rows)
        return everyone, everyone if self.chosen is None else everyone * resampled(self.chosen, size, rows)


class Steps:
    """The costly steps of the pipeline for one model. A video overrides them to reuse what earlier frames gave."""

    def __init__(self, model: Model, source: Tensor | None) -> None:
        self.model, self.source = model, source
        self.detector, self.matting, self.upsampler = components_of(model)

    def faces(self, shot: Shot) -> list[Face]:
        """A delighting model knows faces only as the detector frames them, so drawn boxes are aligned for it."""
        return shot.aligned(self.detector) if takes_light_out(self.model) else shot.faces

    def matte(self, image: Tensor, faces: list[Face]) -> Tensor:
        return self.matting.estimate(image, faces).float().cpu()

    def window(self, index: int, photo: Tensor, face: Face) -> Window:
        return crop_window(self.model, photo, face)

    def encode(self, index: int, face: Face, window: Window, image: Tensor, matte: Tensor) -> EncodedFace:
        encoded = encode_face(self.model, face, window, image, matte, self.source)
        return replace(encoded, tone=self.upsampler.skin_tone(encoded))

    def render(self, index: int, face: EncodedFace, lighting: Lighting, even: float) -> Tensor:
        return render_image(self.model, face, lighting, even)


def analyse(steps: Steps, shot: Shot, chosen: int | None, auto_correct: bool) -> Scene:
    """Find out who is where in a photo, and encode each face. Only the face of index `chosen` is relit, if given."""
    photo, size = shot.photo, (shot.photo.shape[1], shot.photo.shape[2])
    faces = steps.faces(shot)

    # Which pixels are people, and whose they are.
    if shot.mask is not None:
        matte = estimates = shot.mask
    else:
        estimates = steps.matte(shot.small, [face.scaled(*shot.shrink) for face in faces])
        # Where two people touch, each one's matte is a half, and their maximum would leave a seam.
        matte = steps.matting.refine(
            shot.small, estimates.pow(3).sum(0, keepdim=True).pow(1 / 3).clamp(max=1)
        )
    grid = whole(size, min(_ACROSS_FACE / min(face.box.side for face in faces), _ALONG_PHOTO / max(size)))
    shares = shares_of(faces, grid, grid.cut(estimates))
    picked = smoothstep(shares[chosen], 0.15, 0.9) if chosen is not None and len(faces) > 1 else None

    # Each face, encoded once.
    people, reaches = {}, {}
    for index in [chosen] if chosen is not None else _within(shot.mask, faces):
        window = steps.window(index, photo, faces[index])
        share = window.cut(shares[index])
        people[index] = steps.encode(
            index, faces[index], window, window.cut(photo), window.cut(matte) * share
        )
        reaches[index] = feathering(window) * share

    # The photo's own light, on all that lies outside the crops.
    lights = together([person.fit.lighting for person in people.values()])
    lights = Lighting(lights.directions, lights.weights / len(people))
    sides = [faces[index].box.side for index in people]
    bodies = Bodies.of(grid.cut(matte) * shares[list(people)], sides, grid, lights)
    correction = of_room = torch.ones(3, 1, 1)
    if auto_correct:
        headroom = headroom_of(resampled(shot.small, (64, 64)))
        correction = steps.upsampler.white_balance(list(people.values()), headroom)
        of_room = correction * (headroom / luminance(correction)).clamp(max=1)  # it may be bright already
    room = Room(room_shading(lights), of_room)
    return Scene(photo, faces, people, reaches, matte, shares, picked, bodies, room, correction)


def shares_of(faces: list[Face], grid: Window, mattes: Tensor) -> Tensor:
    """(N, 1, h, w), which sum to 1. A cell goes to the face that it shows, or to the nearest body that holds it."""
    claims = []
    for face in faces:
        x, y = face.places(*grid.places())
        on_face = smoothstep(torch.hypot(x / 0.5, y / 0.65), 1.3, 0.9)
        claims.append(8 * (on_face - x.square() - torch.where(y > 0, 0.35 * y, y).square()))
    return (torch.stack(claims) + 3 * (mattes + 0.01).log()).softmax(0)[:, None]


def _within(mask: Tensor | None, faces: list[Face]) -> list[int]:
    """The indices of the faces that a user's mask holds, or of all if it holds none."""
    held = [i for i, face in enumerate(faces) if mask is not None and face_colour(mask, face.box) > 0.25]
    return held or list(range(len(faces)))
