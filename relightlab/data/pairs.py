"""Pairs of frames as batches: the model's inputs, and apart from them the guidance that only losses see."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from relightlab.data.augment import augment, crop
from relightlab.data.cache import CachedCapture
from relightlab.data.camera_effects import add_camera_effects
from relightlab.data.dataset import DataSettings
from relightlab.data.guidance import SOURCE_FORMS, add_shading, read_frame
from relightlab.data.mixing import random_mix
from relightlab.data.rng import BatchRng
from relightlab.data.specs import SHADED, SURFACE, Specs, spec_of
from relightlab.data.views import VIEW_GUIDANCE, target_view
from relightlab.errors import RelightError
from relightlab.interfaces.layers import STANDARD, Layers, LayerSpec
from relightlab.physics import Lighting

_INPUTS = ("source_image", "source_light", "target_light")
#: The input's K lamps, each (K, 3).
_LAMPS = {
    "source_directions": LayerSpec(3, "vector", "normal"),
    "source_weights": LayerSpec(3, "vector", "radiance"),
}


class Pair(NamedTuple):
    entry: CachedCapture
    source: int
    target: int


@dataclass
class Batch:
    inputs: Layers
    #: By layer. `mask` weights every loss; `LAYER_mask` narrows it for one layer.
    guidance: Layers

    def __len__(self) -> int:
        return len(self.inputs["source_image"])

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


def scoring_batch(
    pairs: Sequence[Pair],
    settings: DataSettings,
    wanted: Collection[str] = (),
    views: Mapping[str, Sequence[CachedCapture]] | None = None,
) -> Batch:
    """The pairs as published: cropped at the centre, neither registered nor augmented.

    With `views`, from `other_views`, each target is the same lamp's frame from the scene's next camera.
    """
    wanted = {*wanted, *SURFACE, *SHADED, *(() if views is None else VIEW_GUIDANCE)}
    samples = []
    for entry, source, target in pairs:
        other = entry if views is None else views[entry.capture.name][0]
        lamp = entry.frame_names[target]
        target = other.frame_names.index(lamp) if lamp in other.frame_names else target % len(other)
        samples.append(
            crop(*read_pair(entry, source, other, target, wanted, aligned=False), settings.crop_size)
        )
    return _finish(_stack(samples), settings, wanted)


def training_batch(
    entries: Sequence[CachedCapture],
    settings: DataSettings,
    rng: BatchRng,
    wanted: Collection[str] = SHADED,
    mask: str | None = "mask",
    views: Mapping[str, Sequence[CachedCapture]] | None = None,
) -> Batch:
    """Random pairs, augmented on `rng`'s device. They depend on nothing but the arguments, so resuming is exact.

    The guidance called `mask` weights the losses. With `views`, some targets are another camera's.
    """
    options = settings.augment
    wanted = {*wanted, *([mask] if mask else []), *(VIEW_GUIDANCE if views else ())}
    wanted |= {"source_mask"} if options.backdrop else set()
    wanted |= {*SURFACE, *SHADED} if wanted.intersection(SHADED) else set()
    samples = [_random_pair(entries, settings, generator, wanted, views) for generator in rng.generators]
    specs = {name: spec for _, own in samples for name, spec in own.items()}
    layers = {name: value.to(rng.device) for name, value in _stack([one for one, _ in samples]).items()}
    batch = _finish(add_camera_effects(augment(layers, specs, options, rng), options, rng), settings, wanted)
    weights = batch.guidance.get(mask or "")
    batch.guidance.pop("mask", None)
    if weights is not None:
        batch.guidance["mask"] = weights.clamp(min=settings.background)
    for name in ("source_light", "target_light"):
        batch.inputs[name] = batch.inputs[name] + options.light_noise * rng.normal(3)
    return batch


def _random_pair(
    entries: Sequence[CachedCapture],
    settings: DataSettings,
    generator: torch.Generator,
    wanted: Collection[str],
    views: Mapping[str, Sequence[CachedCapture]] | None,
) -> tuple[Layers, Specs]:
    def pick(count: int) -> int:
        return int(torch.randint(count, (), generator=generator))

    options = settings.augment
    entry = other = entries[pick(len(entries))]
    source, target = torch.randperm(len(entry), generator=generator).repeat(2)[:2].tolist()  # a photo is both
    cameras = views[entry.capture.name] if views else ()
    if cameras and torch.rand((), generator=generator) < options.new_view:
        other = cameras[pick(len(cameras))]
        target = pick(len(other))
    sample, specs = read_pair(entry, source, other, target, wanted, aligned=settings.register)
    if torch.rand((), generator=generator) < options.mix and not entry.is_photo:
        of_source = {
            name: specs[f"source_{name}"] for name in _of_source(wanted) if f"source_{name}" in specs
        }
        mixed, lamps = random_mix(entry, of_source, generator, options.mix_sharpness, options.fill)
        sample |= {f"source_{name}": value for name, value in mixed.items()}
        sample["source_directions"], sample["source_weights"] = lamps.directions[0], lamps.weights[0]
    where = torch.rand(2, generator=generator) if options.crop else None
    return crop(sample, specs, settings.crop_size, where), specs


def _of_source(wanted: Collection[str]) -> set[str]:
    """The guidance to read of the input's frame."""
    own = {name for name in wanted if name.startswith("source_") and name not in STANDARD}
    return {name.removeprefix("source_") for name in own}


