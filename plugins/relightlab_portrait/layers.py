"""The descriptions of the layers and guidance that the parts of this method share."""

from relightlab import LayerSpec

MASK = LayerSpec(1, role="mask", light_invariant=True)
PICTURE = LayerSpec(3, role="reflectance")
BACKDROP = LayerSpec(3, role="reflectance", textured=False)


def halved(channels: int, signed: bool = False) -> LayerSpec:
    """A picture that has half the photo's size in training, and so a grid of its own."""
    return LayerSpec(channels, "uv", signed=signed)
