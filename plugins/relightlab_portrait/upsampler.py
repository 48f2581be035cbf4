"""The upsampler of the `deshader`."""

import torch
from torch import Tensor

from relightlab import EncodedFace, Encoder
from relightlab_photos.detail import Detail
from relightlab_portrait.deshader import Deshader


class OwnDetail(Detail):
    """`detail` without its rules for skin tone, for an encoder whose albedo is already exposed as the photo is."""

    name = "own_detail"

    @classmethod
    def preference(cls, encoder: Encoder | None) -> int:
        return 3 if isinstance(encoder, Deshader) else 0

    def skin_tone(self, face: EncodedFace) -> Tensor:
        return torch.ones(3, 1, 1)
