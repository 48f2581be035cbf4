"""Stage 1, delighting: albedo and normals from one photo."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab import Encoder, Inputs, Layers, setting
from relightlab.nn import UNet, constant, gaussian_blur
from relightlab.physics import unit
from relightlab_papers import NESTMEYER_2020

_BLACK = 0.02  # added before the logarithm, so that sensor noise is not taken for detail
_COLOURLESS = 0.001  # likewise for colour


def photo_features(photo: Tensor, sigma: float) -> tuple[Tensor, Tensor, Tensor]:
    """(B, 3, H, W) → a network's input (B, 6, H, W), and in logarithms the colour (3) and the fine detail (1)."""
    log = (photo.mean(1, keepdim=True) + _BLACK).log()
    detail = log - gaussian_blur(log, sigma)
    height = torch.linspace(-1, 1, photo.shape[2], device=photo.device)[:, None].expand_as(log)
    colour = ((photo + _COLOURLESS) / (photo[:, 1:2] + _COLOURLESS)).log()
    colour = colour - colour.mean(1, keepdim=True)
    return torch.cat([2 * photo - 1 + colour, (log + 2) / 2, 3 * detail, height], dim=1), colour, detail


class GroupedUNet(Encoder):
    """A U-Net whose two groups predict albedo and unit normals independently.

    Light multiplies, so the network also sees the photo's logarithm, that logarithm's fine detail d, and its
    colour c, which a white light leaves alone. It predicts albedo = exp(a + c + g · d): a smooth guess a, and a
    gate g that lets the person's own marks through and keeps shadow edges out.
    """

    name = "grouped_unet"
    paper = NESTMEYER_2020
    needs = ("source_image",)
    optional = ("source_light",)
    gives = {"albedo": 3, "normals": 3}
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [256, 256, 256, 128, 64, 32], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting(
            [48, 48, 32, 16], "Each group's channels at 4×4, 8×8 and so on.", min=1, max=2048
        )
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)
        detail: bool = setting(True, "Carry the photo's colour and detail into the albedo.")

    def build(self, inputs: Inputs) -> None:
        self.sigma = inputs.size / 32
        self.unet = UNet(
            6, 4, inputs.size, self.config.widths, 2, inputs.channels("vector"), self.config.fold
        )

    def forward(self, layers: Layers) -> Layers:
        features, colour, detail = photo_features(layers["source_image"], self.sigma)
        reflectance, geometry = self.unet(features, layers.get("source_light")).chunk(2, dim=1)
        log_albedo = reflectance[:, :3] - 0.7
        if self.config.detail:
            log_albedo = log_albedo + colour + (0.5 + reflectance[:, 3:]) * detail
        facing = constant((0, 0, 1), geometry)[:, None, None]  # an output of zero faces the camera
        return {"albedo": log_albedo.clamp(max=2).exp(), "normals": unit(geometry[:, :3] + facing)}
