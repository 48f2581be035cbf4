"""Where a photo is too dark to hold detail, so that the model's own pixels must stand in."""

import torch
from torch import Tensor

from relightlab.photos.crops import FaceCrop
from relightlab.photos.detail import blur, smoothstep
from relightlab.physics import luminance

# Each pair is the two ends of a smooth step. Light is a share of what a frontal lamp would give.
#: The light at which a cell starts to count as shadow, and at which it fully does.
_SHADOW = 0.6, 0.3
#: The share of the face in shadow, from a softly lit photo to a harshly lit one.
_HARSH = 0.03, 0.2
#: The light over which the photo takes over from the model. A harsh shadow's edge is never just where the model
#: puts it, and a ratio across it would burn out, so such a photo needs much more.
_TRUSTED_IF_SOFT, _TRUSTED_IF_HARSH = (0.1, 0.4), (0.5, 1.1)
#: One lamp leaves highlights that no ratio removes, so even its lit cells are only this much the photo's.
_KEPT_UNDER_A_LAMP = 0.5
#: The light over which the photo's grain is laid on the model's pixels, and the most that it may change them.
_GRAIN_SHOWS, _MOST_GRAIN = (0.0, 0.3), 2.0
#: As a share of the face's brightness: what is darker is noise, not grain.
_NOISE = 0.02


class Shadows:
    """`light` (1, h, w) is how well the photo's own light reached each cell of the crop."""

    def __init__(self, crop: FaceCrop, light: Tensor) -> None:
        harshness = smoothstep(crop.mean(smoothstep(light, *_SHADOW)), *_HARSH).squeeze()
        needed = torch.tensor(_TRUSTED_IF_SOFT).lerp(torch.tensor(_TRUSTED_IF_HARSH), harshness)
        least_near = -torch.max_pool2d(-light, 5, 1, 2)
        trust = blur(smoothstep(least_near, *needed.tolist()), 1.5)
        if (
            crop.has_one_lamp and "coverage" not in crop.model.given
        ):  # a drawn head is too far from the photo's
            trust *= _KEPT_UNDER_A_LAMP
        self._crop, self._noise = crop, _NOISE * crop.brightness
        seen = luminance(crop.picture)[None] + self._noise
        self._fields = torch.cat([trust, seen, smoothstep(least_near, *_GRAIN_SHOWS)])

    def shares(self, pixels: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        """The weights of the photo's `pixels` in these rows of the crop's region, and of the model's render.

        The render's weight also undoes the colour transform, and carries whatever detail finer than a cell the photo
        has left.
        """
        crop = self._crop
        trust, seen, shows = crop.window.spread(self._fields, rows)
        fine = luminance(pixels)[None].mul_(crop.gain.mean()).add_(self._noise)
        grain = fine.div_(seen).clamp_(1 / _MOST_GRAIN, _MOST_GRAIN).sub_(1).mul_(shows).add_(1)
        return trust, grain.mul_(1 - trust) * (crop.tone / crop.gain)