def read_pair(
    entry: CachedCapture,
    source: int,
    other: CachedCapture,
    target: int,
    wanted: Collection[str],
    aligned: bool,
) -> tuple[Layers, Specs]:
    """A frame of `entry` and a frame of `other`, uncropped and without a batch axis, and each tensor's spec.

    Guidance describes the target; under the name `source_NAME` it describes the input.
    """
    of_target = {name for name in wanted if not name.startswith("source_")}
    first = read_frame(entry, source, _of_source(wanted), aligned)
    sample = read_frame(other, target, {"mask", *of_target}, aligned)
    if first["image"].shape != sample["image"].shape:
        raise RelightError(
            f"{entry.capture.name} and {other.capture.name} show one scene in pictures of different proportions. "
            "Crop them alike, or set data.augment.new_view=0."
        )
    lamp = Lighting.from_vector(first.pop("light")[None])
    sample["target_light"] = sample.pop("light")
    sample |= {f"source_{name}": value for name, value in first.items()}
    size, gives = sample["image"].shape[1:], entry.dataset.gives
    specs = {
        name: spec_of(name.removeprefix("source_"), value.shape, size, gives)
        for name, value in sample.items()
    }
    sample = {
        name: value.float() if specs[name].is_picture or value.is_floating_point() else value
        for name, value in sample.items()
    }
    lamps = {"source_directions": lamp.directions[0], "source_weights": lamp.weights[0]}
    return sample | lamps, specs | _LAMPS


def _stack(samples: list[Layers]) -> Layers:
    """Stack what every sample has. A missing mask is all ones, and shorter lists of lamps gain dark ones.

    What only some have of SHADED is NaN in the others, until `add_shading` derives it.
    """
    found = {name: value for sample in samples for name, value in sample.items()}
    blanks = {"mask": 1.0} | dict.fromkeys(SHADED, torch.nan)
    fillers = {name: torch.full_like(found[name], blank) for name, blank in blanks.items() if name in found}
    samples = [fillers | sample for sample in samples]

    def stack(name: str) -> Tensor:
        values = [sample[name] for sample in samples]
        if name in _LAMPS:
            return torch.nn.utils.rnn.pad_sequence(values, batch_first=True)
        if len(shapes := sorted({tuple(value.shape) for value in values})) > 1:
            raise RelightError(
                f"The guidance `{name}` is {shapes[0]} in one capture and {shapes[1]} in another. Give it one shape."
            )
        return torch.stack(values)

    return {name: stack(name) for name in samples[0] if all(name in sample for sample in samples)}


def _finish(layers: Layers, settings: DataSettings, wanted: Collection[str]) -> Batch:
    lamps = Lighting(layers.pop("source_directions"), layers.pop("source_weights"))
    layers["source_light"] = lamps.to_vector()
    layers |= {name: convert(lamps) for name, convert in SOURCE_FORMS.items() if name in wanted}
    layers["source_image"], layers["image"] = layers["source_image"].clamp(0, 1), layers["image"].clamp(0, 1)
    if "visibility" in wanted:
        add_shading(layers, settings)
    inputs = {name: layers[name] for name in _INPUTS}
    if all(name in wanted for name in VIEW_GUIDANCE):
        inputs["target_view"] = target_view(layers)
    return Batch(inputs, layers)
