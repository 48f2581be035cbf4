"""A U-Net for aligned faces, in which each side of the face sees the other."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import RelightError
from relightlab.nn import pad_to_multiple


def _block(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _per_pixel(layer: nn.Module, x: Tensor) -> Tensor:
    """A linear layer on channels-last memory, which on a CPU is quicker than a 1×1 convolution."""
    return layer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Level(nn.Module):
    """Halves the size, and adds what the mirror image has at the same place."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.down, self.mirror, self.block = (
            _block(before, after, 3, 2),
            nn.Linear(after, after),
            _block(after, after),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return x + self.block(x + _per_pixel(self.mirror, x.flip(3)))


class FaceUNet(nn.Module):
    """(B, inputs, H, W) → `sharp` maps at that size, `smooth` ones at half of it, and `whole` numbers.

    `widths` are the channels at half the size, a quarter and so on. The coarsest level's mean scales and shifts
    every level of the decoder, since the light is the same all over a face.
    """

    def __init__(self, inputs: int, sharp: int, smooth: int, whole: int, widths: Sequence[int]) -> None:
        super().__init__()
        if not widths:
            raise RelightError("A network's `widths` is empty. Give at least one number of channels.")
        self.counts = [4 * sharp, smooth]
        self.stem = _block(inputs, widths[0], 4, 2)
        self.levels = nn.ModuleList(Level(fine, coarse) for fine, coarse in pairwise(widths))
        self.summary = nn.Sequential(nn.Linear(widths[-1], widths[-1]), nn.SiLU())
        self.whole = nn.Linear(widths[-1], whole)
        self.modulations = nn.ModuleList(nn.Linear(widths[-1], 2 * width) for width in widths[1:])
        self.narrow = nn.ModuleList(nn.Linear(coarse, fine, bias=False) for fine, coarse in pairwise(widths))
        self.blocks = nn.ModuleList(_block(width, width) for width in widths[:-1])
        self.hidden, self.head = nn.Linear(widths[0], 64), nn.Linear(64, sum(self.counts))
        with torch.no_grad():  # a cell's pixels start alike, which avoids a checkerboard
            rows = self.head.weight.mul_(0.2)[: 4 * sharp]
            rows.copy_(rows[::4].repeat_interleave(4, dim=0))
            for weight in (self.head.bias, *self.whole.parameters(), *self.modulations.parameters()):
                weight.zero_()

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        skips = [self.stem(pad_to_multiple(pictures, 2).contiguous(memory_format=torch.channels_last))]
        for level in self.levels:
            skips.append(level(skips[-1]))
        x = skips.pop()
        summary = self.summary(x.mean((2, 3)))
        for index, skip in reversed(list(enumerate(skips))):
            scale, shift = 0.2 * self.modulations[index](summary)[..., None, None].unflatten(
                1, (2, -1)
            ).movedim(1, 0)
            x = _per_pixel(self.narrow[index], torch.addcmul(shift, x, 1 + scale))
            x = skip + F.interpolate(x, skip.shape[2:], mode="bilinear")
            x = x + self.blocks[index](x)
        sharp, smooth = self._maps(x.permute(0, 2, 3, 1))
        return sharp[..., : pictures.shape[2], : pictures.shape[3]], smooth, self.whole(summary).float()

    def _maps(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """From (B, h, w, C). The head's product is transposed, so that each map comes out whole in memory."""
        hidden = self.hidden(cells.flatten(0, 2)).relu_()
        maps = torch.addmm(self.head.bias[:, None], self.head.weight, hidden.T).float()
        sharp, smooth = maps.unflatten(1, cells.shape[:3]).split(self.counts)
        # Each cell has 2×2 pixels. Stacking its columns is several times quicker than `pixel_shuffle`.
        columns = sharp.unflatten(0, (-1, 2, 2)).permute(3, 0, 4, 1, 5, 2).unbind(5)
        return torch.stack(columns, dim=5).flatten(4).flatten(2, 3), smooth.transpose(0, 1)
