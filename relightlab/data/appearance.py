"""How the training images look, so that a photo can be cropped and coloured like them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import Dataset
from relightlab.data.faces import UPRIGHT, face_colour, find_face
from relightlab.imaging.resample import centre_crop
from relightlab.imaging.window import Box

#: What is assumed where nothing is known: a whole head, in colour, on black.
USUAL_APPEARANCE: dict[str, Any] = {
    "aspect": 1,
    "face": [0, 0, 0.74],
    "colour": [0.3, 0.17, 0.11],
    "grey": False,
    "cut_out": True,
}
_CAPTURES = 12
_FRAMES = 4
_BLACK = 0.003


def with_defaults(appearance: dict[str, Any] | None) -> dict[str, Any]:
    """Complete a run's appearance with the usual values for what it does not record."""
    return USUAL_APPEARANCE | {key: value for key, value in (appearance or {}).items() if value is not None}


def describe_appearance(entries: Sequence[CachedCapture], dataset: Dataset) -> dict[str, Any]:
    """Describe the training images, from a few evenly spaced captures:

    `aspect`  the images' width over their height
    `face`    the face's centre x and y, from the image's centre, and its side, all in image heights;
              None where the images show no faces
    `colour`  the middle of a face under a frontal light of intensity 1
    `grey`    whether the images have no colour
    `cut_out` whether the model only ever sees people on black
    """
    settings = dataset.config
    images = [
        centre_crop(_frontal(entry), settings.crop_size)
        for entry in entries[:: -(-len(entries) // _CAPTURES)]
    ]
    height, width = settings.crop_size
    framing = (dataset.appearance or {}).get("face") or _framing(images)
    x, y, side = (share * height for share in framing or USUAL_APPEARANCE["face"])
    face = Box.around(width / 2 + x, height / 2 + y, side, side)
    colours = torch.stack([face_colour(image, face) for image in images])
    corners = torch.stack([image[:, 0, [0, -1]].amax(0) for image in images])
    return {
        "aspect": width / height,
        "face": framing,
        "colour": [round(value, 4) for value in colours.mean(0).tolist()],
        "grey": all(bool((image == image[:1]).all()) for image in images),
        "cut_out": bool(corners.median() < _BLACK) and not settings.augment.backdrop,
    }


def _framing(images: Sequence[Tensor]) -> list[float] | None:
    """Return the median face's bounding box, if at least a quarter of the images show a face."""
    height, width = images[0].shape[1:]
    boxes = [face.box for image in images if (face := find_face(image, height / 5, UPRIGHT))]
    if 4 * len(boxes) < len(images):
        return None
    x, y, side = torch.tensor([(*box.centre, box.side) for box in boxes]).quantile(0.5, dim=0).tolist()
    return [round(value / height, 3) for value in (x - width / 2, y - height / 2, side)]


def _frontal(entry: CachedCapture) -> Tensor:
    """Average the frames that are lit most nearly from the camera into one, (3, H, W), under an intensity of 1."""
    lights = entry.lights()
    nearest = F.normalize(lights, dim=1)[:, 2].topk(min(_FRAMES, len(lights))).indices
    frames = entry.read("images", nearest.tolist()).float()
    return frames.sum(0) / lights[nearest, 2].abs().sum().clamp(min=1e-3)
