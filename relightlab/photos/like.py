"""The light of a portrait, to be put on another."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.imaging.images import Encoding
from relightlab.photos.crops import FaceCrop
from relightlab.photos.estimate import fit_strengths, lamps_within
from relightlab.photos.inputs import Picture, Place, aligned, face_index, name_of, read_shot
from relightlab.photos.matte import pretrained
from relightlab.photos.person import rolled
from relightlab.physics import Lighting, luminance
from relightlab.physics.lamps import fewer_lamps
from relightlab.utils.distributed import choose_device

_LAMPS, _MOST_LAMPS = lamps_within(math.radians(110), 48), 8
#: The fit's faults gather in single lamps, and a ridge averages them out.
_RIDGE = 0.15
#: Lamps that are about this near to each other, in radians, are taken for one that the fit has smeared.
_SMEAR = 0.3


@torch.no_grad()
def light_of(
    photo: Picture,
    *,
    box: Place | Sequence[Place] | None = None,
    face: int | None = None,
    encoding: Encoding = "auto",
    device: str | torch.device = "cpu",
) -> Lighting:
    """The lamps on a portrait's largest face, in the picture's frame, as the pretrained model finds them.

    Together they are as strong as one lamp, and white, since a photo does not tell its light from the skin's
    own tone. The arguments are those of a Portrait.
    """
    shot = read_shot(photo, box, encoding=encoding)
    index = max(range(len(shot.faces)), key=lambda index: shot.faces[index].box.side)
    index = index if face is None else face_index(face, len(shot.faces), name_of(photo))
    found = aligned(shot.photo, shot.faces[index].box) if shot.drawn[index] else shot.faces[index]
    # Past the photo's edges a crop repeats them, so this mask's edge must be wider than any crop's cell.
    in_photo = F.pad(torch.ones(1, 46, 46), (1, 1, 1, 1))
    model = pretrained(choose_device(device) if isinstance(device, str) else device)
    crop = FaceCrop(model, shot.photo, found, in_photo, None)
    lamps = fewer_lamps(_gathered(_strengths(crop)), _MOST_LAMPS)
    best_lit = ((_LAMPS @ lamps.directions[0].T).clamp(min=0) @ lamps.weights[0]).max()
    return Lighting(rolled(lamps.directions, found.roll), lamps.weights / best_lit)


def _strengths(crop: FaceCrop) -> Tensor:
    """(K,): the mix of the face's own one-lamp renders that comes nearest to it, at half the crop's size."""
    layers = {name: F.avg_pool2d(each, 2) if each.dim() == 4 else each for name, each in crop.encoded.items()}
    frames = luminance(crop.model.one_light_frames(layers, _LAMPS)[0].cpu())
    albedo, on_face = luminance(layers["albedo"][0].cpu()), layers["face_mask"][0, 0].cpu()
    picture, skin = luminance(F.avg_pool2d(crop.picture, 2)), F.avg_pool2d(crop.skin, 2)[0]
    # Over the albedo, so that all skin counts alike. A burnt-out pixel says only that the light is strong.
    weights = (skin * on_face * (0.01 + (picture < 0.98))).sqrt() / (albedo + 0.05 * crop.brightness[0])
    return fit_strengths((frames * weights)[:, skin > 0].T, (picture * weights)[skin > 0], _RIDGE) + 1e-9


def _gathered(strengths: Tensor) -> Lighting:
    """The lamps drawn together by mean shift, so that a hard light casts one shadow and a soft one stays spread."""
    directions = _LAMPS
    for _ in range(3):
        near = ((directions @ directions.T - 1) / _SMEAR**2).exp() * strengths
        directions = F.normalize(near / near.sum(1, keepdim=True) @ directions, dim=1)
    return Lighting(directions[None], strengths[None, :, None].expand(-1, -1, 3))
