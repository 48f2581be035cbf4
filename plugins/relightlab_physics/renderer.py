"""Stage 1, relighting: the diffuse render."""

from relightlab import Layers, Renderer
from relightlab.physics import lambert


class Lambertian(Renderer):
    """shading = max(0, ⟨normals, light⟩), and diffuse = albedo · shading."""

    name = "lambertian"
    needs = ("albedo", "normals", "target_light")
    gives = {"shading": 1, "diffuse": 3, "image": 3}

    def forward(self, layers: Layers) -> Layers:
        shading = lambert(layers["normals"], layers["target_light"])  # (B, 1, H, W)
        diffuse = layers["albedo"] * shading
        return {"shading": shading, "diffuse": diffuse, "image": diffuse}
