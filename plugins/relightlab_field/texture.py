"""The person's own texture: the delit photo where the camera saw it, its mirror image, and the head model."""

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab_field.atlas import Atlas, sample

_SMALL_ISLANDS = 0.082  # the share of the atlas's height that holds eyes, teeth and tongue, below the skin


def own_texture(
    atlas: Atlas, albedo: Tensor, colour: Tensor, places: Tensor, trust: Tensor, side: int
) -> Tensor:
    """(B, 3, side, side). Each texel has its `places` (B, 2, h, w) in the `albedo`, and is seen there with `trust`.

    What neither side of the face shows is the model's `colour`, tinted as the nearest texels that are seen.
    """

    def enlarged(texels: Tensor) -> Tensor:
        return F.interpolate(texels, (side, side), mode="bilinear")

    model = atlas.to_texture(atlas.head.albedo(colour))
    gap = ((sample(albedo, places) + 1e-3) / model).log()
    known = trust.square() * on_skin(trust)
    both = known + known.flip(3)
    tint = spread((gap * known + (gap * known).flip(3)) / both.clamp(min=1e-6), both.clamp(max=1))
    # The skin's mean tint says how bright teeth and eyes are, but not their colour.
    mean = (gap * known).mean((2, 3), keepdim=True) / known.mean((2, 3), keepdim=True).clamp(min=1e-6)
    is_white = (model[:, 2:] > 0.6 * model[:, :1]).to(model)
    filled = (
        model
        * mean.lerp(mean.mean(1, keepdim=True).clamp(-0.5, 0.3), is_white).lerp(tint, on_skin(trust)).exp()
    )
    seen = sample(albedo, enlarged(places))
    return enlarged(filled).lerp(seen.flip(3), enlarged(mirrored(trust))).lerp(seen, enlarged(trust))


def mirrored(texels: Tensor) -> Tensor:
    """What the other side of the head has. The small islands have no mirror image, and get 0."""
    return texels.flip(3) * on_skin(texels)


def on_skin(like: Tensor) -> Tensor:
    """(h, 1): 1 in the rows of the atlas's large island."""
    rows = torch.arange(like.shape[2], device=like.device)[:, None] + 0.5
    return (rows < (1 - _SMALL_ISLANDS) * like.shape[2]).to(like)


def spread(values: Tensor, weights: Tensor) -> Tensor:
    """Continues (B, C, H, W) smoothly from where `weights` are 1 to where they are 0, through a pyramid."""
    if max(values.shape[2:]) == 1:
        return values
    total = F.avg_pool2d(weights, 2, ceil_mode=True)
    means = F.avg_pool2d(values * weights, 2, ceil_mode=True) / total.clamp(min=1e-8)
    coarse = spread(means, (2 * total).clamp(max=1))
    return F.interpolate(coarse, values.shape[2:], mode="bilinear").lerp(values, weights)
