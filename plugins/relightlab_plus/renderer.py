"""Diffuse light, highlights and cast shadows, all in closed form."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Layers, LayerSpec, Renderer, setting
from relightlab.nn import constant
from relightlab.physics import clearance, ggx, lambert
from relightlab_papers import NESTMEYER_2020


class Microfacet(Renderer):
    """image = visibility · (albedo + specular · GGX) · max(0, ⟨normals, light⟩), with shadows from the height map."""

    name = "microfacet"
    builds_on = NESTMEYER_2020
    needs = ("albedo", "normals", "relief", "specular", "roughness", "target_light")
    gives = {
        "shading": 1,
        "diffuse": 3,
        "highlights": LayerSpec(1, role="radiance", textured=False),
        "visibility": 1,
        "image": 3,
    }

    @dataclass
    class Config:
        shadows: bool = setting(True, "March towards the light over the height map.")
        highlights: bool = setting(True, "Add the GGX lobe.")
        softness: float = setting(0.05, "The scale of a shadow's edge, in radians.", min=0.001)

    def forward(self, layers: Layers) -> Layers:
        light, normals = layers["target_light"], layers["normals"]
        shading = lambert(normals, light)
        diffuse = layers["albedo"] * shading
        highlights, visibility = torch.zeros_like(shading), torch.ones_like(shading)
        if self.config.highlights:
            highlights = (
                layers["specular"]
                * highlight(normals, F.normalize(light, dim=1), layers["roughness"])
                * shading
            )
        if self.config.shadows:
            coarse = F.avg_pool2d(layers["relief"], 2, ceil_mode=True)
            above = F.interpolate(clearance(coarse, light), shading.shape[2:], mode="bilinear")
            visibility = torch.sigmoid(above / self.config.softness)
        return {
            "shading": shading,
            "diffuse": diffuse,
            "highlights": highlights,
            "visibility": visibility,
            "image": (diffuse + highlights) * visibility,
        }


def highlight(normals: Tensor, light: Tensor, roughness: Tensor) -> Tensor:
    """π · D · V: GGX's distribution, with Kelemen's visibility 1 / (4 ⟨l, h⟩²), for a camera along z."""
    halfway = F.normalize(light + constant((0, 0, 1), light), dim=1)
    distribution = ggx(lambert(normals, halfway).square(), roughness)
    return distribution / (4 * halfway[:, 2, None, None, None].square()).clamp(min=0.5)
