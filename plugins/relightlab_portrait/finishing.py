"""From what the `deshader`'s network found at its working size to the layers of the photo itself."""

import torch
from torch import Tensor

from relightlab import Layers
from relightlab.nn import constant, gaussian_blur, resample
from relightlab.physics import FRONTAL, luminance, unit
from relightlab_portrait.catchlights import corneas, without_catchlights
from relightlab_portrait.encoder import BLACK, enlarged_like, in_photos_colour, middle_brightness, slopes_of
from relightlab_portrait.reflection import Surface, wrapped
from relightlab_portrait.shading import blur, highlight
from relightlab_portrait.studio import USUAL_FINISH, weighted_mean
from relightlab_portrait.unexplained import unexplained

#: Where the confidence is 0 and where it is 1: by the normals' predicted error in radians, and by the face's sharpness.
_ERROR, _SHARPNESS = (0.27, 0.22), (0.21, 0.27)
#: The local contrast of the shading, as a logarithm, at which the light begins to count as hard and wholly does.
_HARD = (0.11, 0.26)
#: The `delighter`'s share of the albedo and the shape in hard light.
_REDRAWN = 0.8
#: The local contrast, as a logarithm, below which a change of shading is too faint to be a shadow's edge.
_EDGE = 0.15


def at_full_size(found: Layers, redrawn: Layers, small: Tensor, photo: Tensor) -> Layers:
    """`found` is what the network made of `small`, the `photo` at the working size, and `redrawn` the `delighter`."""
    size, black = photo.shape[2:], BLACK * middle_brightness(small)
    face, skin, eyes = enlarged_like(found["regions"], small).split(1, dim=1)
    error = weighted_mean(found["uncertainty"], found["regions"][:, :1])
    confidence = _ramp(error, *_ERROR) * _ramp(_sharpness(small + black, face), *_SHARPNESS)
    albedo, normals, relief = _past_hard_shadows(found, redrawn, small, face, skin)
    # No loss looks at normals outside the person.
    normals = unit(blur(normals, 0.025).lerp(normals, confidence * redrawn["matte"].maximum(face)))
    gloss, roughness = (constant(USUAL_FINISH, photo) * found["finish"].exp())[..., None, None].split(
        1, dim=1
    )
    surface = Surface(albedo, normals, relief, confidence * gloss * (0.05 * face + skin), roughness)
    surface = _exposed_as(small, surface, skin)
    misfit, own_light = unexplained(small, surface, face, 3 * black)

    before, after = (small + black).log(), (surface.albedo + black).log()
    grain = resample(1 - _share_of_light(before, before - after), size, "bilinear")
    detail = grain * ((photo + black).log() - resample(before, size, "bicubic"))
    albedo = ((resample(after, size, "bicubic") + detail).exp() - black).clamp(min=0)
    pores = luminance(detail)[:, None].clamp(-0.2, 0.2)
    # The factor was learned on creases. Of finer detail, less is shape and more is pigment.
    bumps = 0.5 * resample(found["bump"], size, "bilinear") * slopes_of(pores)
    cornea = corneas(surface.albedo, eyes * confidence, size)
    return {
        "albedo": without_catchlights(albedo, cornea[:, 2:]),
        "normals": unit(resample(normals, size, "bicubic") + bumps),
        "relief": resample(relief, size, "bicubic"),
        "matte": resample(redrawn["matte"], size, "bilinear"),
        "face_mask": resample(face, size, "bilinear"),
        "gloss": resample(surface.gloss, size, "bilinear") * pores.exp(),
        "roughness": roughness.flatten(1),
        "confidence": confidence.flatten(1),
        "cornea": cornea,
        "unexplained": resample(misfit, size, "bicubic") * (1 - cornea[:, 2:]),
        "own_light": own_light,
        "grain": grain * (1 - cornea[:, 2:]),
        "cast": redrawn["cast"],
    }


def _sharpness(photo: Tensor, face: Tensor) -> Tensor:
    """(B, 1, 1, 1): the face's contrast at the scale of a lash line, over that at the scale of an eye."""
    log = luminance(photo)[:, None].log()
    finest, fine, coarse = (blur(log, share) for share in (0.004, 0.009, 0.025))
    return weighted_mean((finest - fine).abs(), face) / (weighted_mean((fine - coarse).abs(), face) + 1e-6)


def _past_hard_shadows(
    found: Layers, redrawn: Layers, photo: Tensor, face: Tensor, skin: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The albedo, normals and height map.

    A division magnifies its errors in deep shadow, and a shadow's edge misleads the shape. So the harder the light
    is, the more is taken from the `delighter`, whose face is smoother and more average.
    """
    black = BLACK * middle_brightness(photo)
    ours, theirs = in_photos_colour(found["albedo"], photo, face), redrawn["albedo"]
    our_level, their_level = (
        weighted_mean(each.mean(1, keepdim=True), skin) + 1e-9 for each in (ours, theirs)
    )
    ours, theirs = (ours + black).log(), (theirs * our_level / their_level + black).log()
    shading = luminance((photo + black).log() - (ours + theirs) / 2)[:, None]
    shading = shading - (0.3 + found["normals"][:, 2:].clamp(min=0)).log()  # a frontal light is not hard

    def near(images: Tensor, share: float) -> Tensor:
        return blur(images * (skin + 1e-3), share) / blur(skin + 1e-3, share)

    contrast = (near((shading - near(shading, 0.08)).square(), 0.06) + 1e-9).sqrt()
    share = _REDRAWN * _ramp(contrast, *_HARD)
    overall = weighted_mean(share, skin)
    return (
        (ours.lerp(theirs, share).exp() - black).clamp(min=0),
        unit(found["normals"].lerp(redrawn["normals"], overall)),
        enlarged_like(found["relief"], photo).lerp(redrawn["relief"], overall),
    )


def _exposed_as(photo: Tensor, surface: Surface, skin: Tensor) -> Surface:
    """A photo does not tell its light's strength and colour from its skin's. So a white light of 1 from the camera
    is defined as the one that gives the skin the mean colour that it has in the photo.
    """
    front, facing = constant(FRONTAL, photo).expand(photo.shape[0], -1), wrapped(surface.normals[:, 2:], 0.08)
    gloss = surface.gloss * weighted_mean(luminance(surface.albedo)[:, None], skin)
    diffuse = weighted_mean(surface.albedo * facing, skin) + 1e-6
    specular = weighted_mean(gloss * highlight(surface.normals, front, surface.roughness) * facing, skin)
    seen = weighted_mean(photo, skin)
    exposure = luminance(seen)[:, None] / (luminance(diffuse)[:, None] + specular)
    gain = (seen - exposure * specular).maximum(0.5 * seen) / diffuse
    return surface._replace(albedo=surface.albedo * gain, gloss=gloss * exposure)


def _share_of_light(photo: Tensor, shading: Tensor) -> Tensor:
    """(B, 1, H, W): how much of the photo's local contrast is the shading's, as a guided filter finds it."""
    x, y = luminance(photo)[:, None], luminance(shading)[:, None]
    mean_x, mean_y, xx, xy = gaussian_blur(torch.cat([x, y, x * x, x * y], dim=1), 1.0).split(1, dim=1)
    return ((xy - mean_x * mean_y) / (xx - mean_x.square() + _EDGE**2)).clamp(0, 1)


def _ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)
