"""Layers, the named tensors that travel through a model, and their descriptions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from torch import Tensor

#: Tensors by name.
Layers = dict[str, Tensor]


@dataclass(frozen=True)
class LayerSpec:
    """The description of a layer. Images (`image` and `uv` space) are (B, channels, H, W), vectors (B, channels).

    Its space and role decide how it is resized, flipped, scaled, summed over lights and shown.

    - `radiance` is light that leaves the subject. It scales with its frame's light, is summed over lights, and takes
      the augmentation's texture.
    - `reflectance`, such as an albedo, takes the texture.
    - `normal` is unit vectors in camera space, which a flip turns.
    - `light` is a light in any form. It scales with its frame and, with three channels, a flip turns it.
    - `mask` is weights, which stay within 0..1.
    - `pixels` is (N, 2) points in the image, and `intrinsics` a 3×3 camera matrix. They follow resizing, crops,
      shifts and zooms.
    - `geometry` is the scene in three dimensions, such as a pose. It stays true under crops, shifts and zooms.
    - Of `other`, only the pixels move.

    Example:
        >>> import torch
        >>> from relightlab import LayerSpec
        >>> normals = LayerSpec(3, role="normal", signed=True)
        >>> normals.to_unit(torch.tensor([-1.0, 0.0, 1.0]))
        tensor([0.0000, 0.5000, 1.0000])
    """

    channels: int
    space: Literal["image", "uv", "vector", "mesh", "opaque"] = "image"
    role: Literal[
        "radiance", "reflectance", "normal", "light", "mask", "pixels", "intrinsics", "geometry", "other"
    ] = "other"
    #: It spans −1..1, and not 0..1.
    signed: bool = False
    #: For radiance and reflectance: it is proportional to the albedo, as shading and highlights are not.
    textured: bool = True
    #: It is the same under every light, as a fully lit image is, so it is neither scaled nor summed.
    light_invariant: bool = False

    @property
    def is_picture(self) -> bool:
        return self.space in ("image", "uv")

    @property
    def scales_with_light(self) -> bool:
        return self.role in ("radiance", "light") and not self.light_invariant

    @property
    def adds_up(self) -> bool:
        """Whether it is, under several lights, the sum of what it is under each."""
        return self.is_picture and self.role == "radiance" and not self.light_invariant

    def to_unit(self, values: Tensor) -> Tensor:
        """Map the layer's nominal range to 0..1."""
        return (values + 1) / 2 if self.signed else values


_RADIANCE = LayerSpec(3, role="radiance")
_LIGHT = LayerSpec(3, "vector", "light")
_HARMONICS = LayerSpec(27, "vector", "light")
_ENVMAP = LayerSpec(3, "opaque", "light")

#: The layers whose meaning every component agrees on. For these names a number of channels says it all.
STANDARD: dict[str, LayerSpec] = {
    "source_image": _RADIANCE,
    "source_light": _LIGHT,
    "source_harmonics": _HARMONICS,
    "source_envmap": _ENVMAP,
    "target_light": _LIGHT,
    "target_harmonics": _HARMONICS,
    "target_envmap": _ENVMAP,
    "target_view": LayerSpec(12, "vector"),
    "albedo": LayerSpec(3, role="reflectance"),
    "normals": LayerSpec(3, role="normal", signed=True),
    "relief": LayerSpec(1, signed=True),
    "shading": LayerSpec(1, role="radiance", textured=False),
    "diffuse": _RADIANCE,
    "residual": LayerSpec(3, role="radiance", signed=True),
    "visibility": LayerSpec(1),
    "coverage": LayerSpec(1, role="mask", light_invariant=True),
    "image": _RADIANCE,
}


def describe(name: str, given: int | LayerSpec) -> LayerSpec:
    """The full description of an entry in a component's `gives`."""
    if isinstance(given, LayerSpec):
        return given
    return replace(STANDARD.get(name, LayerSpec(given)), channels=given)


class Inputs(dict[str, LayerSpec]):
    """The LayerSpec of each layer that a component will receive, by its name. The core passes it to `build`.

    Args:
        specs: Each layer's description.
        size: The height in pixels of the training images.

    Example:
        >>> from relightlab import Inputs, LayerSpec
        >>> specs = {"albedo": LayerSpec(3), "shading": LayerSpec(1), "target_light": LayerSpec(3, "vector")}
        >>> Inputs(specs, size=64).channels("image")
        4
    """

    def __init__(self, specs: Mapping[str, LayerSpec], size: int) -> None:
        super().__init__(specs)
        #: The height in pixels of the training images.
        self.size = size

    def names(self, space: str) -> list[str]:
        return [name for name, spec in self.items() if spec.space == space]

    def channels(self, space: str) -> int:
        """Return the total channels of the inputs in one space, such as `image` or `vector`."""
        return sum(self[name].channels for name in self.names(space))
