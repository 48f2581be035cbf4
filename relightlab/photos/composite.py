"""The relit photo from a Scene and its faces' renders. These functions keep nothing and change nothing.

    result = matte · people + (1 − matte) · background

The people are the Upsampler's faces, which fade into the photo times the bodies' change of light.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab.imaging.window import Box, Window
from relightlab.interfaces.photos import EncodedFace, Paste, Upsampler
from relightlab.photos.fields import resampled
from relightlab.photos.pipeline import Scene
from relightlab.physics import Lighting, luminance

#: A large photo is made in bands of rows of so many pixels, which keeps its memory flat.
_PIXELS_AT_ONCE = 2**19


class Piece(NamedTuple):
    """What the Upsampler needs to make some pixels of one person's crop, and the `weights` with which they count."""

    person: int
    face: EncodedFace
    pixels: Tensor
    paste: Paste
    weights: Tensor


class Band(NamedTuple):
    """Some rows of the photo, with all that no light changes. The mattes are (1, rows, W)."""

    rows: slice
    pixels: Tensor
    everyone: Tensor
    relit: Tensor
    bodies: Tensor  # those who are relit, outside the crops
    pieces: list[tuple[tuple[EllipsisType, slice, slice], Piece]]  # each with its place in the band


class Look(NamedTuple):
    """The new light, and what goes behind the people: a `backdrop` of any size, or else the photo times `behind`."""

    lighting: Lighting
    even: float
    strength: float
    behind: Tensor
    backdrop: Tensor | None


def composite(
    scene: Scene, bands: Iterable[Band], upsampler: Upsampler, renders: dict[int, Tensor], look: Look
) -> Iterator[Tensor]:
    """Each of the scene's `bands` relit, linear (3, rows, W). `renders` are the model's own, by person."""
    gain, grid = look.strength * scene.correction, scene.bodies.grid
    renders = {
        i: renders[i] * (gain * face.tone / face.gain * face.motion) for i, face in scene.people.items()
    }

    known = torch.zeros(())
    for person, face, old, shrunk, weights in _thumbnails(scene, upsampler):
        new = upsampler.upsample(face, renders[person], old, shrunk).cpu()
        known = known + face.window.onto(torch.cat([new, old]) * weights, grid.size, beyond="zeros")
    change = scene.bodies.change(known, gain * scene.bodies.guess(look.lighting, look.even))

    for rows, pixels, everyone, relit, bodies, pieces in bands:
        result = resampled(change, grid.extent, rows).mul_(bodies).add_(everyone - look.strength * relit)
        if look.backdrop is None:
            result.addcmul_(look.behind, 1 - everyone).mul_(pixels)
        else:
            result.mul_(pixels).addcmul_(covering(look.backdrop, grid.extent, rows), 1 - everyone)
        for place, (person, face, own, paste, weights) in pieces:
            result[place].addcmul_(upsampler.upsample(face, renders[person], own, paste).cpu(), weights)
        yield result.clamp_(min=0)


def bands_of(scene: Scene, upsampler: Upsampler) -> Iterator[Band]:
    """The photo from the top down."""
    height, width = scene.photo.shape[1:]
    step = max(1, _PIXELS_AT_ONCE // width)
    for rows in (slice(top, min(top + step, height)) for top in range(0, height, step)):
        pixels, (everyone, relit) = scene.photo[:, rows].float(), scene.mattes(rows)
        bodies, pieces = relit.clone(), []
        for person, face in scene.people.items():
            _, down, across = face.window.region
            shared = slice(max(rows.start, down.start), min(rows.stop, down.stop))
            if shared.start < shared.stop:
                place = (..., slice(shared.start - rows.start, shared.stop - rows.start), across)
                paste = partial(face.window.paste, rows=shared)
                weights = paste(scene.reaches[person]) * relit[place]
                bodies[place] -= weights
                pieces.append((place, _piece(upsampler, person, face, pixels[place], paste, weights)))
        yield Band(rows, pixels, everyone, relit, bodies, pieces)


def covering(backdrop: Tensor, size: tuple[int, int], rows: slice | None = None) -> Tensor:
    """These rows of an image that keeps its proportions and covers a photo of (H, W)."""
    _, height, width = backdrop.shape
    scale = max(size[0] / height, size[1] / width)
    box = Box.around(size[1] / 2, size[0] / 2, scale * width, scale * height)
    return Window(box, (height, width), size).paste(backdrop, rows)


def _thumbnails(scene: Scene, upsampler: Upsampler) -> Iterator[Piece]:
    """Each whole crop, small, from which the bodies take up the change of light. The weights put the face at 1."""
    for person, face in scene.people.items():
        shrunk = partial(resampled, size=face.fit.image.shape[1:])
        weights = shrunk(scene.reaches[person] * face.matte) / (
            luminance(face.fit.mean(face.fit.image)) + 1e-6
        )
        yield _piece(upsampler, person, face, shrunk(face.image), shrunk, weights)


def _piece(
    upsampler: Upsampler, person: int, face: EncodedFace, pixels: Tensor, paste: Paste, weights: Tensor
) -> Piece:
    return Piece(
        person, replace(face, prepared=upsampler.prepare(face, pixels, paste)), pixels, paste, weights
    )
