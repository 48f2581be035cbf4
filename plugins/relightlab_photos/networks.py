"""The three networks of MTCNN (Zhang, Zhang, Li and Qiao 2016), with the weights that facenet-pytorch installs.

That package is never imported, since it would load torchvision. Images are sRGB (N, 3, H, W), from 0 to 1.
"""

from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.nn import read_weights


class Verdicts(NamedTuple):
    """On square patches. Places are x + iy from a patch's centre, in its sides, with y downward."""

    logits: Tensor  # that a patch shows a face
    centres: Tensor  # of the faces
    sides: Tensor


def propose(pictures: Tensor) -> Verdicts:
    """P-Net: each (N, rows, columns), for the patches of 12 pixels that start at every second pixel."""
    weights = _weights("pnet")
    features = _features(pictures, weights, pools=(2, 1, 1))
    return _verdicts(*(F.conv2d(features, *_layer(weights, f"conv4_{head}")) for head in (1, 2)))


def refine(patches: Tensor) -> Verdicts:
    """R-Net: each (N,), for patches of 24 pixels."""
    return _verdicts(*_heads(patches, _weights("rnet"), pools=(3, 3, 1), heads=2))


def mark(patches: Tensor) -> tuple[Tensor, Tensor]:
    """O-Net: for patches of 48 pixels, the logits (N,) and the places (N, 5) of eyes, nose and mouth corners."""
    classes, _, points = _heads(patches, _weights("onet"), pools=(3, 3, 2, 1), heads=3)
    return classes[:, 1] - classes[:, 0], torch.complex(*(points - 0.5).chunk(2, dim=1))


def _verdicts(classes: Tensor, shifts: Tensor) -> Verdicts:
    left, top, right, bottom = shifts.unbind(1)
    sides = 1 + torch.maximum(right - left, bottom - top)
    return Verdicts(classes[:, 1] - classes[:, 0], torch.complex(left + right, top + bottom) / 2, sides)


def _heads(patches: Tensor, weights: dict[str, Tensor], pools: tuple[int, ...], heads: int) -> list[Tensor]:
    dense = len(pools) + 1
    features = _features(patches, weights, pools).permute(0, 3, 2, 1).flatten(1)
    features = F.prelu(F.linear(features, *_layer(weights, f"dense{dense}")), weights[f"prelu{dense}.weight"])
    return [F.linear(features, *_layer(weights, f"dense{dense + 1}_{head + 1}")) for head in range(heads)]


def _features(pictures: Tensor, weights: dict[str, Tensor], pools: tuple[int, ...]) -> Tensor:
    features = ((255 * pictures - 127.5) / 128).contiguous(memory_format=torch.channels_last)
    for index, pool in enumerate(pools, start=1):
        features = F.conv2d(features, *_layer(weights, f"conv{index}"))
        features = F.prelu(features, weights[f"prelu{index}.weight"])
        if pool > 1:
            features = F.max_pool2d(features, pool, 2, ceil_mode=True)
    return features


def _layer(weights: dict[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


@cache
def _weights(network: str) -> dict[str, Tensor]:
    path = distribution("facenet-pytorch").locate_file(f"facenet_pytorch/data/{network}.pt")
    return read_weights(str(path))
