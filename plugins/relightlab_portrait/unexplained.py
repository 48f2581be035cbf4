"""The part of a photo's shading that its predicted shape does not explain, such as a dimple."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn import constant, resample
from relightlab.physics import FRONTAL, fibonacci_sphere, ggx, luminance
from relightlab_portrait.reflection import Surface, wrapped
from relightlab_portrait.shading import blur

#: The photo's light is taken for a mix of these, which reach to 90° from the camera.
_LIGHTS = (FRONTAL, *map(tuple, fibonacci_sphere(40)[:20].tolist()))
#: The logarithm of a misfit from which it is a cast shadow, and no longer the face's own.
_SHADOW = 0.5
_GRID, _ITERATIONS = 48, 16


def unexplained(photo: Tensor, surface: Surface, face: Tensor, black: Tensor) -> tuple[Tensor, Tensor]:
    """log(photo / its render under its own light) as (B, 1, H, W), and that light's mean direction (B, 3)."""
    seen, lights = luminance(photo)[:, None], constant(_LIGHTS, photo)
    renders = _unshadowed(surface, lights)
    strengths = _fit(*(resample(each * face, (_GRID, _GRID), "area") for each in (renders, seen)))
    misfit = ((seen + black) / ((renders * strengths[..., None]).sum(1, keepdim=True) + black)).log()
    weights = face * (-(blur(misfit.abs(), 0.015) / _SHADOW).square()).exp()
    # What changes slowly is the fall of the light.
    misfit = misfit - blur(misfit * weights, 0.15) / (blur(weights, 0.15) + 1e-3)
    return misfit * weights, F.normalize(strengths[..., 0] @ lights, dim=1)


def _unshadowed(surface: Surface, lights: Tensor) -> Tensor:
    """(B, K, H, W): the luminance under each of the lights (K, 3)."""
    halfway = F.normalize(lights + constant(FRONTAL, lights), dim=1)
    facing, aligned = (torch.einsum("kc,bchw->bkhw", each, surface.normals) for each in (lights, halfway))
    sheen = surface.gloss * ggx(aligned.relu().square(), surface.roughness) / 4
    return (luminance(surface.albedo)[:, None] + sheen) * (0.03 + wrapped(facing, 0.1))


def _fit(renders: Tensor, photo: Tensor) -> Tensor:
    """The strengths (B, K, 1), by multiplicative updates for non-negative least squares, which ONNX can export."""
    columns = renders.flatten(2)
    gram, wanted = columns @ columns.transpose(1, 2), columns @ photo.flatten(2).transpose(1, 2)
    strengths = torch.ones_like(wanted)
    for _ in range(_ITERATIONS):
        strengths = strengths * ((wanted + 1e-12) / (gram @ strengths + 1e-12)) ** 1.8
        # The long step overshoots in overall strength, whose best value has a closed form.
        seen, drawn = ((strengths * each).sum(1, keepdim=True) + 1e-12 for each in (wanted, gram @ strengths))
        strengths = strengths * seen / drawn
    return strengths
