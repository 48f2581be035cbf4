"""Layers as images for people: sRGB, uint8, (H, W, 3)."""

import base64
import io
import math
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relightlab.data.pairs import Batch, Pair, scoring_batch
from relightlab.data.splits import Splits
from relightlab.evaluation.envmaps import summed_renders
from relightlab.evaluation.precision import full_precision
from relightlab.evaluation.scores import spread
from relightlab.imaging.images import linear_to_srgb
from relightlab.interfaces.layers import STANDARD, Layers, LayerSpec
from relightlab.model import Model
from relightlab.utils.rng import seeded

SAMPLE_PAIRS = 6
_MOST_GAIN = 64


def show(layer: Tensor, spec: LayerSpec = STANDARD["image"]) -> np.ndarray:
    """(B, C, H, W) → (B, H, W, 3). Signed layers have 0 at mid-grey; radiance and albedo are sRGB."""
    layer = layer.detach().float().cpu().nan_to_num()
    layer = layer[:, :3] if layer.shape[1] >= 3 else layer[:, [0, -1, -1]]
    is_light = spec.role in ("radiance", "reflectance") and not spec.signed
    shown = linear_to_srgb(layer) if is_light else spec.to_unit(layer).clamp(0, 1)
    return (shown * 255).round().byte().permute(0, 2, 3, 1).numpy()


def display_gain(layer: Tensor, spec: LayerSpec) -> int:
    """The power of two that makes a faint layer, such as a specular albedo, visible.

    What carries the skin's colour is never brightened, and nor is what reaches a quarter of its range.
    """
    is_gloss = spec.role in ("radiance", "reflectance") and not spec.textured
    if spec.signed or not (is_gloss or spec.role == "other"):
        return 1
    peak = float(np.quantile(layer.detach().float().cpu().nan_to_num(), 0.995))
    return min(_MOST_GAIN, 2 ** int(-math.log2(peak))) if 0 < peak < 0.25 else 1


def error_map(prediction: Tensor, truth: Tensor) -> np.ndarray:
    """(B, H, W, 3): black where they agree, through red and yellow to white at a difference of 0.3."""
    error = (prediction.clamp(0, 1) - truth).abs().mean(1, keepdim=True) * 10
    return show(torch.cat([error, error - 1, error - 2], dim=1), LayerSpec(3))


def data_uri(image: np.ndarray) -> str:
    """A PNG that an HTML file holds in itself."""
    png = io.BytesIO()
    Image.fromarray(image).save(png, "PNG")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def sample_pairs(data: Splits, split: str) -> list[Pair]:
    """The pairs that every method shows for this data."""
    return spread(data.pairs(split), SAMPLE_PAIRS)


class PairImages:
    """Images of a model whose weights stay as they are. It renders the same pairs only once."""

    def __init__(self, model: Model, data: Splits, device: torch.device) -> None:
        self.model, self.data, self._device = model, data, device
        self._rendered: dict[Hashable, tuple[dict[str, np.ndarray], Layers]] = {}

    def __call__(self, pairs: Sequence[Pair], brighten: bool = False) -> dict[str, np.ndarray]:
        """`input`, `result`, `truth`, `error` and then each image layer: (len(pairs), H, W, 3) each.

        With `brighten`, a faint layer is shown at its `display_gain`, and is named as in "specular ×8".
        """
        key = tuple((pair.entry.path, pair.source, pair.target_name) for pair in pairs)
        if key not in self._rendered:
            self._rendered[key] = self._render(pairs)
        outcome, layers = self._rendered[key]
        images = dict(outcome)
        for name, layer in layers.items():
            spec = self.model.specs[name]
            gain = display_gain(layer, spec) if brighten else 1
            images.setdefault(name if gain == 1 else f"{name} ×{gain}", show(gain * layer, spec))
        return images

    def panels(self, split: str) -> dict[str, np.ndarray]:
        """For each layer, the sample pairs side by side."""
        images = self(sample_pairs(self.data, split))
        return {name: np.concatenate(list(batch), axis=1) for name, batch in images.items()}

    @torch.no_grad()
    @full_precision()
    def _render(self, pairs: Sequence[Pair]) -> tuple[dict[str, np.ndarray], Layers]:
        model, settings, device = self.model.eval(), self.data.dataset.config, self._device
        batch = scoring_batch(pairs, settings, model.needs_guidance).to(device)
        with seeded(device):
            if settings.envmaps and model.sums_lights:
                sums = [summed_renders(model, [pair], settings, device, len(pairs)) for pair in pairs]
                layers = {name: torch.cat([own[name] for own in sums]) for name in sums[0]}
            else:
                layers = model.forward_pairs(batch.inputs, batch.guidance)
        between = (name for name in model.given if name != "image" and name in layers)
        shown = {name: layers[name].cpu() for name in between if model.specs[name].is_picture}
        return outcome_images(batch, layers["image"]), shown


def outcome_images(batch: Batch, result: Tensor) -> dict[str, np.ndarray]:
    """`input`, `result`, `truth` and `error`, which every method has."""
    truth, mask = batch.guidance["image"], batch.guidance.get("mask", 1)
    return {
        "input": show(batch.inputs["source_image"]),
        "result": show(result),
        "truth": show(truth),
        "error": error_map(result * mask, truth * mask),
    }
