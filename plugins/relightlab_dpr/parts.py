"""L*_t, L_s = hourglass(L*_s, L_t): new Lab lightness for nine target harmonics, and the photo's own nine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import Encoder, Frames, Inputs, Layers, LayerSpec, RelightError, Renderer, setting
from relightlab_dpr.checkpoint import FILE, read_checkpoint
from relightlab_dpr.conventions import from_dpr, lightness_of, to_dpr, with_lightness
from relightlab_dpr.hourglass import PUBLISHED_WIDTH, Down, Up
from relightlab_papers import ZHOU_2019


class DprEncoder(Encoder):
    """The hourglass down to its bottleneck, which predicts the photo's harmonics."""

    name = "dpr"
    paper = ZHOU_2019
    needs = ("source_image",)

    @dataclass
    class Config:
        width: int = setting(PUBLISHED_WIDTH, "Channels of the outermost level.", min=1, max=512)
        weights: Path | None = setting(None, "The authors' checkpoint, to start from.")
        sizes: tuple[int, int] | None = setting(
            None, "Resample a photo whose √(height × width) lies outside this range.", min=32, max=4096
        )

    def __init__(self, config: Any = None) -> None:
        super().__init__(config)
        self.gives = {
            "dpr_features": LayerSpec(self.config.width, "opaque"),
            "harmonics": LayerSpec(27, "vector", "light"),
        }

    def build(self, inputs: Inputs) -> None:
        _check_weights(self, self.config.width)
        self.network = Down(self.config.width)

    def prepare(self, captures: Sequence[Frames]) -> None:
        _load(self, self.network)

    def forward(self, layers: Layers) -> dict[str, Any]:
        seen = lightness_of(layers["source_image"])  # (B, 1, H, W)
        if self.config.sizes:
            size = math.sqrt(seen.shape[2] * seen.shape[3])
            scale = sorted([size, *self.config.sizes])[1] / size
            seen = _resample(seen, [math.ceil(side * scale) for side in seen.shape[2:]])
        # Four halvings must leave instance norm more than one pixel.
        rows, columns = (max(-side % 16, 32 - side) for side in seen.shape[2:])
        features, harmonics = self.network(F.pad(seen, (0, columns, 0, rows), mode="replicate"))
        return {"dpr_features": [seen, *features], "harmonics": from_dpr(harmonics)}


class DprRenderer(Renderer):
    """The hourglass up from its bottleneck, which takes the target's harmonics. The photo keeps its a* and b*."""

    name = "dpr"
    paper = ZHOU_2019
    needs = ("source_image", "dpr_features", "target_harmonics")
    gives = {"image": 3}

    @dataclass
    class Config:
        weights: Path | None = setting(None, "The authors' checkpoint, to start from.")

    def build(self, inputs: Inputs) -> None:
        width = inputs["dpr_features"].channels
        _check_weights(self, width)
        self.network = Up(width)

    def prepare(self, captures: Sequence[Frames]) -> None:
        _load(self, self.network)

    def forward(self, layers: Layers) -> Layers:
        photo, (seen, *features) = layers["source_image"], layers["dpr_features"]
        relit = self.network(features, to_dpr(layers["target_harmonics"]))
        relit = relit[..., : seen.shape[2], : seen.shape[3]]
        if seen.shape[2:] != photo.shape[2:]:  # resampling only the change keeps the photo's detail
            relit = (lightness_of(photo) + _resample(relit - seen, photo.shape[2:])).clamp(0, 1)
        return {"image": with_lightness(photo, relit)}


def _resample(pictures: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(pictures, tuple(size), mode="bilinear", antialias=True)


def _check_weights(part: Encoder | Renderer, width: int) -> None:
    config = part.config
    if config.frozen and config.weights is None and config.init_from is None:
        raise RelightError(
            f"DPR's {part.kind} is frozen and has no weights. Pass model.{part.kind}.weights=FILE, "
            f"where FILE is {FILE}."
        )
    if config.weights is not None and width != PUBLISHED_WIDTH:
        raise RelightError(
            f"model.{part.kind}.weights fit no width of {width}. Set model.encoder.width={PUBLISHED_WIDTH}."
        )


def _load(part: Encoder | Renderer, half: nn.Module) -> None:
    if part.config.weights is not None:
        tensors = read_checkpoint(part.config.weights, f"model.{part.kind}.weights")
        half.load_state_dict({name: tensors[name] for name in half.state_dict()})
