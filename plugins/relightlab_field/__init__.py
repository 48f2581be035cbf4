"""The neural face reflectance field (Mallikarjun B R et al. 2021): one photo, any light, any viewpoint."""

from relightlab import LayerSpec, hookimpl
from relightlab.data import Guidance
from relightlab_field.baselines import HeadLambertian, Reprojection
from relightlab_field.delit import DelitHead
from relightlab_field.encoder import HeadGeometry
from relightlab_field.geometry_losses import (
    HeadParameters,
    HeadPrior,
    LandmarkError,
    Landmarks,
    Photometric,
    PhotometricHarmonics,
    VertexError,
)
from relightlab_field.light_features import LightFeatures
from relightlab_field.renderer import UvUNet
from relightlab_field.uv_skin import UvSkin


@hookimpl
def relightlab_components() -> list[type]:
    losses = [Landmarks, Photometric, PhotometricHarmonics, HeadPrior, HeadParameters, LightFeatures]
    return [
        HeadGeometry,
        DelitHead,
        UvUNet,
        UvSkin,
        HeadLambertian,
        Reprojection,
        *losses,
        LandmarkError,
        VertexError,
    ]


@hookimpl
def relightlab_guidance() -> list[Guidance]:
    return [Guidance("face_mask", LayerSpec(1, role="mask", light_invariant=True))]
