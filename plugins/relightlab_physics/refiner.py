"""Stage 2: all that the diffuse render lacks."""

from dataclasses import dataclass

import torch

from relightlab import Inputs, Layers, Refiner, setting
from relightlab.nn import UNet
from relightlab_papers import NESTMEYER_2020


class ResidualVisibility(Refiner):
    """image = (diffuse + residual) · visibility, both predicted from all of stage 1 and the target light."""

    name = "residual_visibility"
    paper = NESTMEYER_2020
    needs = ("albedo", "normals", "shading", "diffuse", "target_light")
    gives = {"residual": 3, "visibility": 1, "image": 3}
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [512, 512, 256, 128, 64, 32], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting([64, 48, 32, 32], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)

    def build(self, inputs: Inputs) -> None:
        self.pictures = inputs.names("image")
        config = self.config
        self.unet = UNet(
            inputs.channels("image"), 4, inputs.size, config.widths, condition=3, fold=config.fold
        )

    def forward(self, layers: Layers) -> Layers:
        stage_one = torch.cat([layers[name] for name in self.pictures], dim=1)
        raw = self.unet(stage_one, layers["target_light"])  # (B, 4, H, W)
        residual = 0.2 * raw[:, :3]
        visibility = torch.sigmoid(2 + 2 * raw[:, 3:])  # it starts almost lit
        return {
            "residual": residual,
            "visibility": visibility,
            "image": (layers["diffuse"] + residual) * visibility,
        }
