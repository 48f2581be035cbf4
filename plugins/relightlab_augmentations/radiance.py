"""Factors on the albedo and on the lights, and on all that is proportional to them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from relightlab import Augmenter, Layers, LayerSpec, setting
from relightlab.console import say
from relightlab.data import BatchRng, Specs, per_pair
from relightlab.nn import resample


class Texture(Augmenter):
    """Multiplies a random texture into the albedo and all that is proportional to it."""

    name = "texture"

    @dataclass
    class Config:
        contrast: float = setting(0.1, "The scale of the texture's logarithm.", min=0, max=2)

    def check(self, sample: Layers, specs: Specs) -> None:
        if maps := _textured_in_uv_space(specs):
            say(f"Auxiliary targets in UV space ({maps}) cannot follow data.augment's texture: left out.")

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        if _textured_in_uv_space(specs):
            return {}
        noise = _noise(layers["image"].shape[2:], rng)
        for name, points in layers.items():
            if specs[name].role == "pixels" and f"source_{name}" in layers:
                # Where the head has moved from the input to the target, the texture would not stay on the skin.
                noise *= per_pair((layers[f"source_{name}"] == points).flatten(1).all(1), noise)
        texture = (self.config.contrast * noise).exp()
        return {
            name: value * texture
            for name, value in layers.items()
            if specs[name].space == "image" and _is_textured(specs[name])
        }


class Intensity(Augmenter):
    """Scales a frame and its light, apart for the input and the target."""

    name = "intensity"

    @dataclass
    class Config:
        range: tuple[float, float] = setting((0.6, 1.1), "Of the factor.", min=0, max=1000)

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        low, high = self.config.range
        source, target = low + (high - low) * rng.uniform(2).T
        return {
            name: value * per_pair(source if name.startswith("source_") else target, value)
            for name, value in layers.items()
            if specs[name].scales_with_light
        }


def _textured_in_uv_space(specs: Specs) -> str:
    return ", ".join(f"`{name}`" for name, spec in specs.items() if spec.space == "uv" and _is_textured(spec))


def _is_textured(spec: LayerSpec) -> bool:
    return spec.textured and spec.role in ("radiance", "reflectance")


def _noise(size: torch.Size, rng: BatchRng) -> Tensor:
    """(B, 1, H, W): overall lightness, blotches, marks and grain, each at a random strength."""
    noise = rng.normal(1, 1, 1)
    for cells in (6, 16, 40):
        octave = rng.uniform(1, 1, 1) * rng.normal(1, cells, cells)
        noise = noise + resample(octave, size, "bilinear")
    return noise
