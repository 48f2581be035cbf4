"""A timm backbone with a U-Net decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F

from relightlab import Encoder, Frames, Inputs, Layers, setting
from relightlab.data import linear_to_srgb
from relightlab.nn import UNetDecoder, constant, pad_to_multiple
from relightlab.physics import unit
from relightlab_timm.backbones import create_backbone


class TimmEncoder(Encoder):
    """Albedo and unit normals from the feature maps of a timm backbone, through a U-Net decoder."""

    name = "timm"
    needs = ("source_image",)
    optional = ("source_light",)
    gives = {"albedo": 3, "normals": 3}
    presets = {"smoke": {"pretrained": False, "width": 8}, "paper": {"width": 64}}

    @dataclass
    class Config:
        backbone: str = setting("resnet18.a1_in1k", "A timm model that gives feature maps.")
        pretrained: bool = setting(True, "Start from its weights on the Hugging Face hub.")
        width: int = setting(
            16,
            "The decoder's channels at full size; coarser levels have up to 4 times as many.",
            min=1,
            max=512,
        )

    def build(self, inputs: Inputs) -> None:
        self.backbone = create_backbone(self.config.backbone, pretrained=False)
        info, statistics = self.backbone.feature_info, self.backbone.pretrained_cfg
        self.multiple, self.channels = max(info.reduction()), info.channels()
        # Transformers with fixed position tables take one size only.
        self.fixed_size = statistics["input_size"][1:] if statistics.get("fixed_input_size") else None
        self.register_buffer("mean", torch.tensor(statistics["mean"])[:, None, None])
        self.register_buffer("std", torch.tensor(statistics["std"])[:, None, None])
        widths = [self.config.width * min(2**level, 4) for level in range(len(self.channels) + 1)]
        self.photo = nn.Conv2d(3, widths[0], 3, padding=1)
        self.adapters = nn.ModuleList(
            nn.Conv2d(*pair, 1) for pair in zip(self.channels, widths[1:], strict=True)
        )
        self.decoder = UNetDecoder(widths, 6, condition=inputs.channels("vector"))

    def prepare(self, captures: Sequence[Frames]) -> None:
        if self.config.pretrained:
            self.backbone.load_state_dict(create_backbone(self.config.backbone, pretrained=True).state_dict())

    def forward(self, layers: Layers) -> Layers:
        height, width = layers["source_image"].shape[2:]
        photo = (linear_to_srgb(layers["source_image"]) - self.mean) / self.std  # type: ignore[operator]
        photo = pad_to_multiple(photo, self.multiple)
        seen = F.interpolate(photo, self.fixed_size, mode="bilinear") if self.fixed_size else photo
        channels_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
        maps = [level.permute(0, 3, 1, 2) if channels_last else level for level in self.backbone(seen)]
        skips = [self.photo(photo), *(adapt(level) for adapt, level in zip(self.adapters, maps, strict=True))]
        decoded = self.decoder(skips, layers.get("source_light"))[..., :height, :width]
        albedo, normals = decoded.chunk(2, dim=1)
        facing = constant((0, 0, 1), normals)[:, None, None]
        return {"albedo": F.softplus(albedo), "normals": unit(normals + facing)}
