"""The hourglass, cut in two at its bottleneck. Modules bear the names that they have in the authors' checkpoint."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: Outermost first.
LEVELS = ("HG3", "HG2", "HG1", "HG0")
PUBLISHED_WIDTH = 16
_LIGHT = 27  # the bottleneck's first channels hold the light, Z_s; the others the face, Z_f
_HIDDEN = 128


def _widths(width: int) -> list[tuple[int, int]]:
    """Each level's outer and inner channels."""
    return [(width, width), (width, 2 * width), (2 * width, 4 * width), (4 * width, 8 * width + _LIGHT)]


def _mlp(prefix: str, before: int, after: int) -> nn.Sequential:
    layers = nn.Sequential()
    layers.add_module(f"{prefix}_FC1", nn.Conv2d(before, _HIDDEN, 1, bias=False))
    layers.add_module(f"{prefix}_relu1", nn.PReLU())
    layers.add_module(f"{prefix}_FC2", nn.Conv2d(_HIDDEN, after, 1, bias=False))
    return layers


class _Residual(nn.Module):
    def __init__(self, before: int, after: int, batch_norm: bool = False) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if batch_norm else nn.InstanceNorm2d
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, padding=1, bias=False), norm(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, padding=1, bias=False), norm(after)
        self.changes_width = before != after
        # The checkpoint holds a shortcut even where none is used.
        self.shortcuts = nn.Conv2d(before, after, 1, bias=False).requires_grad_(self.changes_width)

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return ((self.shortcuts(x) if self.changes_width else x) + change).relu()


class Down(nn.Module):
    """All that no target light changes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pre_conv, self.pre_bn = nn.Conv2d(1, width, 5, padding=2), nn.BatchNorm2d(width)
        for name, (outer, inner) in zip(LEVELS, _widths(width), strict=True):
            blocks = {"upper": _Residual(outer, outer), "low1": _Residual(outer, inner, batch_norm=True)}
            self.add_module(name, nn.ModuleDict(blocks))
        self.light = _mlp("predict", _LIGHT, 9)

    def forward(self, lightness: Tensor) -> tuple[list[Tensor], Tensor]:
        """(B, 1, H, W), in multiples of 16 → the four skips and then Z_f; the photo's harmonics, (B, 9)."""
        x = self.pre_bn(self.pre_conv(lightness).contiguous(memory_format=torch.channels_last)).relu()
        skips = []
        for name in LEVELS:
            skips.append(self.get_submodule(f"{name}.upper")(x))
            x = self.get_submodule(f"{name}.low1")(F.max_pool2d(x, 2))
        return [*skips, x[:, _LIGHT:]], self.light(x[:, :_LIGHT].mean((2, 3), keepdim=True)).flatten(1)


class Up(nn.Module):
    """All that follows the target light."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.light = _mlp("post", 9, _LIGHT)
        for name, (outer, inner) in zip(LEVELS, _widths(width), strict=True):
            self.add_module(name, nn.ModuleDict({"low2": _Residual(inner, outer)}))
        self.conv_1, self.bn_1 = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)
        self.conv_2, self.bn_2 = nn.Conv2d(width, width, 1), nn.BatchNorm2d(width)
        self.conv_3, self.bn_3 = nn.Conv2d(width, width, 1), nn.BatchNorm2d(width)
        self.output = nn.Conv2d(width, 1, 1)

    def forward(self, features: Sequence[Tensor], harmonics: Tensor) -> Tensor:
        """The features of `Down` and the target's harmonics, (B, 9) → lightness (B, 1, H, W)."""
        *skips, face = features
        light = self.light(harmonics[..., None, None]).relu().expand(-1, -1, *face.shape[2:])
        x = torch.cat([light, face], dim=1).contiguous(memory_format=torch.channels_last)
        for name in reversed(LEVELS):
            x = skips.pop() + F.interpolate(self.get_submodule(f"{name}.low2")(x), scale_factor=2)
        for convolution, norm in (self.conv_1, self.bn_1), (self.conv_2, self.bn_2), (self.conv_3, self.bn_3):
            x = norm(convolution(x)).relu()
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 would band the image
            return self.output(x.float()).sigmoid()
