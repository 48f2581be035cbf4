"""A physics-guided model that casts its shadows."""

from relightlab import hookimpl
from relightlab.data import Guidance
from relightlab_plus.encoder import SurfaceUNet
from relightlab_plus.losses import CastShadows, ReliefError, ShadowIou
from relightlab_plus.refiner import Correction
from relightlab_plus.relief import RELIEF
from relightlab_plus.renderer import Microfacet


@hookimpl
def relightlab_components() -> list[type]:
    return [SurfaceUNet, Microfacet, Correction, ReliefError, CastShadows, ShadowIou]


@hookimpl
def relightlab_guidance() -> list[Guidance]:
    return [RELIEF]
