"""How the training pictures look, so that a photo can be cropped and coloured like them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.faces import face_colour, find_face
from relightlab.imaging.resample import centre_crop
from relightlab.imaging.window import Box

_CAPTURES = 12
_FRAMES = 4
_BLACK = 0.003


def describe_appearance(entries: Sequence[CachedCapture], settings: DataSettings) -> dict[str, Any]:
    """From a few evenly spaced captures:

    `aspect`  the pictures' width over their height
    `face`    the face's centre x and y, from the picture's centre, and its side, all in picture heights;
              None where the pictures show no faces
    `colour`  the middle of a face under a frontal light of intensity 1
    `grey`    whether the pictures have no colour
    `cut_out` whether the model only ever sees people on black
    """
    pictures = [
        centre_crop(_frontal(entry), settings.crop_size)
        for entry in entries[:: -(-len(entries) // _CAPTURES)]
    ]
    height, width = settings.crop_size
    faces = [find_face(picture, sides=(64,)) for picture in pictures]
    if not any(faces) and height >= 128:
        faces = [find_face(picture, sides=(160,)) for picture in pictures[:3]]
    found = [(*face.centre, face.side) for face in faces if face]
    x, y, side = width / 2, height / 2, 0.75 * height
    if has_faces := 4 * len(found) >= len(faces):
        x, y, side = torch.tensor(found).quantile(0.5, dim=0).tolist()
    colours = torch.stack([face_colour(picture, Box.around(x, y, side, side)) for picture in pictures])
    corners = torch.stack([picture[:, 0, [0, -1]].amax(0) for picture in pictures])
    framing = [(x - width / 2) / height, y / height - 0.5, side / height]
    return {
        "aspect": width / height,
        "face": [round(value, 3) for value in framing] if has_faces else None,
        "colour": [round(value, 4) for value in colours.mean(0).tolist()],
        "grey": all(bool((picture == picture[:1]).all()) for picture in pictures),
        "cut_out": bool(corners.median() < _BLACK) and not settings.augment.backdrop,
    }


def _frontal(entry: CachedCapture) -> Tensor:
    """(3, H, W): the mean of the frames lit most nearly from the camera, as under an intensity of 1."""
    lights = entry.lights()
    nearest = F.normalize(lights, dim=1)[:, 2].topk(min(_FRAMES, len(lights))).indices
    with entry.open() as file:
        frames = torch.stack([file.get_slice("images")[index] for index in nearest.tolist()]).float()
    return frames.sum(0) / lights[nearest, 2].abs().sum().clamp(min=1e-3)
