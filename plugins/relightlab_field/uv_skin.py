"""The field's Renderer for real photos: a U-Net in UV space corrects the portrait model's light, for any view."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Inputs, Layers, LayerSpec, Renderer, setting
from relightlab.nn import UNet
from relightlab.physics import View, is_moderate, lambert, luminance, parallax, pixel_grid
from relightlab_field.atlas import atlas_places, sample
from relightlab_field.camera import no_autocast, render_head, size_of, to_grid
from relightlab_field.landmark_net import group_norm
from relightlab_field.texture import mirrored, spread
from relightlab_heads import HeadModel, Raster, rotation_matrix
from relightlab_papers import MALLIKARJUN_2021, NESTMEYER_2020
from relightlab_portrait.encoder import middle_brightness
from relightlab_portrait.layers import MASK
from relightlab_portrait.renderer import Skin
from relightlab_portrait.shading import cosine, highlight

_TEXELS = 64  # across the field
_FINEST = 128  # the most pixels across the image to which it is brought back


class UvSkin(Skin):
    """unturned = gain · diffuse + lift · albedo + shine · highlights, with (gain, lift, shine) = U(texels; ℓ, view).

    The three layers are those of `skin`, with the highlights moved for the new camera, so the photo's own pixels keep
    their detail. The mesh carries the result into the new view. What the photo did not show has the person's
    texture, under a shading that U gives too. Hair and background follow by their parallax.
    """

    name = "uv_skin"
    builds_on = (MALLIKARJUN_2021, NESTMEYER_2020)
    needs = (
        *Skin.needs,
        *("source_image", "texture", "uv_places", "uv_normals", "uv_visible", "mesh_places", "mesh_relief"),
        *("mesh_vertices", "head_pose", "pivot", "target_view"),
    )
    gives = {"visibility": 1, "unturned": LayerSpec(3, role="radiance"), "unseen": MASK, "image": 3}
    train_gives = {}
    forward_train = Renderer.forward_train
    presets = {"smoke": {"widths": [8]}}

    @dataclass
    class Config(Skin.Config):
        widths: list[int] = setting([64, 56, 48, 40], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)

    def build(self, inputs: Inputs) -> None:
        self.head = HeadModel()
        self.network = UNet(14, 7, _TEXELS, self.config.widths or [8], condition=13, fold=2, norm=group_norm)

    def forward(self, layers: Layers) -> Layers:
        view, albedo = View.unpack(layers["target_view"]), layers["albedo"]
        strength = layers["target_light"].norm(dim=1)[:, None, None, None]
        lamp, lit = self._light(layers, view)
        field = 0.5 * self.network(*self._inputs(layers, lit, lamp, view))
        colour = layers["source_image"].mean((2, 3), keepdim=True) + 1e-6
        has_colour = (50 * (colour.amax(1, keepdim=True) / colour.amin(1, keepdim=True) - 1)).clamp(max=1)
        tint = 0.15 * has_colour * field[:, 1:4]  # a grey photo stays grey
        logs = torch.cat([field[:, :1] + tint - tint.mean(1, keepdim=True), 3 * field[:, 4:6]], dim=1)

        step = -(-min(size_of(albedo)) // _FINEST)
        places, on_face = F.avg_pool2d(layers["mesh_places"], step, ceil_mode=True).split([2, 1], dim=1)
        in_photo = spread(sample(logs, places), on_face.square())
        gain, lift, shine = (
            F.interpolate(each, albedo.shape[2:], mode="bilinear") for each in _factors(in_photo)
        )
        unturned = strength * (gain * lit["diffuse"] + lift * albedo + shine * lit["highlights"])

        given = {"visibility": lit["visibility"], "unturned": unturned}
        still = View.orbit(lamp.new_zeros(1, 2)).pack()
        is_turned = (layers["target_view"] - still).abs().amax(1)[:, None, None, None] > 1e-4
        if not is_turned.any():
            return given | {"image": unturned, "unseen": torch.zeros_like(lit["visibility"])}
        gain, lift, _ = _factors(logs)
        direct = lambert(_coarse(layers["uv_normals"]), lamp) * torch.sigmoid(4 * field[:, 6:] + 2)
        image, unseen = self._turn(layers, view, unturned, strength * (gain * direct + lift))
        return given | {"image": torch.where(is_turned, image, unturned), "unseen": unseen * is_turned}

    @no_autocast
    def _light(self, layers: Layers, view: View) -> tuple[Tensor, Layers]:
        """The unit light in the photo's camera space, and what `skin` makes of it."""
        towards = F.normalize(layers["target_light"], dim=1)
        lamp = (towards[:, None] @ view.rotation)[:, 0]
        lit, normals = super().forward(layers | {"target_light": lamp}), layers["normals"]
        roughness = torch.full_like(lamp[:, :1, None, None], 0.3)
        moved = highlight(_turned(normals, view), towards, roughness) / highlight(normals, lamp, roughness)
        return lamp, lit | {"highlights": lit["highlights"] * moved}

    @no_autocast
    def _inputs(self, layers: Layers, lit: Layers, lamp: Tensor, view: View) -> tuple[Tensor, Tensor]:
        """The network's texels and its condition."""
        photo, albedo = layers["source_image"], layers["albedo"]
        level = middle_brightness(albedo)
        light = torch.cat([luminance(each)[:, None] for each in (photo, lit["diffuse"])], dim=1)
        pictures = torch.cat(
            [albedo / level, light / level, lit["highlights"] / level, lit["visibility"]], dim=1
        )
        if (step := min(size_of(photo)) // _FINEST) > 1:
            pictures = F.avg_pool2d(pictures, step, ceil_mode=True)
        colour, before, after, shine, visibility = _coarse(sample(pictures, layers["uv_places"])).split(
            [3, 1, 1, 1, 1], dim=1
        )
        grey = luminance(colour)[:, None] + 0.03
        visible, normals = _coarse(layers["uv_visible"]), _coarse(layers["uv_normals"])
        seen = [
            (colour + 0.03).log(),
            0.7 * ((before + 0.03) / grey).log(),
            2 * after / grey,
            2 * shine.sqrt(),
        ]
        towards = F.normalize(layers["target_light"], dim=1)
        turned = _turned(normals, view)
        texels = [
            torch.cat([*seen, visibility], dim=1) * visible,
            visible,
            normals,
            2 * cosine(normals, lamp),
            turned[:, 2:],
            highlight(turned, towards, torch.full_like(level, 0.4)).log1p(),
        ]
        on_head = (lamp[:, None] @ rotation_matrix(layers["head_pose"][:, :3]))[:, 0]
        exposure = [(photo.mean((2, 3)) + 1e-3).log(), level.flatten(1).log()]
        return torch.cat(texels, dim=1), torch.cat(
            [on_head, lamp, (torch.cat(exposure, 1) + 2.5) / 2, layers["cast"]], 1
        )

    @no_autocast
    def _turn(self, layers: Layers, view: View, unturned: Tensor, shading: Tensor) -> tuple[Tensor, Tensor]:
        """The image in the new view, and where it shows more of the face than the photo does."""
        head, visible = self.head, layers["uv_visible"]
        at_vertices = to_grid(layers["mesh_vertices"], size_of(unturned))
        at_vertices = torch.cat([at_vertices, head.face_mask.expand(len(visible), -1)[..., None]], dim=2)

        def shade(raster: Raster) -> Tensor:
            places, face = raster.interpolate(at_vertices, head.faces).split([2, 1], dim=1)
            texels = atlas_places(head, raster)
            trust, opposite = sample(visible, texels), sample(mirrored(visible), texels)
            hidden = sample(layers["texture"], texels) * sample(shading, texels)
            return torch.cat(
                [hidden.lerp(sample(unturned, places), trust), face, face * opposite * (1 - trust)], 1
            )

        drawn, face, unseen = render_head(head, layers, shade, smooth=False)["image"].split([3, 1, 1], dim=1)
        with torch.no_grad():
            places = pixel_grid(unturned) + parallax(layers["mesh_relief"], view, layers["pivot"], 12)
        portrait = sample(unturned, places).lerp(drawn, face)
        return torch.where(is_moderate(view)[:, None, None, None], portrait, drawn), unseen


def _factors(logs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The gain (B, 3, H, W), the lift and the shine."""
    gain, lift, shine = logs.split([3, 1, 1], dim=1)
    gain = gain.clamp(max=4).exp()
    return gain, 0.1 * gain * F.softplus(lift - 2), 2 * torch.sigmoid(shine)


def _coarse(texels: Tensor) -> Tensor:
    return F.avg_pool2d(texels, texels.shape[2] // _TEXELS)


def _turned(normals: Tensor, view: View) -> Tensor:
    return (view.rotation @ normals.flatten(2)).view(normals.shape)
