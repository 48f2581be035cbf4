"""A geometry network that finds the landmarks in the image, and reads the head's parameters from beside them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from relightlab.nn import UNet
from relightlab.physics import pixel_grid
from relightlab_field.camera import no_autocast
from relightlab_heads import HeadModel

SIDE = 128  # of the square that it sees
_REACH = 0.2  # the spread of the prior on a landmark's place, in halves of that side
_KEPT = 4  # features of each landmark that the parameters are read from
_ROTATION_UNIT, _EXPRESSION_UNIT = 0.3, 0.25


def group_norm(channels: int) -> nn.Module:
    """The sources of a step differ in size, so they share no batch whose statistics could serve."""
    return nn.GroupNorm(math.gcd(4, channels), channels)


class Guess(NamedTuple):
    points: Tensor  # (B, 68, 2), right and up from the image's centre, in its shorter sides
    rotation: Tensor  # (B, 3), axis times angle
    shape: Tensor
    expression: Tensor
    colour: Tensor


class LandmarkNet(nn.Module):
    """Each landmark is the centre of a heat map, plus an offset that can leave the image.

    A few hundred real people are too few for a network that regresses parameters from a whole image: it learns
    them by heart. Heat maps are local, and carry over to other people.
    """

    usual: Tensor  # (68, 2), where an aligned crop has the landmarks, as `pixel_grid` counts

    def __init__(self, channels: int, widths: Sequence[int], usual: Tensor) -> None:
        super().__init__()
        count, width = len(usual), widths[min(3, len(widths) - 1)]
        self.register_buffer("usual", usual, persistent=False)
        self.unet = UNet(channels + 2, 0, SIDE, widths, fold=4, norm=group_norm)
        self.heat = nn.Conv2d(width, count, 1)
        self.local = nn.Parameter(0.02 * torch.randn(count * (2 + _KEPT), width))
        self.sizes = [3, HeadModel.shapes, HeadModel.expressions, HeadModel.colours]
        self.hidden = nn.Sequential(nn.Linear(count * (2 + _KEPT), 128), nn.LayerNorm(128), nn.SiLU())
        self.outputs = nn.Linear(128, sum(self.sizes))
        for weight in self.outputs.parameters():
            nn.init.zeros_(weight)

    def forward(self, pictures: Tensor) -> Guess:
        """(B, channels, SIDE, SIDE)."""
        places = pixel_grid(pictures).expand(len(pictures), -1, -1, -1)
        features = self.unet(torch.cat([pictures, places], dim=1))
        return self._read(features.float(), self.heat(features).float())

    @no_autocast
    def _read(self, features: Tensor, heat: Tensor) -> Guess:
        cells = pixel_grid(heat).flatten(1).T  # (N, 2)
        prior = (cells - self.usual[:, None]).square().sum(-1).div(_REACH**2).log1p()
        weights = (3 * heat.flatten(2) - 2 * prior).softmax(-1)  # (B, 68, N)
        pooled = weights @ features.flatten(2).mT
        local = torch.einsum("bkc,kdc->bkd", pooled, self.local.unflatten(0, (len(self.usual), -1)))
        points = weights @ cells + 0.1 * local[..., :2]
        centred = points - points.mean(1, keepdim=True)
        form = centred / centred.std((1, 2), keepdim=True) - (self.usual - self.usual.mean(0)) / 0.25
        read = self.outputs(self.hidden(torch.cat([8 * form, local[..., 2:]], dim=2).flatten(1))) / 4
        rotation, shape, expression, colour = read.split(self.sizes, dim=1)
        up = torch.stack([points[..., 0], -points[..., 1]], dim=-1)
        return Guess(up / 2, _ROTATION_UNIT * rotation, shape, _EXPRESSION_UNIT * expression, colour)
