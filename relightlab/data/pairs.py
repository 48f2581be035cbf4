"""Pairs of frames as batches: the model's inputs, and apart from them the guidance that only losses see."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relightlab.data.augment import augment, crop_at_random
from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.mixing import random_mix
from relightlab.data.resample import centre_crop
from relightlab.errors import RelightError, suggest
from relightlab.layers import Layers
from relightlab.physics import Lighting, lambert, lighting_to_envmap, lighting_to_harmonics

#: Guidance that all data has, since it follows from the frames and their lights.
DERIVED = ("image", "albedo", "normals", "shading", "diffuse", "residual", "visibility")
_SOURCE_FORMS = {"source_harmonics": lighting_to_harmonics, "source_envmap": lighting_to_envmap}
_ALWAYS = {*DERIVED, *_SOURCE_FORMS, "source_light", "mask"}
_INPUTS = ("source_image", "source_light", "target_light")


class Pair(NamedTuple):
    entry: CachedCapture
    source: int
    target: int


@dataclass
class Batch:
    inputs: Layers
    #: By layer. `mask` weights every loss; `LAYER_mask` narrows it for one layer.
    guidance: Layers

    def to(self, device: torch.device) -> "Batch":
        return Batch(
            *({key: value.to(device) for key, value in part.items()} for part in (self.inputs, self.guidance))
        )


def scored_pairs(entries: Sequence[CachedCapture], offsets: Sequence[int]) -> list[Pair]:
    """(i, (i + k) mod n) for each offset k, without repeats or a frame paired with itself; by target."""
    pairs = []
    for entry in entries:
        count = len(entry)
        steps = list(dict.fromkeys(offset % count for offset in offsets if offset % count)) or [1]
        pairs += [Pair(entry, (target - step) % count, target) for target in range(count) for step in steps]
    return pairs


def scoring_batch(pairs: Sequence[Pair], settings: DataSettings, wanted: Collection[str] = ()) -> Batch:
    """The pairs as published: cropped at the centre, neither registered nor augmented."""
    samples = []
    for pair in pairs:
        pictures, others = _read(pair, wanted, aligned=False)
        samples.append(
            {name: centre_crop(value, settings.crop_size) for name, value in pictures.items()} | others
        )
    return _finish(_stack(samples), settings, wanted)


def training_batch(
    entries: Sequence[CachedCapture],
    settings: DataSettings,
    size: int,
    seed: int,
    step: int,
    wanted: Collection[str] = (),
) -> Batch:
    """Random augmented pairs. The batch depends on nothing but the arguments, so resuming is exact."""
    generator = torch.Generator().manual_seed(step_seed(seed, step))
    options = settings.augment
    samples = []
    for index in torch.randint(len(entries), (size,), generator=generator).tolist():
        entry = entries[index]
        source, target = torch.randperm(len(entry), generator=generator)[:2].tolist()
        pictures, others = _read(Pair(entry, source, target), wanted, aligned=settings.register)
        if torch.rand((), generator=generator) < options.mix:
            pictures["source_image"], lamps = random_mix(entry, generator, options.mix_sharpness)
            others["source_directions"], others["source_weights"] = lamps.directions[0], lamps.weights[0]
        samples.append(crop_at_random(pictures, settings, generator) | others)
    batch = _finish(augment(_stack(samples), options, generator), settings, wanted)
    if "mask" in batch.guidance:
        batch.guidance["mask"] = batch.guidance["mask"].clamp(min=settings.background)
    for name in ("source_light", "target_light"):
        batch.inputs[name] = batch.inputs[name] + options.light_noise * torch.randn(
            size, 3, generator=generator
        )
    return batch


def step_seed(seed: int, step: int, stream: int = 0) -> int:
    return int(np.random.SeedSequence([seed, step, stream]).generate_state(1)[0])


def _read(pair: Pair, wanted: Collection[str], aligned: bool) -> tuple[Layers, Layers]:
    """One pair's pictures (C, H, W) and its other tensors."""
    with pair.entry.open() as file:
        keys = set(file.keys())
        frames, lights = file.get_slice("aligned" if aligned else "images"), file.get_tensor("lights")
        sample = {"source_image": frames[pair.source], "image": frames[pair.target]}
        if "mask" in keys:
            sample["mask"] = file.get_tensor("mask")
        for name in sorted({"albedo", "normals", "visibility", *wanted}):
            if f"capture/{name}" in keys:
                sample[name] = file.get_tensor(f"capture/{name}")
            elif f"frame/{name}" in keys:
                sample[name] = file.get_slice(f"frame/{name}")[pair.target]
            elif name not in _ALWAYS:
                known = _ALWAYS | {key.partition("/")[2] for key in keys if "/" in key}
                raise RelightError(
                    f"Capture {pair.entry.capture.name} has no guidance for `{name}`. {suggest(name, known)}"
                )
    size = sample["image"].shape[-2:]
    pictures = {
        name: value.float() for name, value in sample.items() if value.dim() == 3 and value.shape[1:] == size
    }
    others = {name: value.clone() for name, value in sample.items() if name not in pictures}
    lamp = Lighting.from_vector(lights[pair.source, None])
    others |= {"source_directions": lamp.directions[0], "source_weights": lamp.weights[0]}
    return pictures, others | {"target_light": lights[pair.target].clone()}


def _stack(samples: list[Layers]) -> Layers:
    """Stack what every sample has. A missing mask is all ones, and shorter lists of lamps gain dark ones."""
    if any("mask" in sample for sample in samples):
        samples = [{"mask": torch.ones_like(sample["image"][:1])} | sample for sample in samples]

    def stack(name: str) -> Tensor:
        values = [sample[name] for sample in samples]
        if name in ("source_directions", "source_weights"):
            return torch.nn.utils.rnn.pad_sequence(values, batch_first=True)
        return torch.stack(values)

    return {name: stack(name) for name in samples[0] if all(name in sample for sample in samples)}


def _finish(layers: Layers, settings: DataSettings, wanted: Collection[str]) -> Batch:
    """Derive the remaining guidance from albedo A, normals and the target frame I.

    S = max(0, ⟨n, ℓ⟩) and R = I − A·S. Without a true visibility, it is 0 where I < shadow_fraction · A·S.
    """
    lamps = Lighting(layers.pop("source_directions"), layers.pop("source_weights"))
    layers["source_light"] = lamps.to_vector()
    layers |= {name: convert(lamps) for name, convert in _SOURCE_FORMS.items() if name in wanted}
    layers["source_image"], layers["image"] = layers["source_image"].clamp(0, 1), layers["image"].clamp(0, 1)
    layers["shading"] = lambert(layers["normals"], layers["target_light"])
    layers["diffuse"] = layers["albedo"] * layers["shading"]
    layers["residual"] = layers["image"] - layers["diffuse"]
    if "visibility" in layers:
        # A surface that faces away is dark through its shading; visibility is left for cast shadows.
        layers["visibility"] = torch.where(layers["shading"] > 0, layers["visibility"].clamp(0, 1), 1.0)
    else:
        expected = layers["diffuse"].clamp(max=1).mean(1, keepdim=True)
        layers["visibility"] = (
            layers["image"].mean(1, keepdim=True) >= settings.shadow_fraction * expected
        ).float()
    layers["residual_mask"] = (layers["visibility"] > 0.5).float()
    inputs = {name: layers[name] for name in _INPUTS}
    return Batch(inputs, layers)
