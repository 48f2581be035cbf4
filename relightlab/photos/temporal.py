"""All that a video's frame takes from the one before: it saves most of the work, and prevents flicker."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.faces import Face
from relightlab.imaging.window import Box, Window
from relightlab.interfaces.photos import EncodedFace
from relightlab.model import Model
from relightlab.nn import gaussian_blur
from relightlab.photos.body import Room
from relightlab.photos.encoding import crop_window
from relightlab.photos.fields import resampled, smoothstep
from relightlab.photos.inputs import Shot
from relightlab.photos.pipeline import Scene, Steps, analyse, shares_of
from relightlab.photos.tracking import face_patch, is_same_face
from relightlab.physics import Lighting, luminance

#: The model sees a face, and the Matting a frame, on every so many frames.
_ENCODE_EVERY, _MATTE_EVERY = 3, 6
#: The new frame's weight in each exponential moving average (EMA).
_EMA = 0.2
#: A change counts as motion between so many times the image's usual one, which is its noise.
_MOTION = 2.0, 5.0
#: In the square root of brightness: the most that is noise, and the mean change at which a face is encoded anew.
_MOST_NOISE, _UNLIKE = 0.008, 0.05


class _Matte(NamedTuple):
    layers: Tensor  # (3 + N, h, w): the frame of the last estimate, and that estimate
    faces: list[Face]  # in that frame
    age: int


class _Person(NamedTuple):
    encoded: EncodedFace  # when the model last saw the face
    age: int
    denoised: Tensor  # this frame's crop


class _Render(NamedTuple):
    layers: object
    light: object
    image: Tensor


class Frame(Steps):
    """The pipeline's steps for one frame, which lean on those of the frame `before`. A photo has none before it."""

    def __init__(self, model: Model, source: Tensor | None, before: "Frame | None") -> None:
        super().__init__(model, source)
        self._before = before if before and before.model is model else None
        #: By the index of each face that the frame before showed too, its index there.
        self._pairs: dict[int, int] = {}
        self._given: list[Face] = []
        self._seen: list[tuple[Face, Tensor]] = []
        self._matte: _Matte | None = None
        self._people: dict[int, _Person] = {}
        self._inherited: dict[int, _Render] = {}
        self._renders: dict[int, _Render] = {}
        self._gains: list[Tensor] = []

    def analyse(self, shot: Shot, chosen: int | None, auto_correct: bool) -> Scene:
        scene = analyse(self, shot, chosen, auto_correct)
        self._gains = [scene.correction, *scene.room]
        if self._before and self._pairs:
            self._gains = [
                old.lerp(new, _EMA) for old, new in zip(self._before._gains, self._gains, strict=True)
            ]
        self._before = None  # or a video would hold all its frames
        return replace(scene, correction=self._gains[0], room=Room(*self._gains[1:]))

    def faces(self, shot: Shot) -> list[Face]:
        """Also pairs each face with the last frame's, and takes over all that is known of it."""
        before, self._given = self._before, shot.faces
        faces = (
            [face for face, _ in before._seen]
            if before and before._given == shot.faces
            else super().faces(shot)
        )
        self._seen = [(face, face_patch(shot.photo, face)) for face in faces]
        if before:
            self._pairs = {
                now: then
                for now, one in enumerate(self._seen)
                for then, other in enumerate(before._seen)
                if is_same_face(*one, *other)
            }
            self._people = {
                now: before._people[then] for now, then in self._pairs.items() if then in before._people
            }
            self._inherited = {
                now: before._renders[then] for now, then in self._pairs.items() if then in before._renders
            }
            is_same_cast = (
                list(self._pairs.values()) == list(range(len(faces))) == list(range(len(before._seen)))
            )
            self._matte = before._matte if is_same_cast else None
        return faces

    def matte(self, image: Tensor, faces: list[Face]) -> Tensor:
        """Between estimates, each person's part of the matte moves with their face."""
        if (last := self._matte) and last.age + 1 < _MATTE_EVERY:
            self._matte = last._replace(age=last.age + 1)
            return _moved(last, faces, image, last.layers.shape[1:])[3:]
        matte = super().matte(image, faces)
        small = resampled(image, (matte.shape[1], matte.shape[2]))
        if last:
            old = _moved(last, faces, image, matte.shape[1:])
            matte = old[3:].lerp(matte, _novelty(old[:3], small))
        self._matte = _Matte(torch.cat([small, matte]), faces, 0)
        return matte

    def window(self, index: int, photo: Tensor, face: Face) -> Window:
        """A crop keeps its number of pixels for as long as that will do."""
        window = super().window(index, photo, face)
        height = len(last.denoised[0]) if (last := self._people.get(index)) else 0
        return (
            crop_window(self.model, photo, face, height)
            if abs(height / window.size[0] - 1) < 0.15
            else window
        )

    def encode(self, index: int, face: Face, window: Window, image: Tensor, matte: Tensor) -> EncodedFace:
        """The model sees a denoised crop. Until it does again, the crop's own change is carried into its render."""
        last, denoised = self._people.get(index), image
        if last:
            old = resampled(last.denoised, window.size)
            denoised = old.lerp(image, _novelty(old, image))
        if not (last and last.age + 1 < _ENCODE_EVERY and _is_alike(last.encoded.image, denoised)):
            self._people[index] = _Person(super().encode(index, face, window, denoised, matte), 0, denoised)
            return replace(self._people[index].encoded, image=image)
        self._people[index], seen = last._replace(age=last.age + 1, denoised=denoised), last.encoded
        noise = 0.02 * luminance(seen.fit.mean(seen.fit.image)) + 1e-6
        motion = ((denoised + noise) / (seen.image + noise)).clamp_(0.2, 5)
        return replace(seen, face=face, window=window, image=image, matte=matte, motion=motion)

    def render(self, index: int, face: EncodedFace, lighting: Lighting, even: float) -> Tensor:
        """The last frame's render serves until the face is encoded anew or the light moves."""
        if lighting.directions.requires_grad or lighting.weights.requires_grad:
            return super().render(index, face, lighting, even)
        last, light = (
            self._inherited.get(index),
            (lighting.directions.tolist(), lighting.weights.tolist(), even),
        )
        if not (last and last.layers is face.layers and last.light == light):
            last = _Render(face.layers, light, super().render(index, face, lighting, even))
        self._renders[index] = last
        return last.image


