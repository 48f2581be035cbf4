"""The light of a portrait, to be put on another."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.imaging.images import Encoding
from relightlab.interfaces.photos import EncodedFace
from relightlab.model import Model
from relightlab.photos.components import components_of
from relightlab.photos.default import default_model
from relightlab.photos.encoding import crop_window, encode_face, rolled, shrunk
from relightlab.photos.estimate import fit_strengths, lamps_within
from relightlab.photos.inputs import Picture, Place, face_index, name_of, read_shot
from relightlab.physics import Lighting, luminance
from relightlab.physics.light_sets import fewer_lights
from relightlab.utils.distributed import choose_device

_LIGHTS, _MOST_LIGHTS = lamps_within(math.radians(110), 48), 8
#: The fit's faults gather in single lights, and a ridge averages them out.
_RIDGE = 0.15
#: Lights that are about this near to each other, in radians, are taken for one that the fit has smeared.
_SMEAR = 0.3


@torch.no_grad()
def light_of(
    photo: Picture,
    *,
    box: Place | Sequence[Place] | None = None,
    face: int | None = None,
    encoding: Encoding = "auto",
    device: str | torch.device = "cpu",
    model: Model | None = None,
) -> Lighting:
    """Estimate the light on a portrait's largest face with the pretrained model, to put it on another photo.

    Args:
        photo: A file, a PIL image, a numpy array (H, W, 3), or a linear tensor (3, H, W).
        box: The faces' bounding boxes, as for a Portrait.
        face: Takes this face and not the largest, counted from 1 and from left to right.
        encoding: Of the file, as for a Portrait.
        device: Where the pretrained model runs.
        model: The model that will relight. Its detector finds the faces, and if it is the pretrained model, that is
            not loaded again.

    Returns:
        At most eight lights in the photo's axes. They are white and together as strong as one light, since a photo
        does not tell its light from the skin's own tone.

    Example:
        >>> import relightlab
        >>> lighting = relightlab.light_of("photo.jpg")
        >>> bool(lighting.to_vector()[0, 2] > 0)  # from the camera's side
        True
    """
    network = default_model(choose_device(device) if isinstance(device, str) else device, model)
    detector = components_of(model or network).detector
    shot = read_shot(photo, detector, box, encoding=encoding)
    index = max(range(len(shot.faces)), key=lambda index: shot.faces[index].box.side)
    found = shot.aligned(detector)[
        index if face is None else face_index(face, len(shot.faces), name_of(photo))
    ]
    window = crop_window(network, shot.photo, found, network.size)
    # Past the photo's edges a crop repeats them, so this mask's edge must be wider than any crop's pixel.
    in_photo = window.cut(F.pad(torch.ones(1, 46, 46), (1, 1, 1, 1)))
    encoded = encode_face(network, found, window, window.cut(shot.photo), in_photo, None)
    lights = fewer_lights(_gathered(_strengths(network, encoded)), _MOST_LIGHTS)
    best_lit = ((_LIGHTS @ lights.directions[0].T).clamp(min=0) @ lights.weights[0]).max()
    return Lighting(rolled(lights.directions, found.roll), lights.weights / best_lit)


def _strengths(model: Model, face: EncodedFace) -> Tensor:
    """(K,): the mix of the face's own OLAT renders that comes nearest to it."""
    image, skin = luminance(face.fit.image * face.gain), face.fit.skin[0]
    layers = shrunk(model, face.layers, (image.shape[0], image.shape[1]))
    frames = luminance(model.one_light_frames(layers, _LIGHTS)[0].cpu())
    albedo, on_face = luminance(layers["albedo"][0].cpu()), layers["face_mask"][0, 0].cpu()
    brightness = luminance(face.fit.mean(face.fit.frontal * face.gain)) + 1e-4
    # Over the albedo, so that all skin counts alike. A burnt-out pixel says only that the light is strong.
    weights = (skin * on_face * (0.01 + (image < 0.98))).sqrt() / (albedo + 0.05 * brightness)
    return fit_strengths((frames * weights)[:, skin > 0].T, (image * weights)[skin > 0], _RIDGE) + 1e-9


def _gathered(strengths: Tensor) -> Lighting:
    """The lights drawn together by mean shift, so that a hard light casts one shadow and a soft one stays spread."""
    directions = _LIGHTS
    for _ in range(3):
        near = ((directions @ directions.T - 1) / _SMEAR**2).exp() * strengths
        directions = F.normalize(near / near.sum(1, keepdim=True) @ directions, dim=1)
    return Lighting(directions[None], strengths[None, :, None].expand(-1, -1, 3))
