"""The network of both learned parts, and how they see a photo."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab.nn import UNet

_BLACK = 0.005  # added before the logarithm, so that sensor noise is not taken for detail


def log_grey(pictures: Tensor) -> Tensor:
    return (pictures.mean(1, keepdim=True) + _BLACK).log()


def soft_clip(detail: Tensor) -> Tensor:
    """Differences of logarithms at a size that suits a network, with shadows' edges no louder than the rest."""
    return 2 * (2.5 * detail).tanh()


class MapNetwork(nn.Module):
    """A U-Net whose last layers work on each cell by itself: `sharp` maps for its pixels, and `smooth` ones for it."""

    def __init__(
        self,
        inputs: int,
        sharp: int,
        smooth: int,
        size: int,
        widths: Sequence[int],
        fold: int,
        condition: int,
        pointwise: bool = False,
    ) -> None:
        super().__init__()
        self.fold, self.counts = fold, [sharp * fold**2, smooth]
        self.unet = UNet(inputs, 0, size, widths, condition=condition, fold=fold, pointwise=pointwise)
        width = self.unet.up.sizes[0] // 2
        self.hidden, self.head = nn.Linear(width, width + 16), nn.Linear(width + 16, sum(self.counts))
        with torch.no_grad():  # a cell's pixels start alike, which avoids a checkerboard
            self.head.bias.zero_()
            self.head.weight.mul_(0.3)
            rows = self.head.weight[: self.counts[0]]
            rows.copy_(rows[:: fold**2].repeat_interleave(fold**2, dim=0))

    def forward(self, planes: Sequence[Tensor], condition: Tensor | None) -> tuple[Tensor, Tensor]:
        """Images (B, C, H, W) → (B, sharp, H, W) and (B, smooth, H, W)."""
        (height, width), fold = planes[0].shape[2:], self.fold
        cells = self.unet(torch.cat(list(planes), dim=1), condition).permute(0, 2, 3, 1)
        maps = self.head(self.hidden(cells.flatten(0, 2)).relu_()).float().unflatten(0, cells.shape[:3])
        sharp, smooth = maps.split(self.counts, dim=3)
        sharp = sharp.unflatten(3, (-1, fold, fold)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        smooth = F.interpolate(smooth.permute(0, 3, 1, 2).contiguous(), scale_factor=fold, mode="bilinear")
        return sharp[..., :height, :width], smooth[..., :height, :width]