def _moved(last: _Matte, faces: list[Face], image: Tensor, size: tuple[int, ...]) -> Tensor:
    """The last estimate's layers at this size, with each of its faces where that now lies in `image`."""
    _, height, width = image.shape
    grid = Window(Box(0, 0, width, height), (size[0], size[1]), (height, width))
    origins = [
        torch.complex(*now.places(*grid.places())) * then.edge + complex(*then.box.centre)
        for now, then in zip(faces, last.faces, strict=True)
    ]
    places = torch.view_as_real((shares_of(faces, grid, torch.ones(()))[:, 0] * torch.stack(origins)).sum(0))
    places = 2 * places / torch.tensor([width, height]) - 1
    return F.grid_sample(last.layers[None], places[None], padding_mode="border", align_corners=False)[0]


def _novelty(before: Tensor, now: Tensor) -> Tensor:
    """(1, h, w): each pixel's weight for the new image (3, h, w), from that of the EMA up to 1 where it has moved."""
    change = gaussian_blur(
        gaussian_blur((luminance(now).sqrt_() - luminance(before).sqrt_())[None], 1.0).abs_(), 1.5
    )
    noise = change[:, ::4, ::4].median().clamp(1e-4, _MOST_NOISE)
    return smoothstep(change / noise, *_MOTION).mul_(1 - _EMA).add_(_EMA)


def _is_alike(before: Tensor, now: Tensor) -> bool:
    """Whether a face has changed so little that its shading need not."""
    first, second = (each[:, ::2, ::2].sum(0).sqrt_() for each in (before, now))
    return before.shape == now.shape and bool((first - second).abs().mean() < _UNLIKE * first.mean())
