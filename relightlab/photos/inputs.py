"""What a user hands to a Portrait, read and checked."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from relightlab.data.faces import Face, FaceDetector, face_colour, find_faces
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array, from_array
from relightlab.imaging.images import Encoding, read_photo
from relightlab.imaging.window import Box, cut
from relightlab.photos.fields import resampled
from relightlab.physics import FRONTAL, Lighting

#: A file, a PIL image, a numpy array (H, W, C), or a linear tensor (C, H, W).
Picture = str | os.PathLike[str] | Array | Tensor

#: Left, top, width and height, or a Face, which has a roll too.
Place = Sequence[float] | Face

SMALLEST_FACE = 8
#: The FaceDetector and the Matting see a copy of the photo with at most so many pixels.
_MOST_PIXELS = 2**22
#: The highest intensity of a light.
BRIGHTEST = 1000


class NoFace(RelightError):
    """No face was found, and no box was given."""


class Shot(NamedTuple):
    photo: Tensor  # (3, H, W), less the ambient shot; float16 if it is large
    small: Tensor  # the same in float32, and shrunk if it is large
    faces: list[Face]  # from left to right
    drawn: list[bool]  # for each, whether it is a box that someone drew
    mask: Tensor | None  # (1, H, W), the user's
    alpha: Tensor | None  # (1, H, W)

    @property
    def shrink(self) -> tuple[float, float]:
        """The factors across and down from `photo` to `small`."""
        return self.small.shape[2] / self.photo.shape[2], self.small.shape[1] / self.photo.shape[1]

    def aligned(self, detector: FaceDetector) -> list[Face]:
        """The faces, with each drawn box as the detector would have placed it."""
        across, down = self.shrink
        return [
            detector.align(self.small, face.box.scaled(across, down)).scaled(1 / across, 1 / down)
            if drawn
            else face
            for face, drawn in zip(self.faces, self.drawn, strict=True)
        ]


def read_shot(
    photo: Picture,
    detector: FaceDetector,
    box: Place | Sequence[Place] | None,
    mask: Picture | None = None,
    ambient: Picture | None = None,
    longest_side: int | None = None,
    encoding: Encoding = "auto",
) -> Shot:
    name, (pixels, alpha) = name_of(photo), read_picture(photo, "photo", encoding, compact=True)
    height, width = pixels.shape[1:]
    places = [
        (one, False) if isinstance(one, Face) else (Face(checked_box(one, (height, width), name)), True)
        for one in as_places(box)
    ]
    matte = None if mask is None else read_mask(mask, (height, width))
    dark = None if ambient is None else read_ambient(ambient, (height, width), encoding)
    if longest_side is not None and (scale := longest_side / max(height, width)) < 1:
        size, whole = (max(1, round(height * scale)), max(1, round(width * scale))), Box(0, 0, width, height)
        pixels = cut(pixels, whole, size)
        matte, dark, alpha = (
            None if part is None else cut(part, whole, size) for part in (matte, dark, alpha)
        )
        factors = size[1] / width, size[0] / height
        places = [(face.scaled(*factors), drawn) for face, drawn in places]
    places.sort(key=lambda place: place[0].box.centre)
    # An image that was read here is ours to change, and a large one is too large to copy.
    lit = (pixels.clone() if isinstance(photo, Tensor) else pixels) if dark is None else pixels - dark
    small = _shrunk(lit.clamp_(min=0))
    if not places:
        seen = small if dark is None else _shrunk(pixels)
        places = [(face, False) for face in _found(detector, seen, (lit.shape[1], lit.shape[2]))]
    if not (faces := [face for face, _ in places]):
        raise no_face(name)
    if dark is not None and not any(
        face_colour(lit, face.box).sum() > 0.02 * face_colour(pixels, face.box).sum() for face in faces
    ):
        raise RelightError(f"The face in {name} is no brighter than without flash. Swap the two shots.")
    # Alpha that only rounds the corners or frames the image is no matte of the person.
    is_cut_out = alpha is not None and alpha.mean() < 0.9
    matte = alpha if matte is None and is_cut_out else matte
    return Shot(lit, small, faces, [drawn for _, drawn in places], matte, alpha)


def _shrunk(photo: Tensor) -> Tensor:
    """In bands of rows, since the whole of a large photo in float32 would double its memory."""
    if (scale := math.sqrt(_MOST_PIXELS / photo[0].numel())) >= 1:
        return photo.float()
    height, width = size = [max(1, round(scale * side)) for side in photo.shape[1:]]
    small = torch.empty(3, height, width)
    for rows in (slice(top, min(top + 128, height)) for top in range(0, height, 128)):
        small[:, rows] = resampled(photo, size, rows)
    return small


def _found(detector: FaceDetector, small: Tensor, size: tuple[int, int]) -> list[Face]:
    """The faces in a photo of this size, of which `small` is a copy."""
    across, down = size[1] / small.shape[2], size[0] / small.shape[1]
    smallest = None if across == 1 else max(48 / across, max(small.shape) / 128)
    return [face.scaled(across, down) for face in find_faces(small, detector, smallest)]


def as_places(box: Place | Sequence[Place] | None) -> list[Place]:
    if box is None or isinstance(box, Face):
        return [] if box is None else [box]
    are_several = all(isinstance(one, Face | Sequence) or np.ndim(one) for one in box)
    return cast(list[Place], list(box) if are_several else [box])


def no_face(name: str) -> NoFace:
    return NoFace(
        f"No face was found in {name}. If it shows one, give its place as --box LEFT,TOP,WIDTH,HEIGHT."
    )


def face_index(face: int, count: int, name: str) -> int:
    """From a user's number, which counts from 1."""
    if face not in range(1, count + 1):
        faces, choice = (
            ("1 face", "1") if count == 1 else (f"{count} faces", f"1 to {count}, from left to right")
        )
        raise RelightError(f"There is no face {face} in {name}, which has {faces}. --face takes {choice}.")
    return int(face) - 1


