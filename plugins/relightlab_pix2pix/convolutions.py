"""The generator's 4×4 convolutions of stride 2.

On a CPU, torch copies a kernel into another layout four times in a training step. At the inner levels, which have
millions of weights and few pixels, that takes longer than the arithmetic. There they are one product of matrices.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Down(nn.Conv2d):
    def __init__(self, before: int, after: int) -> None:
        super().__init__(before, after, 4, 2, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if not has_few_patches(self, x[..., 1::2, 1::2]):
            return super().forward(x)
        padded = F.pad(x.movedim(1, -1), (0, 0, 1, 1, 1, 1))
        patches = padded.unfold(1, 4, 2).unfold(2, 4, 2).movedim(3, -1)  # (B, H / 2, W / 2, 4, 4, before)
        return F.linear(patches.flatten(3), self.weight.movedim(1, -1).flatten(1)).movedim(-1, 1)


class Up(nn.ConvTranspose2d):
    def __init__(self, before: int, after: int, bias: bool) -> None:
        super().__init__(before, after, 4, 2, 1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if self.bias is not None or not has_few_patches(self, x):
            return super().forward(x)
        count, _, height, width = x.shape
        patches = x.movedim(1, -1).flatten(0, 2) @ self.weight.movedim(1, -1).flatten(1)
        patches = patches.view(count, height * width, 16, -1).transpose(1, 3)  # (B, after, 4·4, H·W)
        summed = F.fold(patches.flatten(1, 2), (2 * height, 2 * width), 4, padding=1, stride=2)
        return summed.contiguous(memory_format=torch.channels_last)


def has_few_patches(layer: Down | Up, coarse: Tensor) -> bool:
    """Whether it trains on a CPU, and its patches, one for each coarse pixel, are no larger than its kernel."""
    return layer.training and coarse.is_cpu and coarse[:, 0].numel() <= len(layer.weight)
