"""Distances between the features of VGG-16, on the true ImageNet weights."""

import warnings
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import Inputs, Loss, RelightError, Unavailable, setting
from relightlab.nn import feature_distance, masked_mean, read_weights, resample
from relightlab.physics import unit
from relightlab_papers import JOHNSON_2016, ZHANG_2018

_REPOSITORY = "timm/vgg16.tv_in1k"
#: A commit keeps the scores the same, and lets the hub's client use its cache without asking the server.
_REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"


class _VggLoss(Loss):
    @dataclass
    class Config:
        weights: Path | None = setting(
            None, f"A copy of {_REPOSITORY}'s model.safetensors, in place of the hub."
        )

    def build(self, inputs: Inputs) -> None:
        if not self.spec.is_picture or self.spec.channels not in (1, 3):
            raise RelightError(
                f"{self.name} compares images of 1 or 3 channels, which `{self.config.layer}` is not."
            )
        # In a tuple, so that it is no submodule: train() must not reach its dropout, and losses share it.
        self._shared = (_load_lpips(self.config.weights),)

    def protocol(self, height: int, width: int) -> dict[str, Any]:
        return {"weights": _REPOSITORY}

    def features(self, pictures: Tensor, mask: Tensor | None, blocks: int = 5) -> list[Tensor]:
        """The last ReLU of each of the first blocks. VGG sees far, so what lies outside the mask is made black."""
        network: Any = self._shared[0].to(pictures.device)
        pictures = self.spec.to_unit(pictures) * (1 if mask is None else mask)
        scaled = network.scaling_layer(2 * pictures.expand(-1, 3, -1, -1) - 1)
        features = [scaled.contiguous(memory_format=torch.channels_last)]
        for block in list(network.net.children())[:blocks]:
            features.append(block(features[-1]))
        return features[1:]


class VggFeatures(_VggLoss):
    """Mean absolute difference of VGG-16's features."""

    name = "vgg_features"
    paper = JOHNSON_2016
    presets = {"paper": {"blocks": 4, "shrink": 1}}

    @dataclass
    class Config(_VggLoss.Config):
        blocks: int = setting(1, "How many of VGG's five blocks are compared.", min=1, max=5)
        shrink: int = setting(2, "The images are first made so many times smaller.", min=1, max=8)

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        small = partial(F.avg_pool2d, kernel_size=self.config.shrink, ceil_mode=True)
        ours, true = (
            self.features(small(x), None if mask is None else small(mask), self.config.blocks)
            for x in (prediction, target)
        )
        return feature_distance(ours, true)


class Lpips(_VggLoss):
    """LPIPS: unit VGG-16 features, with learned channel weights."""

    name = "lpips"
    paper = ZHANG_2018

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        network: Any = self._shared[0]
        is_new: Tensor | slice = slice(None)
        which = is_new
        if not (self.training or target.requires_grad):
            # Scored pairs come grouped by target, whose features are then computed once.
            seen = target if mask is None else torch.cat([target, mask], dim=1)
            is_new = F.pad((seen[1:] != seen[:-1]).flatten(1).any(1), (1, 0), value=True)
            which = is_new.cumsum(0) - 1
        total = prediction.new_zeros(len(prediction))
        predicted = self.features(prediction, mask)
        true = self.features(target[is_new], None if mask is None else mask[is_new])
        for ours, reference, head in zip(predicted, true, network.lins, strict=True):
            distance = head((unit(ours) - unit(reference)[which]).square()).float()
            pooled = None if mask is None else resample(mask, distance.shape[2:], "area")
            total = total + masked_mean(distance, pooled)
        return total


@cache
def _load_lpips(weights: Path | None) -> nn.Module:
    import lpips
    from huggingface_hub import hf_hub_download

    try:
        path = weights or hf_hub_download(_REPOSITORY, "model.safetensors", revision=_REVISION)
        with safe_open(path, "pt") as file:
            trunk = {key: file.get_tensor(key) for key in file.keys() if key.startswith("features.")}  # noqa: SIM118
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            network = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
        heads = read_weights(Path(lpips.__file__).with_name("weights") / "v0.1" / "vgg.pth")
        network.load_state_dict(heads, strict=False)
        # The trunk's keys are sliceN.INDEX.weight, where INDEX is that in torchvision's `features`.
        network.net.load_state_dict(
            {key: trunk[f"features.{key.partition('.')[2]}"] for key in network.net.state_dict()}
        )
    except Exception as error:  # the hub's client has no common base for its errors
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise Unavailable(
            f"LPIPS's VGG weights cannot be had from {weights or f'huggingface.co/{_REPOSITORY}'} ({cause}). "
            "Connect once, or set the loss's `weights` to a copy of that model.safetensors."
        ) from error
    return network.to(memory_format=torch.channels_last).eval().requires_grad_(False)
