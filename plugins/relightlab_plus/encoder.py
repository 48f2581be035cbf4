"""A surface from one photo: albedo, normals, height map and gloss."""

from dataclasses import dataclass

import torch

from relightlab import Encoder, Inputs, Layers, LayerSpec, setting
from relightlab.nn import constant, gaussian_blur
from relightlab.physics import integrate_normals, pixel_grid, unit
from relightlab_papers import NESTMEYER_2020
from relightlab_plus.network import MapNetwork, log_grey, soft_clip

_COLOURLESS = 0.001  # added before the logarithm, so that sensor noise is not taken for colour
_DIM = 0.03  # the brightness at which a pixel keeps half of its own colour


class SurfaceUNet(Encoder):
    """Albedo, normals, height map, specular albedo and roughness from one U-Net.

    log albedo = a + c + Σ gᵢ · dᵢ: a guess a, the photo's colour c, and gates on its fine and broad detail.
    The height map is the integral of the normals, plus a predicted height for the steps that normals cannot show, as
    from a cheek to a hand.
    """

    name = "surface_unet"
    builds_on = NESTMEYER_2020
    needs = ("source_image",)
    optional = ("source_light",)
    gives = {
        "albedo": 3,
        "normals": 3,
        "relief": 1,
        "specular": LayerSpec(1),
        "roughness": LayerSpec(1),
        "detail": LayerSpec(2, signed=True),
        "features": LayerSpec(2, signed=True),
    }
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [384, 384, 256, 128, 96, 64], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting([48, 48, 48, 64], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)
        pointwise: bool = setting(
            False, "Make the dearest convolution, the finest level's, 1×1 instead of 3×3."
        )

    def build(self, inputs: Inputs) -> None:
        config, self.sigma = self.config, inputs.size / 32
        condition = inputs.channels("vector")
        self.network = MapNetwork(
            8, 8, 5, inputs.size, config.widths, config.fold, condition, config.pointwise
        )

    def forward(self, layers: Layers) -> Layers:
        photo = layers["source_image"]  # (B, 3, H, W)
        log = log_grey(photo)
        soft = gaussian_blur(log, 0.4 * self.sigma)
        fine, broad = log - soft, soft - gaussian_blur(log, 1.25 * self.sigma)
        # A dark pixel's colour is mostly noise, so it takes more of its neighbours'.
        denoised = photo.lerp(gaussian_blur(photo, self.sigma), _DIM / (soft.exp() + _DIM))
        colour = (denoised + _COLOURLESS).log()
        colour = colour - colour.mean(1, keepdim=True)
        grid = pixel_grid(photo)
        detail = torch.cat([fine, broad], dim=1)
        seen = [log / 2 + 1, 2 * photo.mean(1, keepdim=True) - 1, soft_clip(detail), colour[:, ::2]]
        sharp, smooth = self.network(
            [*seen, grid.expand(photo.shape[0], -1, -1, -1)], layers.get("source_light")
        )
        guess, gates, normals, features = sharp.split([1, 2, 3, 2], dim=1)
        tint, step, specular, roughness = smooth.split([2, 1, 1, 1], dim=1)
        colour = colour + 0.5 * torch.cat([tint[:, :1], -tint.sum(1, keepdim=True) / 2, tint[:, 1:]], dim=1)
        log_albedo = guess + ((0.5 + gates) * detail).sum(1, keepdim=True) + colour
        normals = unit(normals + constant((0, 0, 1), normals)[:, None, None])
        return {
            "albedo": 2 * torch.sigmoid(1.3 * log_albedo - 1.2),  # an exponential that cannot run away
            "normals": normals,
            "relief": integrate_normals(normals) + 0.1 * step,
            "specular": 0.15 * torch.sigmoid(specular - 1),
            "roughness": 0.1 + 0.6 * torch.sigmoid(roughness - 0.5),
            "detail": detail,
            "features": features,
        }
