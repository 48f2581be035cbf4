"""The reflectance network, Table 2 of the supplement: a U-Net in UV space, rasterised into the target view."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import Inputs, Layers, LayerSpec, Renderer, setting
from relightlab.nn import as_planes
from relightlab.physics import View
from relightlab_field.atlas import look_up
from relightlab_field.camera import draw, in_float32
from relightlab_field.network import conv, pool
from relightlab_heads import HeadModel, rotation_matrix


class UvUNet(Renderer):
    """texture = |ℓ| · U(source texture, source normals; ℓ / |ℓ|; target normals), drawn on the mesh.

    The light, in the head's own frame, joins at the bottleneck, so shadows do not depend on the view. The normals
    in the target's camera space join at the end, so highlights do.
    """

    name = "uv_unet"
    needs = (
        "source_image",  # gives only the size
        "uv_photo",
        "uv_normals",
        "uv_visible",
        "mesh_vertices",
        "head_pose",
        "target_light",
        "target_view",
    )
    gives = {"texture": LayerSpec(3, "uv", "radiance"), "coverage": 1, "image": 3}
    presets = {
        "smoke": {"widths": [8, 8], "head": [8]},
        "paper": {"widths": [32, 64, 64, 128, 128, 256, 256, 512], "head": [32] * 5},
    }

    @dataclass
    class Config:
        widths: list[int] = setting([16, 32, 48, 64], "Channels of each level, the finest first.", min=1)
        head: list[int] = setting([16, 16], "Channels of the convolutions after the target's normals.", min=1)
        cosines: bool = setting(True, "Show those convolutions the diffuse and mirror cosines too.")

    def build(self, inputs: Inputs) -> None:
        widths, head = self.config.widths or [8], self.config.head or [8]
        self.head_model = HeadModel()
        self.down = nn.ModuleList(conv(*pair) for pair in zip([8, *widths[:-1]], widths, strict=True))
        self.pool = pool()
        self.bottleneck = conv(widths[-1] + 3, widths[-1])
        self.up = nn.ModuleList(conv(2 * widths[i], widths[i - 1]) for i in reversed(range(1, len(widths))))
        joined = 2 * widths[0] + (8 if self.config.cosines else 3)
        self.last = nn.Sequential(*(conv(*pair) for pair in zip([joined, *head[:-1]], head, strict=True)))
        self.colour = nn.Conv2d(head[-1], 3, 3, padding=1)

    def forward(self, layers: Layers) -> Layers:
        photo, visible = layers["uv_photo"], layers["uv_visible"]
        on_head, target = self._target(layers)
        seen = [((photo + 0.003).log() + 3) / 1.5, 3 * photo.mean(1, keepdim=True), layers["uv_normals"]]
        x = torch.cat([*(plane * visible for plane in seen), visible], dim=1)
        x, skips = x.contiguous(memory_format=torch.channels_last), []
        for level in self.down:
            skips.append(level(x))
            x = self.pool(skips[-1])
        x = self.bottleneck(_join([x, 4 * on_head]))
        for level in self.up:
            skip = skips.pop()
            x = level(_join([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip]))
        x = self.last(_join([F.interpolate(x, photo.shape[2:], mode="bilinear"), skips.pop(), target]))
        intensity = layers["target_light"].norm(dim=1)[:, None, None, None]
        texture = intensity * 0.2 * F.softplus(self.colour(x).float().contiguous() - 0.5)
        shade = partial(look_up, self.head_model, texture)
        return {"texture": texture} | draw(self.head_model, layers, shade, smooth=not self.training)

    @in_float32
    def _target(self, layers: Layers) -> tuple[Tensor, Tensor]:
        """The light's direction in head space, (B, 3), and the planes that describe the target view."""
        turn, light = View.unpack(layers["target_view"]).rotation, F.normalize(layers["target_light"], dim=1)
        on_head = (light[:, None] @ turn @ rotation_matrix(layers["head_pose"][:, :3]))[:, 0]
        normals = (turn @ layers["uv_normals"].flatten(2)).view_as(layers["uv_normals"])
        if not self.config.cosines:
            return on_head, normals
        halfway = F.normalize(light + light.new_tensor([0, 0, 1]), dim=1)
        diffuse, mirror = ((normals * v[..., None, None]).sum(1, keepdim=True) for v in (light, halfway))
        lobes = [(sharpness * (mirror - 1)).exp() for sharpness in (4, 16, 64)]
        return on_head, 2 * torch.cat([normals, diffuse, diffuse.clamp(min=0), *lobes], dim=1)


def _join(layers: list[Tensor]) -> Tensor:
    planes = as_planes([layer.to(layers[0].dtype) for layer in layers])
    return planes.contiguous(memory_format=torch.channels_last)
