"""The alpha matte of a photo's people, hair included, from the pretrained model."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

import relightlab
from relightlab import Encoder, Face, Matting, Model
from relightlab.nn import gaussian_blur
from relightlab.photos import Window, feathering, regrid, resampled, smoothstep, whole
from relightlab.physics import luminance

#: The network's second framing, which holds the shoulders: the face's centre and side, in heights of the crop.
_WIDE = (0.0, 0.016, 1 / 3.4)
#: The framing in which both are joined. Its margin is where shoulders that leave the wide crop fade out.
_JOINED = (0.0, _WIDE[1] / 1.22, _WIDE[2] / 1.22)
#: The estimate's pixels across the smallest face, and along the photo: as they are wanted, and at the least.
_ACROSS_FACE, _ALONG_PHOTO = (72, 40), (256, 768)
#: Differences in the square root of a colour that are smaller than this do not move the edge.
_FAINT = 0.025


class PortraitMatting(Matting):
    """`pretrained:delighter`'s matte of each person, whose edge a guided filter moves onto the photo's.

    The network sees two crops, one of the head and one with the shoulders. Below those, the matte goes straight down.
    """

    name = "portrait"

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        return 1

    def estimate(self, image: Tensor, faces: Sequence[Face]) -> Tensor:
        side, length = min(face.box.side for face in faces), max(image.shape[1:])
        scale = max(min(a / side, b / length) for a, b in zip(_ACROSS_FACE, _ALONG_PHOTO, strict=True))
        size = whole((image.shape[1], image.shape[2]), scale).size
        network = _network(torch.device("cpu") if self.model is None else self.model.device)
        return torch.cat([_matte_of(network, image, face, size) for face in faces])

    def refine(self, image: Tensor, matte: Tensor) -> Tensor:
        """The guided filter of He, Sun and Tang (2010), fitted at the estimate's size."""
        white = image.max() + 1e-6
        colours = (resampled(image, matte.shape[1:]) / white).sqrt()
        mean, level = gaussian_blur(colours, 1.5), gaussian_blur(matte, 1.5)
        first, second = torch.triu_indices(3, 3)
        variance = gaussian_blur(colours[first] * colours[second], 1.5).sub_(mean[first] * mean[second])
        variance[first == second] += _FAINT**2
        slopes = _solved(variance, gaussian_blur(colours * matte, 1.5) - mean * level)
        line = gaussian_blur(torch.cat([level - (slopes * mean).sum(0), slopes]), 1.0)
        refined = resampled(line[:1], image.shape[1:])
        for slope, channel in zip(line[1:], image, strict=True):  # one at a time, to spare memory
            refined.addcmul_(resampled(slope, image.shape[1:]), (channel / white).sqrt_())
        return smoothstep(refined, 0.15, 0.9)


@cache
def _network(device: torch.device) -> Model:
    return relightlab.load("pretrained:delighter").to(device)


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
    return matte * (4 * gaussian_blur(largest[None].float(), 3.0)).clamp(max=1)


def _solved(upper: Tensor, vectors: Tensor) -> Tensor:
    """Solve each pixel's symmetric system, given by its `upper` triangle (6, h, w), by cofactors, which is quick."""
    (rr, rg, rb, gg, gb, bb), (r, g, b) = upper, vectors
    red = gg * bb - gb * gb, rb * gb - rg * bb, rg * gb - rb * gg
    green = red[1], rr * bb - rb * rb, rg * rb - rr * gb
    blue = red[2], green[2], rr * gg - rg * rg
    determinant = rr * red[0] + rg * red[1] + rb * red[2]
    return torch.stack([x * r + y * g + z * b for x, y, z in (red, green, blue)]).div_(determinant)