def checked_box(box: Sequence[float], size: tuple[int, int], name: str) -> Box:
    if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < SMALLEST_FACE:
        raise RelightError(
            f"The box {tuple(box)} must be left, top, width and height, at least {SMALLEST_FACE} pixels each way."
        )
    face, (height, width) = Box(*box), size
    x, y = face.centre
    if not (0 < x < width and 0 < y < height and face.side <= 2 * min(size)):
        raise RelightError(
            f"The box {tuple(box)} does not lie in {name}, which is {width}×{height}. Give left, top, width and "
            "height in its pixels."
        )
    return face


def read_mask(mask: Picture, size: tuple[int, int]) -> Tensor:
    """(1, *size), from an image's alpha, or else its grey levels. It may have another resolution."""
    name = f"The mask {name_of(mask, '')}".strip()
    if isinstance(mask, Tensor):
        values = _checked(mask.float()[None] if mask.dim() == 2 else mask.float(), "mask", 1)
    else:
        colours, alpha = read_picture(mask, "mask", "linear")
        values = colours.mean(0, keepdim=True) if alpha is None else alpha
    height, width = values.shape[1:]
    if abs(math.log(height * size[1] / (width * size[0]))) > 0.02:
        raise RelightError(
            f"{name} is {width}×{height}, but the photo is {size[1]}×{size[0]}. Crop them alike."
        )
    if not values.max() > 0:
        raise RelightError(f"{name} is all black. Make the person white.")
    return (values if (height, width) == size else cut(values, Box(0, 0, width, height), size)).clamp(0, 1)


def read_ambient(ambient: Picture, size: tuple[int, int], encoding: Encoding) -> Tensor:
    dark = read_picture(ambient, "ambient", encoding)[0]
    if dark.shape[1:] != size:
        name = f" {name_of(ambient, '')}".rstrip()
        raise RelightError(
            f"The shot without flash{name} is {dark.shape[2]}×{dark.shape[1]}, but the photo is "
            f"{size[1]}×{size[0]}. Take both with the same camera and settings."
        )
    return dark


def as_source(source: Tensor | Sequence[float] | None) -> Tensor | None:
    if source is None:
        return None
    light = torch.as_tensor(source).float().cpu().flatten()
    if light.shape != (3,) or not 0 < light.norm() < math.inf:
        raise RelightError("`source` must be one light, (3,): its direction times an intensity above 0.")
    return light


def as_lighting(target: Tensor | Lighting | None) -> Lighting:
    """One sample's lights, on the CPU. None is one light that is off."""
    if target is None:
        return Lighting(torch.tensor([[FRONTAL]]), torch.zeros(1, 1, 3))
    if not isinstance(target, Lighting):
        light = torch.as_tensor(target).float()
        if light.shape not in ((3,), (1, 3)):
            raise RelightError(f"`target` must be one light, (3,), or a Lighting, not {tuple(light.shape)}.")
        target = Lighting.from_vector(light.view(1, 3))
    if len(target.weights) != 1 or not (target.directions + target.weights).isfinite().all():
        raise RelightError("`target` must hold finite lights for one photo, (1, K, 3).")
    return Lighting(target.directions.float().cpu(), target.weights.float().cpu())


def together(lightings: Sequence[Lighting]) -> Lighting:
    return Lighting(
        torch.cat([each.directions for each in lightings], 1),
        torch.cat([each.weights for each in lightings], 1),
    )


def name_of(picture: Picture, otherwise: str = "the photo") -> str:
    return otherwise if isinstance(picture, Tensor | Array) else os.fspath(picture)


def read_picture(
    picture: Picture, role: str, encoding: Encoding = "auto", compact: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Linear (3, H, W), and the alpha."""
    if isinstance(picture, Tensor):
        return _checked(picture, role, 3), None
    return (
        from_array(picture, encoding)
        if isinstance(picture, Array)
        else read_photo(Path(picture), encoding, compact=compact)
    )


def _checked(picture: Tensor, name: str, channels: int) -> Tensor:
    is_picture = picture.dim() == 3 and len(picture) == channels and picture.is_floating_point()
    if not (is_picture and picture.numel() and picture.sum().isfinite()):
        raise RelightError(f"`{name}` must be a file, or finite floats ({channels}, H, W), where 1 is white.")
    if picture.requires_grad:
        raise RelightError(
            f"A Portrait passes no gradient to its `{name}`. Detach that, or use `model.relight`."
        )
    return picture.float().cpu()
