"""Flow matching (Lipman et al. 2023) on what a render lacks."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from relightlab import Inputs, Layers, LayerSpec, Refiner, hookimpl, setting
from relightlab.nn import UNet, gaussian_blur
from relightlab_papers import LIPMAN_2023

_BLACK = 0.05  # added before the logarithm, so that sensor noise is not taken for detail


class Flow(Refiner):
    """Samples r = log(target / render), the grey factor that the render lacks, in a few steps.

    r(t) = (1 − t) · σε + t · r runs straight from a little noise, which leaves the render, to the target. A U-Net
    estimates r from r(t), and sampling follows the velocity (estimate − r(t)) / (1 − t) by Euler's method.
    Training gives a sample too, so that a perceptual loss can judge what will be seen.
    """

    name = "flow"
    builds_on = LIPMAN_2023
    needs = ("image", "source_image", "target_light")
    optional = ("source_light",)
    gives = {"image": 3}
    train_guidance = ("image",)
    train_gives = {"image": 3, "ratio": LayerSpec(1, signed=True), "true_ratio": LayerSpec(1, signed=True)}
    presets = {"smoke": {"widths": [8]}, "paper": {"widths": [256, 256, 128, 96, 64], "fold": 1}}

    @dataclass
    class Config:
        steps: int = setting(3, "Sampling steps.", min=1, max=1000, inference=True)
        temperature: float = setting(
            1.0, "The factor on the noise when sampling.", min=0, max=100, inference=True
        )
        sigma: float = setting(
            0.02, "Standard deviation of the noise that the flow starts from.", min=0.001, max=100
        )
        widths: list[int] = setting([32, 32, 32, 32], "Channels at 4×4, 8×8 and so on.", min=1, max=2048)
        fold: int = setting(2, "Stride of the first convolution.", min=1, max=8)

    def build(self, inputs: Inputs) -> None:
        config, self.lights, self.blur = self.config, inputs.names("vector"), inputs.size / 64
        condition = inputs.channels("vector") + 1
        # Batch statistics would differ from one sampling step to the next.
        norm = partial(torch.nn.GroupNorm, 1)
        self.unet = UNet(6, 4, inputs.size, config.widths, condition=condition, fold=config.fold, norm=norm)

    def estimate(self, state: Tensor, t: Tensor, layers: Layers) -> Tensor:
        """r(t) (B, 1, H, W) and t (B, 1, 1, 1) → r."""
        render, photo = log_grey(layers["image"]), log_grey(layers["source_image"])
        details = torch.cat([x - gaussian_blur(x, self.blur) for x in (render, photo)], dim=1)
        seen = torch.cat([render + 1, photo + 1, render + t * state + 1, 5 * t * state, 8 * details], dim=1)
        condition = torch.cat([t.flatten(1), *(layers[name] for name in self.lights)], dim=1)
        guess, keep, gates = self.unet(seen, condition).split([1, 1, 2], dim=1)
        return 0.1 * guess + (1 + keep) * t * state + (gates * details).sum(1, keepdim=True)

    def forward_train(self, layers: Layers, guidance: Layers) -> Layers:
        true = log_grey(guidance["image"]) - log_grey(layers["image"]).detach()
        t = torch.rand_like(true[:, :, :1, :1])
        state = (1 - t) * self.config.sigma * torch.randn_like(true) + t * true
        ratio = self.estimate(state, t, {name: layer.detach() for name, layer in layers.items()})
        return {"ratio": ratio, "true_ratio": true} | self(layers)

    def forward(self, layers: Layers) -> Layers:
        config = self.config
        state = config.temperature * config.sigma * torch.randn_like(layers["image"][:, :1])
        for step in range(config.steps):
            t = state.new_full((state.shape[0], 1, 1, 1), step / config.steps)
            state = state + (self.estimate(state, t, layers) - state) / (config.steps - step)
        return {"image": scaled(layers["image"], state)}


def log_grey(pictures: Tensor) -> Tensor:
    return (pictures.clamp(0, 1).mean(1, keepdim=True) + _BLACK).log()


def scaled(render: Tensor, ratio: Tensor) -> Tensor:
    return (render.clamp(0, 1) + _BLACK) * ratio.exp() - _BLACK


@hookimpl
def relightlab_components() -> list[type]:
    return [Flow]
