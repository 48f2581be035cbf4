"""A surface from one photo: albedo, normals, relief and gloss."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Encoder, Inputs, Layers, LayerSpec, setting
from relightlab.nn import UNet, gaussian_blur
from relightlab.physics import integrate_normals, unit

_BLACK = 0.02  # added before the logarithm, so that sensor noise is not taken for detail
_COLOURLESS = 0.001  # likewise for colour
_FEATURES = 3


class SurfaceUNet(Encoder):
    name = "surface_unet"
    needs = ("source_image",)
    optional = ("source_light",)
    gives = {
        "albedo": 3,
        "normals": 3,
        "relief": 1,
        "specular": LayerSpec(1),
        "roughness": LayerSpec(1),
        "detail": LayerSpec(2, signed=True),
        "features": LayerSpec(_FEATURES, signed=True),
    }
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [384, 384, 256, 128, 64, 48], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting([96, 64, 48, 32], "Channels at 4×4, 8×8 and so on.", min=1)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)
        infill: bool = setting(True, "Fill what the source light did not reach from the face's other half.")
        flow: bool = True

    def build(self, inputs: Inputs) -> None:
        config, self.sigma = self.config, inputs.size / 32
        self.unet = UNet(
            9 if config.infill else 7,
            14 + _FEATURES,
            inputs.size,
            config.widths,
            1,
            inputs.channels("vector"),
            config.fold,
        )

    def forward(self, layers: Layers) -> Layers:
        photo = layers["source_image"]  # (B, 3, H, W)
        log = (photo.mean(1, keepdim=True) + _BLACK).log()
        detail = log - gaussian_blur(log, self.sigma)
        colour = ((photo + _COLOURLESS) / (photo[:, 1:2] + _COLOURLESS)).log()
        colour = colour - colour.mean(1, keepdim=True)
        grid = F.affine_grid(torch.eye(2, 3, device=photo.device)[None], [1, *log.shape[1:]], False).float()
        light = torch.cat([(log + 2) / 2, 3 * detail], dim=1)
        seen = [2 * photo - 1 + colour, light, grid.movedim(-1, 1).expand(len(photo), -1, -1, -1)]
        raw = self.unet(
            torch.cat([*seen, light.flip(3)] if self.config.infill else seen, dim=1),
            layers.get("source_light"),
        )
        base, gates, normals, step, gloss, flow, features = raw.split([3, 3, 3, 1, 2, 2, _FEATURES], dim=1)
        log_albedo = base - 0.7 + colour + (0.5 + gates[:, :1]) * detail
        mirrored = torch.zeros_like(detail)
        if self.config.infill:
            mirrored = detail.flip(3)
            if self.config.flow:
                where = grid + 0.05 * gaussian_blur(flow, self.sigma).movedim(1, -1)
                mirrored = F.grid_sample(mirrored, where, padding_mode="border", align_corners=False)
            log_albedo = log_albedo + gates[:, 1:2] * mirrored
        normals = unit(normals + normals.new_tensor([0, 0, 1])[:, None, None])
        return {
            "albedo": 2 * torch.sigmoid(1.3 * log_albedo - 0.3),
            "normals": normals,
            "relief": integrate_normals(normals) + 0.05 * step,
            "specular": 0.15 * torch.sigmoid(gloss[:, :1] - 1),
            "roughness": 0.1 + 0.6 * torch.sigmoid(gloss[:, 1:] - 0.5),
            "detail": torch.cat([detail, mirrored], dim=1),
            "features": features,
        }
