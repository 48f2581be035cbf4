"""What the closed-form render lacks."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from relightlab import Inputs, Layers, Refiner, setting
from relightlab.nn import UNet


class Correction(Refiner):
    name = "correction"
    needs = ("albedo", "normals", "shading", "highlights", "visibility", "target_light")
    optional = ("detail", "features", "source_image", "source_light")
    gives = {"visibility": 1, "image": 3}
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [512, 512, 256, 128, 64, 32], "fold": 1}}

    @dataclass
    class Config:
        widths: list[int] = setting([64, 48, 32, 32], "Channels at 4×4, 8×8 and so on.", min=1)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)
        photo: bool = True
        waves: int = 0
        linear: bool = True
        flow: bool = False

    def build(self, inputs: Inputs) -> None:
        c = self.config
        self.lights = inputs.names("vector") if c.photo else ["target_light"]
        self.unet = UNet(
            16 if c.photo else 10,
            9,
            inputs.size,
            c.widths,
            condition=3 * len(self.lights) * (1 + 2 * c.waves),
            fold=c.fold,
        )

    def forward(self, layers: Layers) -> Layers:
        c = self.config
        intensity = layers["target_light"].norm(dim=1)[:, None, None, None].clamp(min=1e-8)
        albedo, cast = layers["albedo"], layers["visibility"]
        shading, highlights = layers["shading"] / intensity, layers["highlights"] / intensity
        grey = albedo.mean(1, keepdim=True)
        seen = [
            albedo,
            layers["normals"],
            shading,
            cast,
            4 * highlights,
            ((grey * shading + highlights) * cast + 0.02).log() / 2 + 1,
        ]
        if c.photo:
            seen += [
                3 * layers["detail"],
                layers["features"],
                (layers["source_image"].mean(1, keepdim=True) + 0.02).log() / 2 + 1,
            ]
        lights = torch.cat(
            [F.normalize(layers[name], dim=1) if c.linear else layers[name] for name in self.lights], dim=1
        )
        lights = torch.cat(
            [lights, *(0.5 * f(lights * 3 * 2**k) for k in range(c.waves) for f in (torch.sin, torch.cos))],
            dim=1,
        )
        raw = self.unet(torch.cat(seen, dim=1), lights)
        shadow, gain, fill, gates, flow = raw.split([1, 1, 3, 2, 2], dim=1)
        visibility = torch.sigmoid(torch.logit(0.1 + 0.8 * cast) + 2 * shadow)
        image = (albedo * shading + highlights) * visibility * (1 + gain.tanh()) + albedo * 0.2 * F.softplus(
            3 * fill - 1.5
        )
        if c.photo:
            image = image * (gates * layers["detail"]).sum(1, keepdim=True).tanh().exp()
        if c.flow:
            grid = F.affine_grid(torch.eye(2, 3)[None], [1, *image.shape[1:]], False).float()
            shift = F.interpolate(F.adaptive_avg_pool2d(flow, 4), image.shape[2:], mode="bilinear")
            image = F.grid_sample(
                image, grid + 0.05 * shift.movedim(1, -1), padding_mode="border", align_corners=False
            )
        return {"visibility": visibility, "image": image * intensity}
