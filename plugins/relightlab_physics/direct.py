"""The control: what the physics-guided model's network does without the physics."""

from dataclasses import dataclass

import torch

from relightlab import Inputs, Layers, Renderer, setting
from relightlab.nn import UNet
from relightlab_papers import NESTMEYER_2020
from relightlab_physics.encoder import photo_features


class DirectUNet(Renderer):
    """One U-Net from the photo to the relit image, with the inputs of grouped_unet and both lights by modulation."""

    name = "direct_unet"
    builds_on = NESTMEYER_2020
    needs = ("source_image", "target_light")
    optional = ("source_light",)
    gives = {"image": 3}
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [640, 640, 448, 224, 112, 56], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting([96, 80, 64, 48], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)

    def build(self, inputs: Inputs) -> None:
        self.sigma, self.lights = inputs.size / 32, inputs.names("vector")
        config = self.config
        self.unet = UNet(
            6, 4, inputs.size, config.widths, condition=inputs.channels("vector"), fold=config.fold
        )

    def forward(self, layers: Layers) -> Layers:
        features, colour, detail = photo_features(layers["source_image"], self.sigma)
        raw = self.unet(features, torch.cat([layers[name] for name in self.lights], dim=1))  # (B, 4, H, W)
        # The photo's colour and detail are carried into the result, as grouped_unet carries them into its albedo.
        return {"image": torch.sigmoid(2 * raw[:, :3] - 1 + colour + (0.5 + raw[:, 3:]) * detail)}
