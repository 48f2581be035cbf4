"""The person's matte, hair included: from the pretrained network, with its edge moved onto the photo's."""

from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from relightlab.api import load
from relightlab.data.faces import Face
from relightlab.imaging.window import Window, regrid, upright
from relightlab.model import Model
from relightlab.photos.crops import face_window
from relightlab.photos.detail import away_from_seams, blur, smoothstep
from relightlab.physics import luminance
from relightlab.pretrained import DEFAULT_RUN

#: The network's second framing, which holds the shoulders: the face's centre and side, in heights of the picture.
_WIDE = (0.0, 0.016, 1 / 3.4)
#: Differences in the square root of a colour that are smaller than this do not move the edge.
_FAINT = 0.025


def person_matte(photo: Tensor, face: Face, scene: Window) -> Tensor:
    """(1, h, w) on the grid of `scene`, which is turned as the face is. Below the shoulders it goes straight down."""
    model = _network()
    assert model.appearance is not None
    size = model.size, model.size
    wide, close = (face_window(photo, face, framing, size) for framing in (_WIDE, model.appearance["face"]))
    pictures = torch.stack([wide.cut(photo), close.cut(photo)])
    exposure = 0.9 / (luminance(pictures[1]).quantile(0.98) + 1e-4)
    mattes = model.encode((pictures * exposure).clamp(0, 1))["matte"]
    x, y = scene.places()
    beyond = torch.maximum((x - wide.box.centre[0]).abs(), wide.box.centre[1] - y) / wide.box.height
    matte = regrid(mattes[0], wide, scene) * smoothstep(beyond, 0.6, 0.5)
    trust = away_from_seams(close)
    inside = regrid(F.pad(trust[:, 1:-1, 1:-1], (1, 1, 1, 1)), close, scene)
    matte = _without_islands(matte.lerp(regrid(mattes[1], close, scene), 0.75 * inside))
    # What a user's box holds is relit, even if the network sees no person there.
    box = upright(face.box, face.roll, scene.picture)
    oval = smoothstep(
        torch.hypot((x - box.centre[0]) / 0.45, (y - box.centre[1]) / 0.58) / box.side, 1.1, 0.9
    )[None]
    return matte if (matte * oval).sum() > 0.5 * oval.sum() else matte.maximum(oval)


def refined(matte: Tensor, photo: Tensor, scene: Window) -> Tensor:
    """The matte at the photo's size, by a guided filter on its colours (He, Sun and Tang 2010)."""
    small = scene.cut(photo)
    white = float(small.max()) + 1e-6
    colours = (small / white).clamp(min=0).sqrt()
    mean, level = blur(colours, 1.5), blur(matte, 1.5)
    products = blur((colours[:, None] * colours).flatten(0, 1), 1.5).unflatten(0, (3, 3))
    variance = (products - mean[:, None] * mean).permute(2, 3, 0, 1) + _FAINT**2 * torch.eye(3)
    covariance = (blur(colours * matte, 1.5) - mean * level).permute(1, 2, 0)
    slopes = torch.linalg.solve(variance, covariance).permute(2, 0, 1)
    result = scene.spread(blur(level - (slopes * mean).sum(0), 1.0))
    for channel, slope in zip(photo, blur(slopes, 1.0), strict=True):
        result.addcmul_(scene.spread(slope[None]), (channel / white).clamp_(0, 1).sqrt_())
    return smoothstep(result, 0.15, 0.9)


def _without_islands(matte: Tensor) -> Tensor:
    """Only the largest piece is the person."""
    pieces, count = ndimage.label(matte[0].numpy() > 0.5)
    if count == 0:
        return matte
    largest = torch.from_numpy(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())
    return matte * (4 * blur(largest[None].float(), 3.0)).clamp(max=1)


@cache
def _network() -> Model:
    return load(DEFAULT_RUN)
