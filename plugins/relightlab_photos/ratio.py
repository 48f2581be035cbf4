"""The upsampler for any model: the photo's own pixels, times the model's change of light."""

from collections.abc import Callable

import torch
from torch import Tensor

from relightlab import EncodedFace, Encoder
from relightlab.nn import gaussian_blur
from relightlab.photos import resampled, smoothstep
from relightlab.physics import luminance
from relightlab_photos.turning import Turning

#: Renders are blurred by so many of their pixels before they are divided, since the photo has the finer detail.
_SOFTENING = 0.7
#: Shares of the face's brightness. Darker pixels of a render say little about the light, and of a photo are noise.
_DARK, _NOISE = 0.04, 0.02
#: A face with less than this share of a frontal light says little about how light its skin is. A fitted light
#: is as strong as the face needs, so it is believed for longer than a given one.
_UNLIT, _UNLIT_IF_FITTED = 0.25, 0.05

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

    def prepare(self, face: EncodedFace, pixels: Tensor, paste: Callable) -> tuple[Tensor, Tensor, Tensor]:
        """The render under the photo's own light, fit to divide by, and the weights of the ratio and of the render."""
        fit = face.fit
        motion = resampled(face.motion, fit.image.shape[1:]) if torch.is_tensor(face.motion) else face.motion
        frontal, before = (
            _softened(face, each * face.tone * motion) + 1e-9 for each in (fit.frontal, fit.rebuilt)
        )
        light = (luminance(before) / luminance(frontal))[None]
        least_near = -torch.max_pool2d(-light, 5, 1, 2)
        harshness = smoothstep(fit.mean(smoothstep(light, *_SHADOW)), *_HARSH).squeeze()
        needed = torch.tensor(_TRUSTED_IF_SOFT).lerp(torch.tensor(_TRUSTED_IF_HARSH), harshness)
        trust = paste(gaussian_blur(smoothstep(least_near, *needed.tolist()), 1.5))
        if face.source is not None and "coverage" not in getattr(self.model, "given", ()):
            trust = (
                trust / 2
            )  # one light leaves highlights that no ratio removes, but a drawn head is too unlike

        noise = _NOISE * luminance(fit.mean(frontal))
        detail = ((luminance(pixels) + noise) / (paste(luminance(face.image)[None]) + noise)).clamp(0.5, 2)
        own = (1 - trust) * (1 + (detail - 1) * paste(smoothstep(least_near, *_DETAIL_SHOWS)))
        return before, pixels * trust, own

    def upsample(self, face: EncodedFace, render: Tensor, pixels: Tensor, paste: Callable) -> Tensor:
        before, of_photo, of_render = face.prepared
        ratio = _softened(face, resampled(render, before.shape[1:])) / before
        return paste(ratio) * of_photo + paste(render) * of_render


def _softened(face: EncodedFace, render: Tensor) -> Tensor:
    """Where the model draws nothing, a ratio of two of these is that of the whole face."""
    return gaussian_blur(render, _SOFTENING) + _DARK * face.fit.mean(render)
