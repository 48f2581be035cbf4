"""The upsampler that adds nothing."""

from collections.abc import Callable

from torch import Tensor

from relightlab import EncodedFace, Upsampler


class Plain(Upsampler):
    """Pastes the model's own pixels, with none of the photo's detail or skin tone. It shows the model alone."""

    name = "none"

    def upsample(self, face: EncodedFace, render: Tensor, pixels: Tensor, paste: Callable) -> Tensor:
        return paste(render)
