"""Random changes that make a stage's input frame look like an ordinary photo. The target stays clean."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab import Augmenter, Layers, setting
from relightlab.data import BatchRng, Specs
from relightlab.nn import gaussian_blur, resample
from relightlab.physics import luminance


class Backdrop(Augmenter):
    """Puts a random background outside the input's mask."""

    name = "backdrop"
    needs_guidance = ("source_mask",)

    @dataclass
    class Config:
        chance: float = setting(0.5, "For each pair.", min=0, max=1)

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        images = layers["source_image"]
        behind = (1 - layers["source_mask"]) * (rng.uniform(1, 1, 1) < self.config.chance)
        # The frame's own edge pixels already hold only the subject's share of light.
        return {"source_image": images * (behind < 1) + behind * _backdrops(images.shape, rng)}


class Camera(Augmenter):
    """Gives the input a camera's tint, tone curve, blur and noise."""

    name = "camera"

    @dataclass
    class Config:
        chance: float = setting(0.5, "For each pair.", min=0, max=1)

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        images, chosen = layers["source_image"], rng.uniform(1, 1, 1) < self.config.chance
        return {"source_image": torch.where(chosen, _through_camera(images, rng), images)}


def _backdrops(shape: torch.Size, rng: BatchRng) -> Tensor:
    """(B, 3, H, W): three mottled colours in patches, whose edges run from gradients to sharp."""

    def clouds(cells: int, channels: int = 3) -> Tensor:
        noise = rng.normal(3, cells, cells)
        strength = rng.uniform(1, 1, 1)
        return resample(strength * noise[:, :channels], shape[2:], "bicubic")

    sharpness = 60 ** rng.uniform(1, 1, 1)
    shares = (sharpness * (clouds(3) + 0.5 * clouds(9))).softmax(1)
    lightness = 0.8 * rng.uniform(3, 1).square() + 0.01
    colours = lightness * (0.5 * rng.normal(3, 3)).exp()
    return torch.einsum("bkhw,bkc->bchw", shares, colours) * (0.2 * clouds(24, 1)).exp()


def _through_camera(images: Tensor, rng: BatchRng) -> Tensor:
    """White balance, saturation, a tone curve, flare, softness or sharpening, and noise."""

    def between(low: float, high: float) -> Tensor:
        return low + (high - low) * rng.uniform(1, 1, 1)

    images = images * (0.06 * rng.normal(3, 1, 1)).exp()
    images = torch.lerp(luminance(images)[:, None], images, between(0.75, 1.15)).clamp(min=0)
    pivot = images.mean((1, 2, 3), keepdim=True) * 2 + 1e-4
    images = pivot * (images / pivot) ** between(0.85, 1.25)
    shoulder = between(0, 1)
    images = images * (1 + shoulder * pivot) / (1 + shoulder * images) + between(0, 0.07).square()
    images = torch.lerp(images, gaussian_blur(images, images.shape[2] / 128), between(-0.6, 0.8))
    deviation = between(0, 0.15).square() * (images.clamp(min=0) + 0.01).sqrt()
    return images + deviation * rng.normal(*images.shape[1:])
