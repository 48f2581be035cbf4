"""pix2pix (Isola, Zhu, Zhou and Efros 2017), conditioned on the lights. Its discriminator is the `patch_gan` loss."""

from relightlab import hookimpl
from relightlab_pix2pix.generator import Pix2Pix


@hookimpl
def relightlab_components() -> list[type]:
    return [Pix2Pix]
