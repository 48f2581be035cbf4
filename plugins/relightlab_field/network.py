"""The geometry network, Table 1 of the supplement: a photo → shape and colour, and pose and expression."""

import math

import torch
from torch import Tensor, nn

from relightlab import RelightError
from relightlab.nn import resample
from relightlab_field.camera import no_autocast
from relightlab_timm.backbones import create_backbone

_LOW_SIDE = 16  # of the table's lowFeatures


def conv(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Every convolution of the field has batch normalisation before its ReLU."""
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def pool() -> nn.Module:
    return nn.MaxPool2d(3, 2, 1)


class Cells(nn.Module):
    """The means over 4×4 cells of a map of any size, which torch's adaptive pooling refuses on Apple GPUs."""

    def forward(self, features: Tensor) -> Tensor:
        return resample(features, (4, 4), "area")


def _dense(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(before, after), nn.LayerNorm(after), nn.ReLU(inplace=True))


class Regressor(nn.Module):
    """Two linear outputs that start at zero, which is the mean head."""

    def __init__(self, features: tuple[int, int], outputs: tuple[int, int]) -> None:
        super().__init__()
        self.outputs = nn.ModuleList(nn.Linear(*sizes) for sizes in zip(features, outputs, strict=True))
        for weight in self.outputs.parameters():
            nn.init.zeros_(weight)

    @no_autocast
    def forward(self, *features: Tensor) -> list[Tensor]:
        # Scaled, so that a wide layer does not move its outputs further in a step than a narrow one.
        return [
            output(x.float() * 2 / math.sqrt(x.shape[1]))
            for output, x in zip(self.outputs, features, strict=True)
        ]


class GeometryNet(nn.Module):
    """At a `side` of 512 and `widths` of 1 it is the table. Smaller sides leave out its first reductions."""

    def __init__(self, side: int, widths: tuple[float, float, float], outputs: tuple[int, int]) -> None:
        super().__init__()

        def narrowed(branch: int, *channels: int) -> list[int]:
            return [8 * math.ceil(count * widths[branch] / 8) for count in channels]

        c96, c256, low = narrowed(0, 96, 256, 384)
        halvings = round(math.log2(side / _LOW_SIDE))
        self.low = nn.Sequential(
            *([pool()] if halvings >= 5 else []),
            conv(3, c96, 11, 4) if halvings >= 4 else conv(3, c96, 5, 2),
            *([pool()] if halvings >= 2 else []),
            conv(c96, c256, 5 if halvings >= 3 else 3),
            *([pool()] if halvings >= 3 else []),
            conv(c256, low),
        )
        c256, c384, c1000 = narrowed(1, 256, 384, 1000)
        self.identity = nn.Sequential(
            conv(low, c384, stride=2),
            conv(c384, c256, stride=2),
            conv(c256, c384),
            conv(c384, c256),
            nn.Flatten(),
            _dense(c256 * (_LOW_SIDE // 4) ** 2, c1000),
            _dense(c1000, c1000),
        )
        c256, c384, c768, c2048 = narrowed(2, 256, 384, 768, 2048)
        self.intermediate = conv(low, c384)
        self.motion = nn.Sequential(
            conv(low + c384, c768),
            conv(c768, c384),
            conv(c384, c256),
            pool(),
            nn.Flatten(),
            _dense(c256 * (_LOW_SIDE // 2) ** 2, c2048),
        )
        self.regressor = Regressor((c1000, c2048), outputs)

    def forward(self, photos: Tensor) -> list[Tensor]:
        low = self.low(photos)
        return self.regressor(
            self.identity(low), self.motion(torch.cat([low, self.intermediate(low)], dim=1))
        )


class Backbone(nn.Module):
    """A timm model in the table's place. Its last feature map stays a grid of 4×4, since pose is a matter of place."""

    def __init__(self, name: str, outputs: tuple[int, int]) -> None:
        super().__init__()
        self.trunk = create_backbone(name, pretrained=False)
        is_fixed = self.trunk.pretrained_cfg.get("fixed_input_size")
        if is_fixed or getattr(self.trunk, "output_fmt", "NCHW") != "NCHW":
            raise RelightError(
                f"model.encoder.backbone: {name} takes one size only. Choose a convolutional one."
            )
        channels = self.trunk.feature_info.channels()[-1]
        self.neck = nn.Sequential(conv(channels, 128, 1), Cells(), nn.Flatten(), _dense(2048, 512))
        self.regressor = Regressor((512, 512), outputs)

    def forward(self, photos: Tensor) -> list[Tensor]:
        features = self.neck(self.trunk(photos)[-1])
        return self.regressor(features, features)
