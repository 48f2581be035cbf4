"""The U-Net generator: G(I_src, ℓ_src, ℓ_dst) = I_dst, with no model of image formation."""

import math
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F

from relightlab import Inputs, Layers, Renderer, setting
from relightlab.nn import as_planes, pad_to_multiple
from relightlab_papers import ISOLA_2017


class Pix2Pix(Renderer):
    """4×4 convolutions of stride 2 down to one pixel and back, with skips. Each light is three constant planes."""

    name = "pix2pix"
    paper = ISOLA_2017
    needs = ("source_image", "target_light")
    optional = ("source_light",)
    gives = {"image": 3}
    presets = {"smoke": {"width": 4}, "paper": {"width": 64, "max_width": 512, "dropout": 0.5}}

    @dataclass
    class Config:
        width: int = setting(
            64, "Channels of the first level; each further level has twice as many.", min=1, max=2048
        )
        max_width: int = setting(64, "The most channels of any level.", min=1, max=2048)
        dropout: float = setting(0.0, "In training, in the decoder's inner levels.", min=0, max=0.9)

    def build(self, inputs: Inputs) -> None:
        self.inputs = list(inputs)
        levels = min(8, int(math.log2(inputs.size)))
        widths = [min(self.config.width * 2**level, self.config.max_width) for level in range(levels)]
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for level, width in enumerate(widths):
            outermost, innermost = level == 0, level == levels - 1
            before = inputs.channels("image") + inputs.channels("vector") if outermost else widths[level - 1]
            down = nn.Sequential(nn.Conv2d(before, width, 4, 2, 1, bias=False))
            if not outermost and not innermost:
                down.append(nn.BatchNorm2d(width))
            after = 3 if outermost else before
            joined = width if innermost else 2 * width
            up = nn.Sequential(nn.ConvTranspose2d(joined, after, 4, 2, 1, bias=outermost))
            if not outermost:
                up.append(nn.BatchNorm2d(after))
            if level >= 4 and not innermost:
                up.append(nn.Dropout(self.config.dropout))
            self.down.append(down)
            self.up.insert(0, up)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(module.weight, std=0.02)

    def forward(self, layers: Layers) -> Layers:
        height, width = layers["source_image"].shape[2:]
        signed = layers | {"source_image": 2 * layers["source_image"] - 1}
        x = as_planes([signed[name] for name in self.inputs])
        x = pad_to_multiple(x, 2 ** len(self.down)).contiguous(memory_format=torch.channels_last)
        skips = []
        for level, down in enumerate(self.down):
            skips.append(x := down(F.leaky_relu(x, 0.2) if level else x))
        for level, up in enumerate(self.up):
            skip = skips.pop()
            x = up(F.relu(torch.cat([skip, x], dim=1) if level else x))
        return {"image": (x[..., :height, :width].float().contiguous().tanh() + 1) / 2}
