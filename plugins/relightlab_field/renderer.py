"""The reflectance network, Table 2 of the supplement: a U-Net in UV space, rasterised into the target view."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import Inputs, Layers, LayerSpec, Renderer, setting
from relightlab.nn import as_planes, constant, gaussian_blur
from relightlab.physics import View
from relightlab_field.atlas import sample_texture
from relightlab_field.camera import no_autocast, render_head
from relightlab_field.network import conv, pool
from relightlab_heads import HeadModel, rotation_matrix
from relightlab_papers import MALLIKARJUN_2021

_BLACK = 0.003  # added before the logarithm


class UvUNet(Renderer):
    """texture = |ℓ| · U(source texture, source normals; ℓ / |ℓ|; target normals), drawn on the mesh.

    The light, in the head's own frame, joins at the bottleneck, so shadows do not depend on the view. The normals
    in the target's camera space join at the end, so highlights do.
    """

    name = "uv_unet"
    paper = MALLIKARJUN_2021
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
        "paper": {
            "widths": [32, 64, 64, 128, 128, 256, 256, 512],
            "head": [32] * 5,
            "fold": 1,
            "detail": False,
            "cosines": False,
        },
    }

    @dataclass
    class Config:
        widths: list[int] = setting(
            [16, 32, 48, 64], "Channels of each level, the finest first.", min=1, max=2048
        )
        head: list[int] = setting(
            [16, 16], "Channels of the convolutions after the target's normals.", min=1, max=2048
        )
        cosines: bool = setting(
            True, "Show the network the diffuse and mirror cosines, and let it scale a highlight."
        )
        fold: int = setting(
            2, "The network works on a grid so many times coarser than the texture.", min=1, max=8
        )
        detail: bool = setting(True, "Carry the photo's colour and fine detail into the result.")

    def build(self, inputs: Inputs) -> None:
        widths, head, cosines = self.config.widths or [8], self.config.head or [8], self.config.cosines
        self.head_model = HeadModel()
        self.down = nn.ModuleList(
            conv(*pair) for pair in zip([8 + cosines, *widths[:-1]], widths, strict=True)
        )
        self.pool = pool()
        self.bottleneck = conv(widths[-1] + 3, widths[-1])
        self.up = nn.ModuleList(conv(2 * widths[i], widths[i - 1]) for i in reversed(range(1, len(widths))))
        joined = 2 * widths[0] + (8 if cosines else 3)
        self.last = nn.Sequential(*(conv(*pair) for pair in zip([joined, *head[:-1]], head, strict=True)))
        self.colour = nn.Conv2d(head[-1], (5 if self.config.detail else 3) + cosines, 3, padding=1)

    def forward(self, layers: Layers) -> Layers:
        photo, visible = layers["uv_photo"], layers["uv_visible"]
        coarse = partial(F.avg_pool2d, kernel_size=self.config.fold, ceil_mode=True)
        log, normals = (photo + _BLACK).log(), coarse(layers["uv_normals"])
        on_head, target, diffuse, lobes = self._target(layers, normals)
        seen = [coarse((log + 3) / 1.5 * visible), 3 * coarse(photo).mean(1, keepdim=True)]
        if self.config.cosines:
            seen.append(2 * diffuse)
            target = 2 * torch.cat([target, diffuse, diffuse.clamp(min=0), lobes], dim=1)
        x, skips = _concat([*seen, normals * coarse(visible), coarse(visible)]), []
        for level in self.down:
            skips.append(level(x))
            x = self.pool(skips[-1])
        x = self.bottleneck(_concat([x, 4 * on_head]))
        for level in self.up:
            skip = skips.pop()
            x = level(_concat([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip]))
        x = self.last(_concat([F.interpolate(x, normals.shape[2:], mode="bilinear"), skips.pop(), target]))
        raw = F.interpolate(self.colour(x).float().contiguous(), photo.shape[2:], mode="bilinear")
        colour = (
            _transfer_detail(raw[:, :5], log, visible) if self.config.detail else F.softplus(raw[:, :3] - 0.5)
        )
        if self.config.cosines:
            lobe = F.interpolate(lobes[:, 1:].mean(1, keepdim=True), photo.shape[2:], mode="bilinear")
            colour = colour + 0.8 * torch.sigmoid(raw[:, -1:]) * lobe
        texture = 0.2 * layers["target_light"].norm(dim=1)[:, None, None, None] * colour
        shade = partial(sample_texture, self.head_model, texture)
        return {"texture": texture} | render_head(self.head_model, layers, shade, smooth=not self.training)

    @no_autocast
    def _target(self, layers: Layers, normals: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The light in head space (B, 3); the target view's normals; ⟨n, ℓ⟩; and three lobes round the mirror angle."""
        rotation = View.unpack(layers["target_view"]).rotation
        light = F.normalize(layers["target_light"], dim=1)
        on_head = (light[:, None] @ rotation @ rotation_matrix(layers["head_pose"][:, :3]))[:, 0]
        normals = (rotation @ normals.flatten(2)).view_as(normals)
        halfway = F.normalize(light + constant((0, 0, 1), light), dim=1)
        diffuse, mirror = ((normals * v[..., None, None]).sum(1, keepdim=True) for v in (light, halfway))
        lobes = [(sharpness * (mirror - 1)).exp() for sharpness in (4, 16, 64)]
        return on_head, normals, diffuse, torch.cat(lobes, dim=1)


def _transfer_detail(raw: Tensor, log: Tensor, visible: Tensor) -> Tensor:
    """The predicted brightness, times the photo's mean colour and gated detail, times a predicted tint."""
    brightness, tint, gate = raw.split([1, 3, 1], dim=1)
    blurred = gaussian_blur(torch.cat([log * visible, visible], dim=1), log.shape[2] / 25)
    detail = visible * (log - blurred[:, :3] / blurred[:, 3:].clamp(min=1e-4))
    mean = (log.exp() * visible).mean((2, 3), keepdim=True).add(1e-6).log()
    colour = mean + 0.2 * tint
    carried = colour - colour.mean(1, keepdim=True) + 1.2 * torch.sigmoid(2 * gate) * detail.clamp(-2, 1.5)
    return F.softplus(brightness - 0.5) * carried.exp()


def _concat(layers: list[Tensor]) -> Tensor:
    planes = as_planes([layer.to(layers[0].dtype) for layer in layers])
    return planes.contiguous(memory_format=torch.channels_last)
