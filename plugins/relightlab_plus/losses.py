"""The errors of a height map and of its shadows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab import GeneralLoss, Layers, Loss
from relightlab.nn import masked_mean


class ReliefError(Loss):
    """Mean absolute difference of two height maps, once they are at one distance from the camera."""

    name = "relief_error"

    @dataclass
    class Config:
        layer: str = "relief"

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        difference = prediction - target
        offset = masked_mean(difference, mask).view(-1, *[1] * (target.dim() - 1))
        return masked_mean((difference - offset).abs(), mask)


class CastShadows(GeneralLoss):
    """The cross-entropy of the visibility, where the surface faces the light.

    Elsewhere the auxiliary target is 1 and a marched shadow 0, and a loss on that would teach a model to ignore its
    march.
    """

    name = "cast_shadows"
    needs = ("visibility",)
    needs_guidance = ("visibility", "shading")

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        predicted, true = 1e-3 + (1 - 2e-3) * layers["visibility"].clamp(0, 1), guidance["visibility"]
        return masked_mean(-true * predicted.log() - (1 - true) * (1 - predicted).log(), _facing(guidance))


class ShadowIou(GeneralLoss):
    """Intersection over union of predicted and true cast shadows: visibility below a half, facing the light.

    A pair in which neither has a shadow scores 1. It has no gradient, so it serves as a metric only.
    """

    name = "shadow_iou"
    higher_is_better = True
    needs = ("visibility",)
    needs_guidance = ("visibility", "shading")

    @dataclass
    class Config:
        layer: str = "visibility"  # so that it does not apply to a method without one

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        counted = _facing(guidance)
        predicted, true = layers["visibility"] < 0.5, guidance["visibility"] < 0.5
        both = ((predicted & true) * counted).flatten(1).sum(1)
        either = ((predicted | true) * counted).flatten(1).sum(1)
        return torch.where(either > 0, both / either.clamp(min=1e-6), 1.0)


def _facing(guidance: Layers) -> Tensor:
    return (guidance["shading"] > 0) * guidance.get("mask", 1.0)
