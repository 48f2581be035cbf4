"""The alpha matte of a photo's people, hair included, from the pretrained model."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

import relightlab
from relightlab import Encoder, Face, Matting, Model, Run
from relightlab.data import resize
from relightlab.photos import Window, blur, feathering, regrid, smoothstep, whole
from relightlab.physics import luminance

_RUN = "pretrained:portrait"
#: The network's second framing, which holds the shoulders: the face's centre and side, in heights of the crop.
_WIDE = (0.0, 0.016, 1 / 3.4)
#: The framing in which both are joined. Its margin is where shoulders that leave the wide crop fade out.
_JOINED = (0.0, _WIDE[1] / 1.22, _WIDE[2] / 1.22)
#: The estimate's pixels across the smallest face, and along the photo: as they are wanted, and at the least.
_ACROSS_FACE, _ALONG_PHOTO = (72, 40), (256, 768)
#: Differences in the square root of a colour that are smaller than this do not move the edge.
_FAINT = 0.025


class PortraitMatting(Matting):
    """The pretrained model's matte of each person, whose edge a guided filter moves onto the photo's.

    The network sees two crops, one of the head and one with the shoulders. Below those, the matte goes straight down.
    """

    name = "portrait"

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        return 1

    def estimate(self, image: Tensor, faces: Sequence[Face]) -> Tensor:
        side, length = min(face.box.side for face in faces), max(image.shape[1:])
        scale = max(min(a / side, b / length) for a, b in zip(_ACROSS_FACE, _ALONG_PHOTO, strict=True))
        size, network = whole((image.shape[1], image.shape[2]), scale).size, self._network()
        mattes = torch.stack([_matte_of(network, image, face, size) for face in faces])
        # Where two people touch, each one's matte is a half, and their maximum would leave a seam.
        return mattes.pow_(3).sum(0).pow_(1 / 3).clamp_(max=1)

    def refine(self, image: Tensor, matte: Tensor) -> Tensor:
        """The guided filter of He, Sun and Tang (2010), fitted at the estimate's size."""
        white = image.max() + 1e-6
        colours = (resize(image, (matte.shape[1], matte.shape[2])) / white).sqrt()
        mean, level = blur(colours, 1.5), blur(matte, 1.5)
        products = blur((colours[:, None] * colours).flatten(0, 1), 1.5).unflatten(0, (3, 3))
        variance = products - mean[:, None] * mean + _FAINT**2 * torch.eye(3)[..., None, None]
        slopes = _solved(variance, blur(colours * matte, 1.5) - mean * level)
        line = blur(torch.cat([level - (slopes * mean).sum(0), slopes]), 1.0)
        enlarged = (F.interpolate(one[None, None], image.shape[1:], mode="bilinear")[0] for one in line)
        refined = next(enlarged)
        for slope, channel in zip(enlarged, image, strict=True):  # one at a time, to spare memory
            refined.addcmul_(slope, (channel / white).sqrt_())
        return smoothstep(refined, 0.15, 0.9)

    def _network(self) -> Model:
        """The model that relights, if that is the pretrained one."""
        if self.model is not None and self.model.path == _folder():
            return self.model
        return pretrained(torch.device("cpu") if self.model is None else self.model.device)


def _matte_of(network: Model, image: Tensor, face: Face, size: tuple[int, int]) -> Tensor:
    """(1, *size): one person's matte, over the whole image."""
    assert network.appearance is not None
    wide = face.window(image, _WIDE, (network.size, network.size))
    close = face.window(image, network.appearance["face"], wide.size)
    crops = torch.stack([wide.cut(image), close.cut(image)])
    exposure = 0.9 / (luminance(crops[1]).quantile(0.98) + 1e-4)
    of_wide, of_close = network.encode((crops * exposure).clamp(0, 1))["matte"].cpu()

    window = face.window(image, _JOINED, (288, 288))
    x, y = _from_centre(window, wide)
    matte = regrid(of_wide, wide, window) * smoothstep(torch.maximum(x.abs(), -y), 0.6, 0.5)
    in_close = regrid(F.pad(feathering(close)[:, 1:-1, 1:-1], (1, 1, 1, 1)), close, window)
    matte = _largest_piece(matte.lerp(regrid(of_close, close, window), 0.75 * in_close))
    # What a user's bounding box holds is relit, even if the network sees no person there.
    oval = smoothstep(torch.hypot(x / 0.45, (y - _WIDE[1]) / 0.58) / _WIDE[2], 1.1, 0.9)[None]
    return window.onto(matte if (matte * oval).sum() > 0.5 * oval.sum() else matte.maximum(oval), size)


def _from_centre(window: Window, crop: Window) -> tuple[Tensor, Tensor]:
    """The x and y of the window's pixels from the crop's centre, in heights of the crop."""
    x, y = window.places()
    return (x - crop.box.centre[0]) / crop.box.height, (y - crop.box.centre[1]) / crop.box.height


def _largest_piece(matte: Tensor) -> Tensor:
    pieces, count = ndimage.label(matte[0].numpy() > 0.5)
    if count == 0:
        return matte
    largest = torch.from_numpy(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())
    return matte * (4 * blur(largest[None].float(), 3.0)).clamp(max=1)


def _solved(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Solve a symmetric (3, 3, h, w) for (3, h, w) by cofactors, many times quicker than a solver for each pixel."""
    rows, columns = matrices.roll(-1, 0), matrices.roll(-2, 0)
    cofactors = rows.roll(-1, 1) * columns.roll(-2, 1) - rows.roll(-2, 1) * columns.roll(-1, 1)
    return (cofactors * vectors).sum(1) / (cofactors[0] * matrices[0]).sum(0)


@cache
def _folder() -> object:
    return Run(_RUN).path


@cache
def pretrained(device: torch.device) -> Model:
    return relightlab.load(_RUN).to(device)
