"""The upsampler for any model: the photo's own pixels, times the model's change of light."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab import EncodedFace, Encoder
from relightlab.data import resize
from relightlab.nn import gaussian_blur
from relightlab.photos import blur, smoothstep
from relightlab.physics import luminance
from relightlab_photos.turning import Turning

#: Renders are blurred by so many of their pixels before they are divided, since the photo has the finer detail.
_SOFTENING = 0.7
#: Shares of the face's brightness. Darker pixels of a render say little about the light, and of a photo are noise.
_DARK, _NOISE = 0.04, 0.02
#: A face with less than this share of a frontal light says little about how light its skin is. A fitted light
#: is as strong as the face needs, so it is believed for longer than a given one.
_UNLIT, _UNLIT_IF_FITTED = 0.25, 0.05
#: Differences in the square root of brightness that are smaller than this are texture, and not an edge.
_TEXTURE = 0.04

# Each pair is the two ends of a smooth step. Light is a share of what a frontal light would give.
#: The light at which a pixel starts to count as shadow, and at which it fully does.
_SHADOW = 0.6, 0.3
#: The share of the face in shadow, from a softly lit photo to a harshly lit one.
_HARSH = 0.03, 0.2
#: The light over which the photo takes over from the model. A harsh shadow's edge is never just where the model
#: puts it, and a ratio across it would burn out, so such a photo needs much more.
_TRUSTED_IF_SOFT, _TRUSTED_IF_HARSH = (0.1, 0.4), (0.5, 1.1)
#: The light over which the photo's high-frequency detail is laid on the model's pixels.
_DETAIL_SHOWS = 0.0, 0.3


class _Prepared(NamedTuple):
    before: Tensor  # (3, h, w): the render under the photo's own light, fit to divide by
    trust: Tensor  # (1, h, w): 1 where the photo has light enough to be multiplied
    shows_detail: Tensor  # (1, h, w)
    noise: Tensor
    sides: Tensor
    statistics: Tensor


class Ratio(Turning):
    """Multiplies the photo by the ratio of two renders: under the new light, and under the photo's own.

    The model's own colour cancels. In the photo's shadows there is nothing to multiply, so its pixels take over.
    """

    name = "ratio"

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        return 1

    def skin_tone(self, face: EncodedFace) -> Tensor:
        fit = face.fit
        seen, drawn = fit.mean(fit.image) + 1e-6, fit.mean(fit.rebuilt) + 1e-6
        floor = (_UNLIT_IF_FITTED if face.source is None else _UNLIT) * luminance(fit.mean(fit.frontal))
        return seen * (1 + floor / luminance(seen)) / (drawn * (1 + floor / luminance(drawn)))

    def prepare(self, face: EncodedFace) -> _Prepared:
        fit = face.fit
        frontal = _softened(face, fit.frontal * face.tone * _motion(face))
        before = _softened(face, fit.rebuilt * face.tone * _motion(face))
        light = (luminance(before) / luminance(frontal))[None]
        harshness = smoothstep(fit.mean(smoothstep(light, *_SHADOW)), *_HARSH).squeeze()
        needed = torch.tensor(_TRUSTED_IF_SOFT).lerp(torch.tensor(_TRUSTED_IF_HARSH), harshness)
        least_near = -torch.max_pool2d(-light, 5, 1, 2)
        trust = blur(smoothstep(least_near, *needed.tolist()), 1.5)
        if face.source is not None and "coverage" not in getattr(self.model, "given", ()):
            trust *= 0.5  # one light leaves highlights that no ratio removes, but a drawn head is too unlike
        noise = _NOISE * luminance(fit.mean(frontal))
        coarse = _tone(fit.image, face)
        mean = blur(coarse, 1.0)
        spread = 2 * (blur(coarse.square(), 1.0) - mean.square() + _TEXTURE**2).sqrt()
        bright = ((coarse - mean) / spread + 0.5).clamp(0.02, 0.98)
        sides = torch.cat([1 - bright, bright])[:, None].square()
        return _Prepared(
            before, trust, smoothstep(least_near, *_DETAIL_SHOWS), noise, sides, torch.cat([mean, spread])
        )

    def upsample(self, face: EncodedFace, render: Tensor, pixels: Tensor, paste: Callable) -> Tensor:
        before, trust, shows_detail, noise, sides, statistics = face.prepared
        ratio = _softened(face, resize(render, before.shape[1:])) / before
        dark, bright = gaussian_blur(sides * ratio, 1.0) / gaussian_blur(sides, 1.0)
        mean, spread = paste(statistics)
        ratio = paste(dark).lerp(paste(bright), ((_tone(pixels, face) - mean) / spread + 0.5).clamp(0, 1))
        detail = ((luminance(pixels) + noise) / (paste(luminance(face.image)[None]) + noise)).clamp(0.5, 2)
        own = paste(render) * (1 + (detail - 1) * paste(shows_detail))
        return own.lerp(pixels * ratio, paste(trust))


def _tone(image: Tensor, face: EncodedFace) -> Tensor:
    return (luminance(image)[None] * face.gain.mean()).clamp(0, 2).sqrt()


def _motion(face: EncodedFace) -> Tensor | float:
    return resize(face.motion, face.fit.image.shape[1:]) if torch.is_tensor(face.motion) else 1.0


def _softened(face: EncodedFace, render: Tensor) -> Tensor:
    """Where the model draws nothing, a ratio of two of these is that of the whole face."""
    return blur(render, _SOFTENING) + _DARK * face.fit.mean(render) + 1e-9
