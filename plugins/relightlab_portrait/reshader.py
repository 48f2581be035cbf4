"""Puts a new light on what the `deshader` found."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from relightlab import Layers, LayerSpec, Renderer, setting
from relightlab.nn import resample
from relightlab_papers import NESTMEYER_2020
from relightlab_portrait.catchlights import catchlight
from relightlab_portrait.layers import PICTURE, halved
from relightlab_portrait.reflection import Surface, reflected, wrapped
from relightlab_portrait.shading import cosine


class Reshader(Renderer):
    """image = albedo · (scattered(direct) + indirect) + GGX · direct, as the heads were lit in training.

    It has no weights. Near the photo's own light it keeps the shading that the shape leaves `unexplained`. The less
    `confidence` the encoder has in a face's shape, the wider the light is made.
    """

    name = "reshader"
    builds_on = NESTMEYER_2020
    needs = (
        "albedo",
        "normals",
        "relief",
        "matte",
        "gloss",
        "roughness",
        "confidence",
        "cornea",
        "unexplained",
        "own_light",
        "target_light",
    )
    optional = ("true_albedo",)
    gives = {
        "diffuse": 3,
        "specular": LayerSpec(1, role="radiance", textured=False),
        "visibility": 1,
        "image": 3,
    }
    train_guidance = ("albedo", "normals")
    train_gives = {"image": halved(3), "true_image": PICTURE}

    @dataclass
    class Config:
        softness: float = setting(
            0.04, "The scale of a shadow's edge, in radians.", min=0.001, max=10, inference=True
        )
        depth: float = setting(
            1.0, "The factor on the height map that casts shadows.", min=0, max=10, inference=True
        )
        gloss: float = setting(0.7, "The factor on the highlights.", min=0, max=10, inference=True)

    def forward_train(self, layers: Layers, guidance: Layers) -> Layers:
        """Diffuse shading at half the size, in which errors of albedo and of shape may cancel."""
        size, light = (
            [(side + 1) // 2 for side in layers["albedo"].shape[2:]],
            F.normalize(layers["target_light"]),
        )

        def shaded(albedo: Tensor, normals: Tensor) -> Tensor:
            return albedo * (0.05 + wrapped(cosine(normals, light), 0.15))

        return {
            "image": resample(shaded(layers["albedo"], layers["normals"]), size, "area"),
            "true_image": shaded(layers.get("true_albedo", guidance["albedo"]), guidance["normals"]),
        }

    def forward(self, layers: Layers) -> Layers:
        config, light, doubt = self.config, layers["target_light"], 1 - layers["confidence"][..., None, None]
        relief = config.depth * layers["relief"] - 0.5 * (1 - layers["matte"]).square()  # no backdrop is near
        gloss, roughness = config.gloss * layers["gloss"], layers["roughness"][..., None, None]
        surface = Surface(layers["albedo"], layers["normals"], relief, gloss, roughness)
        softness, wrap = config.softness + 0.25 * doubt, 0.08 + 0.4 * doubt
        diffuse, specular, visibility = reflected(surface, light, softness, wrap, steps=20)
        # What the shape does not explain holds only near the photo's own light: half of it at 33° from there.
        nearness = (((F.normalize(light) * layers["own_light"]).sum(1) + 1) / 2) ** 8
        kept = (layers["unexplained"] * nearness[:, None, None, None]).exp()
        diffuse, specular = diffuse * kept, specular * kept + catchlight(layers["cornea"], light) * visibility
        return {
            "diffuse": diffuse,
            "specular": specular,
            "visibility": visibility,
            "image": diffuse + specular,
        }
