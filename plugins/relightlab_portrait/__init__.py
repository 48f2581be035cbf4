"""A method for real photos: a network takes the light out, and geometry puts the new light in."""

import torch
from torch import Tensor

from relightlab import Layers, hookimpl
from relightlab.data import Guidance
from relightlab_portrait.deshader import Deshader
from relightlab_portrait.encoder import Delighter
from relightlab_portrait.fitted import FittedPortraits
from relightlab_portrait.layers import BACKDROP, PICTURE
from relightlab_portrait.losses import GrainError, MatteError, SeenError, ShapeError
from relightlab_portrait.reframing import Reframe
from relightlab_portrait.renderer import Skin
from relightlab_portrait.reshader import Reshader
from relightlab_portrait.scanned.dataset import ScannedHeads
from relightlab_portrait.supervision import RealPhotoError, SurfaceError
from relightlab_portrait.upsampler import OwnDetail


@hookimpl
def relightlab_components() -> list[type]:
    delighter: list[type] = [Delighter, Skin, FittedPortraits, SeenError, GrainError, ShapeError, MatteError]
    return [*delighter, Deshader, Reshader, ScannedHeads, Reframe, OwnDetail, SurfaceError, RealPhotoError]


@hookimpl
def relightlab_guidance() -> list[Guidance]:
    """Data without a real photo or a real place gives black for them, and its albedo stands for even light."""
    return [
        Guidance("even", PICTURE, _albedo, needs=("albedo",)),
        Guidance("photo", PICTURE, _black),
        Guidance("backdrop", BACKDROP, _black),
    ]


def _albedo(known: Layers) -> Tensor:
    return known["albedo"]


def _black(known: Layers) -> Tensor:
    return torch.zeros_like(known["image"])
