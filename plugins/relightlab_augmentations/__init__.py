"""The augmentations that the keys under `data.augment` stand for."""

from relightlab import hookimpl
from relightlab_augmentations.camera import Backdrop, Camera
from relightlab_augmentations.geometry import Flip, Warp
from relightlab_augmentations.radiance import Intensity, Texture


@hookimpl
def relightlab_components() -> list[type]:
    return [Flip, Warp, Texture, Intensity, Backdrop, Camera]
