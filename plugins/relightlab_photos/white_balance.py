"""The gain that corrects a photo's exposure and white balance, from the fault in the model's layer `cast`."""

import torch
from torch import Tensor

from relightlab import EncodedFace
from relightlab.photos import headroom_of, smoothstep
from relightlab.physics import luminance

#: The logarithms of a fault of exposure, and of colour, that is left as it is and that is wholly corrected.
_EXPOSURE, _COLOUR = (0.35, 0.8), (0.1, 0.2)
#: A learned guess at the light's colour is timid, by about this factor.
_UNDERRATED = 1.4
#: From the logarithm of a colour to its warmth, and to how far it is from green towards magenta.
_HUES = torch.tensor([[1.0, 0.0, -1.0], [0.5, -1.0, 0.5]])
#: The least and the most of both that faces have in studio portraits: usually, and nearly always.
_USUAL, _POSSIBLE = torch.tensor([[[0.7, 0.12], [1.0, 0.22]], [[0.35, 0.0], [1.8, 0.45]]])


def correction(face: EncodedFace, headroom: Tensor) -> Tensor:
    """(3, 1, 1). A photo does not tell dim light from dark skin, so only a clear fault is corrected."""
    fit, cast = face.fit, face.layers["cast"][0, :, None, None].cpu() - face.gain.log()
    exposure = luminance(cast)
    gain = (-exposure * smoothstep(exposure.abs(), *_EXPOSURE)).exp()
    # A photo that has white in it may be lit from behind, or well exposed: go half of the way.
    gain = gain.minimum((gain * headroom).sqrt()).minimum(headroom_of(face.image * face.matte))
    # Light skin is no fault, so a face is darkened only if it comes near to burning out.
    gain = gain.maximum(1 - smoothstep(fit.mean(fit.image).max(), 0.55, 0.75))
    if torch.equal(fit.image[0], fit.image[2]):
        return gain.expand(3, 1, 1)
    guess = (exposure - cast) * _UNDERRATED * smoothstep((cast - exposure).norm(), *_COLOUR)
    skin = (fit.mean(fit.frontal * face.tone) + 1e-6).log()
    now, guessed = _HUES @ skin.flatten(), _HUES @ (skin + guess).flatten()
    # The guess may move the skin's hue towards the usual ones, and no farther.
    wanted = guessed.clamp(now.minimum(_USUAL[1]), now.maximum(_USUAL[0])).clamp(*_POSSIBLE)
    wanted[1] = wanted[1].maximum(
        (now[1] + 0.3 * (now[0] - wanted[0])).minimum(_USUAL[1, 1])
    )  # or it turns green
    colour = (torch.linalg.pinv(_HUES) @ (wanted - now))[:, None, None]
    return gain * (colour - luminance(colour)).exp()


def shared(corrections: list[Tensor]) -> Tensor:
    """One correction for a group. A fault of the photo shows in most faces, and what shows in a few is their skin."""
    logarithms = torch.stack([*corrections, *[torch.ones(3, 1, 1)] * (len(corrections) // 2)]).log()
    exposures = luminance(logarithms)[:, None]
    return (exposures.quantile(0.5, dim=0) + (logarithms - exposures).quantile(0.5, dim=0)).exp()
