"""Î_t, L̂_s = Φ(I_s, L_t): an encoder-decoder with skips, whose bottleneck gives one light and takes another."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from relightlab import Encoder, Inputs, Layers, LayerSpec, Renderer, setting
from relightlab.data import linear_to_srgb, srgb_to_linear
from relightlab.nn import pad_to_multiple
from relightlab_papers import SUN_2019
from relightlab_sipr.light import LightEmbedding, LightHead

#: The level of each of the encoder's activations. A level has half the side of the one before.
_LEVELS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_SKIPS = tuple(f"sipr_skip_{index}" for index in range(len(_LEVELS)))


def _block(before: int, after: int, kernel: int = 3, deeper: int = 0) -> nn.Sequential:
    """Convolution, group norm and PReLU, which go one level down if `deeper` is 1, or up if it is −1."""
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, 2 if deeper > 0 else 1, kernel // 2),
        nn.Upsample(scale_factor=2, mode="bilinear") if deeper < 0 else nn.Identity(),
        nn.GroupNorm(math.gcd(after, max(1, after // 8), 32), after),
        nn.PReLU(after),
    )


class SiprEncoder(Encoder):
    """Ten convolutions down to a sixteenth of the size, and from there the photo's 16×32 environment map."""

    name = "sipr"
    paper = SUN_2019
    needs = ("source_image",)
    presets = {"smoke": {"widths": [8] * 5}, "paper": {"widths": [32, 64, 128, 256, 512]}}

    @dataclass
    class Config:
        widths: tuple[int, int, int, int, int] = setting(
            (16, 32, 48, 48, 48), "Channels at full size, half size and so on.", min=4, max=2048
        )

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        self.widths = [self.config.widths[level] for level in _LEVELS]
        self.gives = {
            name: LayerSpec(width, "opaque") for name, width in zip(_SKIPS, self.widths, strict=True)
        }
        self.gives["envmap"] = LayerSpec(3, "opaque", "light")

    def build(self, inputs: Inputs) -> None:
        widths = self.widths
        self.stem = _block(3, widths[0] - 3, kernel=7)  # the photo itself is the first skip's other three
        self.blocks = nn.ModuleList(
            _block(widths[i - 1], widths[i], deeper=_LEVELS[i] - _LEVELS[i - 1])
            for i in range(1, len(widths))
        )
        self.light = nn.Sequential(_block(widths[-1], widths[-1]), LightHead(widths[-1]))

    def forward(self, layers: Layers) -> Layers:
        photo = pad_to_multiple(2 * linear_to_srgb(layers["source_image"]) - 1, 2 ** _LEVELS[-1])
        photo = photo.contiguous(memory_format=torch.channels_last)
        stem = self.stem(photo)
        skips = [torch.cat([photo.to(stem.dtype), stem], dim=1)]
        for block in self.blocks:
            skips.append(block(skips[-1]))
        return dict(zip(_SKIPS, skips, strict=True)) | {"envmap": self.light(skips[-1])}


class SiprRenderer(Renderer):
    """Embeds the target environment map, tiles it over the bottleneck, and decodes with all the encoder's skips."""

    name = "sipr"
    paper = SUN_2019
    needs = ("source_image", *_SKIPS, "target_envmap")  # the photo gives only the size
    gives: dict[str, Any] = {"image": 3}

    @dataclass
    class Config:
        blur: float = setting(12.0, "The blur of the target environment map, in degrees.", min=1, max=90)
        reconstruct: bool = setting(False, "Also give the photo decoded under its own predicted light.")

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        if self.config.reconstruct:
            self.needs = (*self.needs, "envmap")
            self.gives = self.gives | {"reconstruction": LayerSpec(3, role="radiance")}

    def build(self, inputs: Inputs) -> None:
        widths = [inputs[name].channels for name in _SKIPS]
        self.light = LightEmbedding(widths[-1], widths[-1], self.config.blur)
        self.blocks = nn.ModuleList(
            _block(2 * widths[i], widths[i - 1], deeper=_LEVELS[i - 1] - _LEVELS[i])
            for i in range(len(widths) - 1, 0, -1)
        )
        self.head = nn.Conv2d(2 * widths[0], 3, 3, padding=1)

    def forward(self, layers: Layers) -> Layers:
        given = {"image": self._decode(layers, layers["target_envmap"])}
        if self.config.reconstruct:
            given["reconstruction"] = self._decode(layers, layers["envmap"])
        return given

    def _decode(self, layers: Layers, envmap: Tensor) -> Tensor:
        skips, (height, width) = [layers[name] for name in _SKIPS], layers["source_image"].shape[2:]
        x = self.light(envmap)[..., None, None].expand_as(skips[-1])
        for block in self.blocks:
            x = block(torch.cat([x, skips.pop()], dim=1).contiguous(memory_format=torch.channels_last))
        x = self.head(torch.cat([x, skips.pop()], dim=1))[..., :height, :width]
        return srgb_to_linear(x.float().contiguous().sigmoid())
