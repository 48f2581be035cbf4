"""What the closed-form render lacks."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from relightlab import Inputs, Layers, Refiner, setting
from relightlab_papers import NESTMEYER_2020
from relightlab_plus.network import MapNetwork, log_grey, soft_clip


class Correction(Refiner):
    """image = |ℓ| · (gain · visibility · (diffuse + highlights) + fill · albedo) · gated detail, for a unit light.

    The visibility starts from the marched one. The fill is the light that bounces into shadows.
    """

    name = "correction"
    builds_on = NESTMEYER_2020
    needs = (
        "source_image",
        "albedo",
        "normals",
        "detail",
        "features",
        "shading",
        "highlights",
        "visibility",
        "target_light",
    )
    optional = ("source_light",)
    gives = {"visibility": 1, "image": 3}
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [256, 256, 128, 64, 48, 32], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting([24, 24, 24, 16], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)

    def build(self, inputs: Inputs) -> None:
        self.lights, config = inputs.names("vector"), self.config
        self.network = MapNetwork(14, 5, 2, inputs.size, config.widths, config.fold, 3 * len(self.lights))

    def forward(self, layers: Layers) -> Layers:
        intensity = layers["target_light"].norm(dim=1)[:, None, None, None].clamp(min=1e-8)
        albedo, marched, detail = layers["albedo"], layers["visibility"], layers["detail"]
        shading, highlights = layers["shading"] / intensity, layers["highlights"] / intensity
        grey = albedo.mean(1, keepdim=True)
        render = ((grey * shading + highlights) * marched + 0.02).log() / 2 + 1
        photo, redness = log_grey(layers["source_image"]) / 2 + 1, 4 * (albedo[:, :1] - grey)
        seen = [grey, layers["normals"], shading, marched, 4 * highlights, render]
        seen += [soft_clip(detail), layers["features"], photo, redness]
        sharp, tint = self.network(seen, torch.cat([layers[name] for name in self.lights], dim=1))
        shadow, gain, fill, gates = sharp.split([1, 1, 1, 2], dim=1)
        visibility = torch.sigmoid(torch.logit(0.1 + 0.8 * marched) + 2 * shadow)
        sharpened = (gates * detail).sum(1, keepdim=True).tanh().exp() * intensity
        direct = visibility * (1 + gain.tanh()) * sharpened
        fill = 0.2 * F.softplus(3 * fill - 1.5) * sharpened
        tint = torch.cat([tint[:, :1], torch.zeros_like(fill), tint[:, 1:]], dim=1).tanh().exp()
        return {
            "visibility": visibility,
            "image": albedo * (shading * direct + fill * tint) + highlights * direct,
        }
