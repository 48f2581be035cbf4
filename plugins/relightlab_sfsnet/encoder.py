"""Shape, reflectance and illuminance: reconstruction = albedo · shading(normals, harmonics)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import Encoder, Inputs, Layers, LayerSpec, setting
from relightlab.nn import as_planes, constant, pad_to_multiple
from relightlab.physics import harmonic_shading, unit
from relightlab_papers import SENGUPTA_2018

_BLOCKS = 5


def _activation(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]


def _convolution(before: int, after: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, kernel, stride, kernel // 2)


class _Residual(nn.Sequential):
    """A pre-activation block."""

    def __init__(self, width: int) -> None:
        super().__init__(
            *(layer for _ in range(2) for layer in (*_activation(width), _convolution(width, width, 3)))
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _Branch(nn.Module):
    """Image features → the branch's own features at half size, and its image (B, 3, H, W)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(_Residual(width) for _ in range(_BLOCKS)), *_activation(width))
        self.widen = _convolution(width, width, 1)
        half = width // 2
        self.head = nn.Sequential(
            *_activation(width), _convolution(width, half, 3), *_activation(half), _convolution(half, 3, 1)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.blocks(x)
        # A 1×1 convolution commutes with bilinear upsampling, and costs a quarter before it.
        picture = self.head(F.interpolate(self.widen(features), scale_factor=2, mode="bilinear"))
        return features, picture.float().contiguous()


class SfsNet(Encoder):
    """A shared stem, residual branches for normals and albedo, and a light head on all three's features."""

    name = "sfsnet"
    paper = SENGUPTA_2018
    needs = ("source_image",)
    optional = ("source_light",)
    gives = {
        "albedo": 3,
        "normals": 3,
        "harmonics": LayerSpec(27, "vector", "light"),
        "reconstruction": LayerSpec(3, role="radiance"),
    }
    presets = {"smoke": {"width": 8}, "paper": {"width": 128}}

    @dataclass
    class Config:
        width: int = setting(32, "Channels of the residual blocks.", min=2, max=2048)

    def build(self, inputs: Inputs) -> None:
        self.inputs = list(inputs)
        width, half = self.config.width, self.config.width // 2
        self.stem = nn.Sequential(
            _convolution(inputs.channels("image") + inputs.channels("vector"), half, 7),
            *_activation(half),
            _convolution(half, width, 3),
            *_activation(width),
            _convolution(width, width, 3, stride=2),
        )
        self.normals, self.albedo = _Branch(width), _Branch(width)
        pool = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.light = nn.Sequential(
            _convolution(3 * width, width, 1), *_activation(width), *pool, nn.Linear(width, 27)
        )

    def forward(self, layers: Layers) -> Layers:
        height, width = layers["source_image"].shape[2:]
        x = pad_to_multiple(as_planes([layers[name] for name in self.inputs]), 2)
        features = self.stem(x.contiguous(memory_format=torch.channels_last))
        (normal_features, normals), (albedo_features, albedo) = self.normals(features), self.albedo(features)
        harmonics = self.light(torch.cat([features, normal_features, albedo_features], dim=1)).float()
        # Outputs of zero are a grey surface that faces the camera, so that training starts from a lit image.
        normals = unit(normals[..., :height, :width] + constant((0, 0, 1), normals)[:, None, None])
        albedo = 0.5 + 0.25 * albedo[..., :height, :width]
        reconstruction = albedo * harmonic_shading(normals, harmonics)
        return {
            "albedo": albedo,
            "normals": normals,
            "harmonics": harmonics,
            "reconstruction": reconstruction,
        }
