"""Coloured lights, and reducing thousands of them to a few that shade a face alike."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics.lights import Lighting, luminance

_ROUNDS = 8


def tinted(colours: Tensor, channels: int) -> Tensor:
    """Lights' colours (..., 3) as factors on an image of so many channels. What is not RGB takes their luminance."""
    return colours if channels == 3 else luminance(colours, dim=-1)[..., None]


def coloured(lamps: Tensor, colours: Tensor) -> Lighting:
    """From white lights as vectors, and a factor on each colour of each, both (B, K, 3)."""
    return Lighting(F.normalize(lamps, dim=-1), colours * lamps.norm(dim=-1, keepdim=True))


def fewer_lights(lighting: Lighting, count: int) -> Lighting:
    """At most `count` lights with the energy of the (1, K, 3) `lighting`, in each colour.

    Each stands at the centre of energy of the lights that it replaces, where their errors cancel to first order.
    What remains grows with Σ energy · distance², which k-means on the sphere makes small: a sun keeps a light of
    its own, and a dim sky shares a few.
    """
    lit = lighting.weights[0].sum(1) > 0
    if lit.sum() <= count:
        lit[0] |= ~lit.any()  # darkness is one light that is off
        return Lighting(lighting.directions[:, lit], lighting.weights[:, lit])
    directions, weights = lighting.directions[0, lit], lighting.weights[0, lit]
    energy = weights.sum(1) / weights.sum()
    centres = _seeds(directions, energy, count)
    for _ in range(_ROUNDS):
        nearest = (directions @ centres.T).argmax(1)
        pull = torch.zeros_like(centres).index_add(0, nearest, directions * energy[:, None])
        centres = torch.where(pull.norm(dim=1, keepdim=True) > 1e-9, F.normalize(pull, dim=1), centres)
    return Lighting(centres[None], torch.zeros_like(centres).index_add(0, nearest, weights)[None])


def _seeds(directions: Tensor, energy: Tensor, count: int) -> Tensor:
    """(count, 3): the brightest light, then each time the one that those before it serve worst."""
    gaps, chosen = torch.full_like(energy, 4), []
    for _ in range(count):
        chosen.append(directions[(gaps * energy).argmax()])
        gaps = gaps.minimum((directions - chosen[-1]).square().sum(1))
    return torch.stack(chosen)
