"""A physics-guided model that casts its shadows."""

from relightlab import hookimpl
from relightlab_plus.encoder import SurfaceUNet
from relightlab_plus.losses import CastShadows, ReliefError, ShadowIou
from relightlab_plus.refiner import Correction
from relightlab_plus.renderer import Microfacet


@hookimpl
def relightlab_components() -> list[type]:
    return [SurfaceUNet, Microfacet, Correction, ReliefError, CastShadows, ShadowIou]
