"""The conditional PatchGAN of pix2pix (Isola, Zhu, Zhou and Efros 2017)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import GeneralLoss, Inputs, Layers, setting
from relightlab.nn import as_planes
from relightlab_papers import ISOLA_2017


def patch_discriminator(channels: int, width: int = 64, halvings: int = 3) -> nn.Sequential:
    """4×4 convolutions down to one logit per patch. With three halvings, each logit sees 70×70 pixels."""
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 4, 2, 1), nn.LeakyReLU(0.2)]
    for level in range(1, halvings + 1):
        before, after = (width * min(2**n, 8) for n in (level - 1, level))
        stride = 2 if level < halvings else 1
        layers += [
            nn.Conv2d(before, after, 4, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.LeakyReLU(0.2),
        ]
    network = nn.Sequential(*layers, nn.Conv2d(after, 1, 4, 1, 1))
    for module in network:
        if isinstance(module, nn.Conv2d):
            nn.init.normal_(module.weight, std=0.02)
    return network


class PatchGan(GeneralLoss):
    """A discriminator judges patches of a layer beside its conditions; the model is paid for fooling it."""

    name = "patch_gan"
    paper = ISOLA_2017
    presets = {"smoke": {"width": 4}, "paper": {"width": 64}}

    @dataclass
    class Config:
        width: int = setting(16, "Channels of the first convolution.", min=1, max=512)
        condition: list[str] = setting(
            ["source_image", "target_light"], "Layers shown beside the judged one."
        )
        lr: float = setting(2e-4, "The discriminator's learning rate.", min=0, max=1e9)

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        self.needs = (self.config.layer, *self.config.condition)
        self.needs_guidance = (self.config.target or self.config.layer,)

    def build(self, inputs: Inputs) -> None:
        channels = inputs.channels("image") + inputs.channels("vector")
        self.discriminator = patch_discriminator(channels, self.config.width, 3 if inputs.size >= 32 else 2)

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.discriminator.parameters(), self.config.lr, betas=(0.5, 0.999))

    def forward(self, layers: Layers, guidance: Layers) -> Tensor:
        """−log D(prediction), per sample."""
        self.discriminator.requires_grad_(False)
        return F.softplus(-self._logits(layers[self.config.layer], layers, guidance)).flatten(1).mean(1)

    def own_loss(self, layers: Layers, guidance: Layers) -> Tensor:
        """−(log D(target) + log(1 − D(prediction))) / 2."""
        self.discriminator.requires_grad_(True)
        real = self._logits(guidance[self.needs_guidance[0]], layers, guidance)
        fake = self._logits(layers[self.config.layer], layers, guidance)
        return (F.softplus(-real).mean() + F.softplus(fake).mean()) / 2

    def _logits(self, picture: Tensor, layers: Layers, guidance: Layers) -> Tensor:
        judged = 2 * self.spec.to_unit(picture * guidance.get("mask", 1)) - 1
        planes = as_planes([judged, *(layers[name] for name in self.config.condition)])
        return self.discriminator(planes.contiguous(memory_format=torch.channels_last)).float()
