"""A U-Net whose depth follows the training size, with independent groups and a conditioning vector."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.errors import RelightError

_COARSEST_SIDE = 4
_EMBEDDING = 64

Norm = Callable[[int], nn.Module]


def pad_to_multiple(pictures: Tensor, multiple: int) -> Tensor:
    """Repeat the bottom and right edges of images until both sides are multiples of a number.

    Args:
        pictures: Images (B, C, H, W).
        multiple: The number, such as a network's total stride.

    Returns:
        The padded images, or the same tensor if it needs no padding.

    Example:
        >>> import torch
        >>> from relightlab.nn import pad_to_multiple
        >>> pad_to_multiple(torch.zeros(1, 3, 30, 32), 16).shape
        torch.Size([1, 3, 32, 32])
    """
    rows, columns = (-side % multiple for side in pictures.shape[-2:])
    return F.pad(pictures, (0, columns, 0, rows), mode="replicate") if rows or columns else pictures


def as_planes(layers: Sequence[Tensor]) -> Tensor:
    """Join images and vectors along the channels, with each number of a vector as a constant plane.

    Args:
        layers: Images (B, C, H, W), of which there is at least one, and vectors (B, C).

    Returns:
        One tensor (B, ΣC, H, W).

    Example:
        >>> import torch
        >>> from relightlab.nn import as_planes
        >>> image, light = torch.zeros(2, 3, 8, 8), torch.ones(2, 3)
        >>> as_planes([image, light]).shape
        torch.Size([2, 6, 8, 8])
    """
    size = next(layer.shape[2:] for layer in layers if layer.dim() == 4)
    return torch.cat([x if x.dim() == 4 else x[..., None, None].expand(-1, -1, *size) for x in layers], dim=1)


def _block(
    before: int, after: int, groups: int, norm: Norm, stride: int = 1, kernel: int = 3
) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, min(1, kernel // 2), groups=groups, bias=False)
    return nn.Sequential(convolution, norm(after), nn.ReLU(inplace=True))


class UNetDecoder(nn.Module):
    """The decoder of `UNet`, for the feature maps of any backbone.

    It is called with the feature maps, finest first, and an optional conditioning vector (B, condition). At each
    level the coarser result is added to the skip, and the vector scales and shifts every channel of the sum.

    Args:
        widths: The channels of each feature map, finest first. They count all groups.
        out_channels: Each group's output channels. With 0, it gives the finest level's features.
        groups: The number of independent decoders.
        condition: The length of the conditioning vector, or 0 for none.
        unfold: The output's size, as a multiple of the finest feature map's.
        norm: Makes the normalisation layer for a number of channels.
        pointwise: Whether the finest level's convolution is 1×1 instead of 3×3.

    Example:
        >>> import torch
        >>> from relightlab.nn import UNetDecoder
        >>> decoder = UNetDecoder([8, 16], out_channels=3, unfold=2)
        >>> decoder([torch.rand(2, 8, 16, 16), torch.rand(2, 16, 8, 8)]).shape
        torch.Size([2, 3, 32, 32])
    """

    def __init__(
        self,
        widths: Sequence[int],
        out_channels: int,
        groups: int = 1,
        condition: int = 0,
        unfold: int = 1,
        norm: Norm = nn.BatchNorm2d,
        pointwise: bool = False,
    ) -> None:
        super().__init__()
        self.unfold = unfold
        self.narrow = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1, groups=groups, bias=False) for fine, coarse in pairwise(widths)
        )
        self.blocks = nn.ModuleList(
            _block(width, width, groups, norm, kernel=1 if pointwise and not level else 3)
            for level, width in enumerate(widths)
        )
        self.head = None
        if out_channels:
            self.head = nn.Conv2d(widths[0], groups * out_channels * unfold**2, 3, padding=1, groups=groups)
            nn.init.zeros_(self.head.bias)  # type: ignore[arg-type]
            with torch.no_grad():  # the sub-pixels start alike, which avoids a checkerboard
                self.head.weight.copy_(
                    0.3 * self.head.weight[:: unfold**2].repeat_interleave(unfold**2, dim=0)
                )
        self.sizes = [2 * width for width in widths]
        self.modulation = None
        if condition:
            hidden = groups * _EMBEDDING
            self.embed = nn.Sequential(nn.Linear(condition, hidden), nn.SiLU())
            self.modulation = nn.ModuleList(nn.Conv1d(hidden, size, 1, groups=groups) for size in self.sizes)

    def forward(self, skips: Sequence[Tensor], condition: Tensor | None = None) -> Tensor:
        embedding = self.embed(2 * condition)[..., None] if condition is not None else None
        x = skips[-1]
        for level in reversed(range(len(skips))):
            if level < len(self.narrow):
                x = skips[level] + F.interpolate(
                    self.narrow[level](x), skips[level].shape[2:], mode="bilinear"
                )
            if self.modulation is not None:
                scale, shift = self.modulation[level](embedding).view(x.shape[0], -1, 2, 1, 1).unbind(2)
                x = torch.addcmul(shift.to(x.dtype), x, 1 + scale.to(x.dtype))
            x = self.blocks[level](x)
        if self.head is None:
            return x
        # pixel_shuffle, and the way back from channels-last, in one copy.
        cells = self.head(x).unflatten(1, (-1, self.unfold, self.unfold)).permute(0, 1, 4, 2, 5, 3)
        return cells.contiguous().float().flatten(4).flatten(2, 3)


class UNet(nn.Module):
    """A U-Net whose depth follows the training size.

    It maps images (B, in_channels, H, W) and an optional vector (B, condition) to (B, groups × out_channels, H, W),
    for any H and W.

    Args:
        in_channels: The input's channels.
        out_channels: Each group's output channels. With 0, it gives the finest level's features at 1 / `fold` of
            the size, for a head of your own.
        size: The side of the training images, which it halves down to about 4×4.
        widths: Each group's channels at 4×4, 8×8, 16×16 and so on. The last serves all finer levels.
        groups: The number of networks, which see the same input and share no weight.
        condition: The length of the conditioning vector, or 0 for none.
        fold: The stride of the first convolution. With 2, the last predicts 2×2 pixels, as in pix2pix, which saves
            the most expensive level.
        norm: Makes the normalisation layer for a number of channels.
        pointwise: Whether the decoder's finest convolution is 1×1 instead of 3×3.

    Example:
        >>> import torch
        >>> from relightlab.nn import UNet
        >>> unet = UNet(in_channels=3, out_channels=1, size=32, widths=[16, 8], condition=3)
        >>> unet(torch.rand(2, 3, 30, 40), torch.rand(2, 3)).shape
        torch.Size([2, 1, 30, 40])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        size: int,
        widths: Sequence[int],
        groups: int = 1,
        condition: int = 0,
        fold: int = 1,
        norm: Norm = nn.BatchNorm2d,
        pointwise: bool = False,
    ) -> None:
        super().__init__()
        if not widths:
            raise RelightError("A network's `widths` is empty. Give at least one number of channels.")
        levels = max(1, round(math.log2(size / fold / _COARSEST_SIDE)) + 1)
        channels = [groups * widths[min(level, len(widths) - 1)] for level in reversed(range(levels))]
        self.stride = 1 if out_channels else fold
        self.multiple = fold * 2 ** (levels - 1)
        self.down = nn.ModuleList([_block(in_channels, channels[0], 1, norm, stride=fold, kernel=fold + 2)])
        for fine, coarse in pairwise(channels):
            self.down.append(
                nn.Sequential(
                    _block(fine, coarse, groups, norm, stride=2), _block(coarse, coarse, groups, norm)
                )
            )
        self.up = UNetDecoder(channels, out_channels, groups, condition, fold, norm, pointwise)

    def forward(self, pictures: Tensor, condition: Tensor | None = None) -> Tensor:
        height, width = pictures.shape[-2:]
        x = pad_to_multiple(pictures, self.multiple).contiguous(memory_format=torch.channels_last)
        skips = []
        for level in self.down:
            skips.append(x := level(x))
        return self.up(skips, condition)[..., : -(-height // self.stride), : -(-width // self.stride)]
