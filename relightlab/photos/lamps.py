"""A few lamps that light a face as thousands do."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.physics import Lighting

_ROUNDS = 8


def fewer_lamps(lighting: Lighting, count: int) -> Lighting:
    """At most `count` lamps with the energy of the (1, K, 3) `lighting`, in each colour."""
    lit = lighting.weights[0].sum(1) > 0
    if lit.sum() <= count:
        lit[0] |= ~lit.any()
        return Lighting(lighting.directions[:, lit], lighting.weights[:, lit])
    directions, weights = lighting.directions[0, lit], lighting.weights[0, lit]
    centres = _centres(directions, weights.sum(1), count)
    nearest = (directions @ centres.T).argmax(1)
    return Lighting(centres[None], weights.new_zeros(count, 3).index_add(0, nearest, weights)[None])


def _centres(directions: Tensor, energy: Tensor, count: int) -> Tensor:
    gaps, chosen = torch.full_like(energy, 2), []
    for _ in range(count):
        chosen.append((gaps * energy).argmax())
        gaps = gaps.minimum(1 - directions @ directions[chosen[-1]])
    centres = directions[torch.stack(chosen)]
    for _ in range(_ROUNDS):
        nearest = (directions @ centres.T).argmax(1)
        centres = F.normalize((1e-9 * centres).index_add(0, nearest, directions * energy[:, None]), dim=1)
    return centres
