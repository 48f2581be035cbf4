"""Pairs of frames as batches: the model's inputs, and apart from them the guidance that only losses see."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.augment import Augmenter, augment, crop
from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.envmaps import Envmaps, EnvmapTarget, random_target
from relightlab.data.guidance import SOURCE_FORMS, add_shading, read_frame
from relightlab.data.mixing import random_mix
from relightlab.data.rng import BatchRng
from relightlab.data.specs import SHADED, SURFACE, Specs, spec_of
from relightlab.data.views import VIEW_GUIDANCE, target_view
from relightlab.errors import RelightError
from relightlab.interfaces.layers import STANDARD, Layers, LayerSpec
from relightlab.physics import Lighting
from relightlab.physics.light_sets import coloured

_INPUTS = ("source_image", "source_light", "target_light")
#: The input's K lights, each (K, 3).
_SOURCE_LIGHTING = {
    "source_directions": LayerSpec(3, "vector", "normal"),
    "source_weights": LayerSpec(3, "vector", "radiance"),
}
#: A target that is a sum of K frames: their lights, and the factor on each, both (K, 3).
_TARGET_LIGHTING = {
    "target_lamps": LayerSpec(3, "vector", "light"),
    "target_colours": LayerSpec(3, "vector", "radiance", light_invariant=True),
}


class Pair(NamedTuple):
    entry: CachedCapture
    source: int
    target: int | EnvmapTarget

    @property
    def source_name(self) -> str:
        return self.entry.frame_names[self.source]

    @property
    def target_name(self) -> str:
        return (
            self.target.name if isinstance(self.target, EnvmapTarget) else self.entry.frame_names[self.target]
        )

    @property
    def names(self) -> tuple[str, str, str]:
        """The names of its capture, source and target, which tell it from the data's other pairs."""
        return self.entry.capture.name, self.source_name, self.target_name

    def colours(self) -> Tensor:
        """Return the share that each of the capture's frames has in the target, (K, 3)."""
        if isinstance(self.target, EnvmapTarget):
            return self.target.colours
        return F.one_hot(torch.tensor(self.target), len(self.entry)).float()[:, None].expand(-1, 3)


@dataclass
class Batch:
    inputs: Layers
    #: By layer. `mask` weights every loss; `LAYER_mask` narrows it for one layer.
    guidance: Layers

    def __len__(self) -> int:
        return len(self.inputs["source_image"])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """A tensor that is both an input and guidance is changed once."""
        parts = self.inputs, self.guidance
        distinct = {id(value): value for part in parts for value in part.values()}
        changed = {key: change(value) for key, value in distinct.items()}
        return Batch(*({name: changed[id(value)] for name, value in part.items()} for part in parts))

    def to(self, device: torch.device) -> "Batch":
        """It waits for the device only where it must: an Apple GPU may read a tensor after that has been freed."""
        waits = device.type == "mps"
        return self.map(lambda value: value.to(device, non_blocking=value.is_cpu and not waits))


def scored_pairs(entries: Sequence[CachedCapture], offsets: Sequence[int]) -> list[Pair]:
    """Pair frame i with (i + k) mod n for each offset k, without repeats or a frame paired with itself, by target."""
    pairs = []
    for entry in entries:
        count = len(entry)
        steps = list(dict.fromkeys(offset % count for offset in offsets if offset % count)) or [1]
        pairs += [Pair(entry, (target - step) % count, target) for target in range(count) for step in steps]
    return pairs


def pairs_under_envmaps(entry: CachedCapture, targets: Sequence[EnvmapTarget], sources: int) -> list[Pair]:
    """Pair evenly spaced frames with every one of the `targets`, in the order of the targets."""
    count = min(sources, len(entry))
    frames = [(2 * index + 1) * len(entry) // (2 * count) for index in range(count)]
    return [Pair(entry, source, target) for target in targets for source in frames]


def scoring_batch(
    pairs: Sequence[Pair],
    settings: DataSettings,
    wanted: Collection[str] = (),
    views: Mapping[str, Sequence[CachedCapture]] | None = None,
) -> Batch:
    """Make a batch of the pairs as published: cropped at the centre, neither registered nor augmented.

    With `views`, from `other_views`, each target is the same light's frame from the scene's next camera.
    """
    wanted = {*wanted, *SURFACE, *SHADED, *(() if views is None else VIEW_GUIDANCE)}
    summed = {pair.entry.path: pair.entry for pair in pairs if isinstance(pair.target, EnvmapTarget)}
    samples, frames = [], {path: entry.read("images").float() for path, entry in summed.items()}
    for entry, source, target in pairs:
        if isinstance(target, EnvmapTarget):
            sample, specs = read_pair(entry, source, entry, source, wanted, aligned=False)
            sample |= _summed(frames[entry.path], entry.lights(), target.colours)
        else:
            other = entry if views is None else views[entry.capture.name][0]
            name = entry.frame_names[target]
            target = other.frame_names.index(name) if name in other.frame_names else target % len(other)
            sample, specs = read_pair(entry, source, other, target, wanted, aligned=False)
        samples.append(crop(sample, specs | _TARGET_LIGHTING, settings.crop_size))
    return _finish(_stack(samples), settings, wanted)


def _summed(frames: Tensor, lights: Tensor, colours: Tensor) -> Layers:
    """Make the target that is the sum of the `frames` (K, 3, H, W), each times its colour."""
    image = (frames * colours[..., None, None]).sum(0)
    return {"image": image, "target_lamps": lights, "target_colours": colours}


def training_batch(
    entries: Sequence[CachedCapture],
    settings: DataSettings,
    augmenters: Sequence[Augmenter],
    rng: BatchRng,
    wanted: Collection[str] = SHADED,
    mask: str | None = "mask",
    views: Mapping[str, Sequence[CachedCapture]] | None = None,
    maps: Envmaps | None = None,
) -> Batch:
    """Draw random pairs and augment them on `rng`'s device. Only the arguments decide them, so resuming is exact.

    The guidance called `mask` weights the losses. With `views`, some targets are another camera's. `maps` are
    those of `target_mix`, with which the guidance `one_lamp`, (B,), marks the pairs whose target is one frame.
    """
    options = settings.augment
    wanted = {*wanted, *([mask] if mask else []), *(VIEW_GUIDANCE if views else ())}
    wanted |= {name for augmenter in augmenters for name in augmenter.needs_guidance}
    wanted |= {*SURFACE, *SHADED} if wanted.intersection(SHADED) else set()
    samples = [
        _random_pair(entries, settings, generator, wanted, views, maps) for generator in rng.generators
    ]
    specs = {name: spec for _, own in samples for name, spec in own.items()}
    layers = {name: value.to(rng.device) for name, value in _stack([one for one, _ in samples]).items()}
    batch = _finish(augment(layers, specs, augmenters, rng), settings, wanted)
    weights = batch.guidance.get(mask or "")
    batch.guidance.pop("mask", None)
    if weights is not None:
        batch.guidance["mask"] = weights.clamp(min=settings.background)
    for name in ("source_light", "target_light"):
        noise = options.light_noise * rng.normal(3)
        batch.inputs[name] = batch.inputs[name] + noise
    if "target_lamps" in batch.inputs:
        one_lamp = batch.guidance["one_lamp"] = ~batch.inputs["target_colours"][:, 1:].flatten(1).any(1)
        one_lamp &= (batch.inputs["target_colours"][:, 0] == 1).all(1)
        batch.inputs["target_lamps"] = batch.inputs["target_lamps"] + (noise * one_lamp[:, None])[:, None]
    return batch


def _random_pair(
    entries: Sequence[CachedCapture],
    settings: DataSettings,
    generator: torch.Generator,
    wanted: Collection[str],
    views: Mapping[str, Sequence[CachedCapture]] | None,
    maps: Envmaps | None,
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
    sample, specs = read_pair(entry, source, other, target, wanted, aligned="aligned" in entry.keys)
    if torch.rand((), generator=generator) < options.mix and not entry.is_photo:
        of_source = {
            name: specs[f"source_{name}"] for name in _of_source(wanted) if f"source_{name}" in specs
        }
        mixed, lighting = random_mix(entry, of_source, generator, options.mix_sharpness, options.fill)
        sample |= {f"source_{name}": value for name, value in mixed.items()}
        sample["source_directions"], sample["source_weights"] = lighting.directions[0], lighting.weights[0]
    if options.target_mix and not entry.is_photo:
        sample |= _random_target(other, sample["target_light"], settings, generator, maps)
        specs |= _TARGET_LIGHTING
    where = torch.rand(2, generator=generator) if options.crop else None
    return crop(sample, specs, settings.crop_size, where), specs


def _random_target(
    entry: CachedCapture,
    light: Tensor,
    settings: DataSettings,
    generator: torch.Generator,
    maps: Envmaps | None,
) -> Layers:
    """By chance sum a few frames, or else list the one `light`. Lights of zero colour pad the list to one length."""
    options = settings.augment
    target = {"target_lamps": light[None], "target_colours": torch.ones(1, 3)}
    if torch.rand((), generator=generator) < options.target_mix:
        lights = entry.lights()
        chosen, colours = random_target(lights, maps, options.target_lamps, options.mix_sharpness, generator)
        frames = entry.read("aligned" if settings.register else "images", chosen.tolist())
        target = _summed(frames.float(), lights[chosen], colours)
    lights, dark = target["target_lamps"], options.target_lamps - len(target["target_lamps"])
    return target | {
        "target_lamps": torch.cat([lights, lights[:1].expand(dark, 3)]),
        "target_colours": F.pad(target["target_colours"], (0, 0, 0, dark)),
    }


def _of_source(wanted: Collection[str]) -> set[str]:
    """Name the guidance to read for the input's frame."""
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
    """Read a frame of `entry` and one of `other`, uncropped and without a batch axis, with each tensor's spec.

    Guidance describes the target; under the name `source_NAME` it describes the input.
    """
    of_target = {name for name in wanted if not name.startswith("source_")}
    first = read_frame(entry, source, _of_source(wanted), aligned)
    sample = read_frame(other, target, {"mask", *of_target}, aligned)
    if first["image"].shape != sample["image"].shape:
        raise RelightError(
            f"{entry.capture.name} and {other.capture.name} show one scene in images of different proportions. "
            "Crop them alike, or set data.augment.new_view=0."
        )
    lighting = Lighting.from_vector(first.pop("light")[None])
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
    sample |= {"source_directions": lighting.directions[0], "source_weights": lighting.weights[0]}
    return sample, specs | _SOURCE_LIGHTING


def _stack(samples: list[Layers]) -> Layers:
    """Stack what every sample has. A missing mask is all ones, and shorter lists of lights gain dark ones.

    What only some have of SHADED is NaN in the others, until `add_shading` derives it.
    """
    found = {name: value for sample in samples for name, value in sample.items()}
    blanks = {"mask": 1.0} | dict.fromkeys(SHADED, torch.nan)
    fillers = {name: torch.full_like(found[name], blank) for name, blank in blanks.items() if name in found}
    samples = [fillers | sample for sample in samples]

    def stack(name: str) -> Tensor:
        values = [sample[name] for sample in samples]
        if name in _SOURCE_LIGHTING or name in _TARGET_LIGHTING:
            return torch.nn.utils.rnn.pad_sequence(values, batch_first=True)
        if len(shapes := sorted({tuple(value.shape) for value in values})) > 1:
            raise RelightError(
                f"The guidance `{name}` is {shapes[0]} in one capture and {shapes[1]} in another. Give it one shape."
            )
        return torch.stack(values)

    return {name: stack(name) for name in samples[0] if all(name in sample for sample in samples)}


def _finish(layers: Layers, settings: DataSettings, wanted: Collection[str]) -> Batch:
    lighting = Lighting(layers.pop("source_directions"), layers.pop("source_weights"))
    layers["source_light"] = lighting.to_vector()
    layers |= {name: convert(lighting) for name, convert in SOURCE_FORMS.items() if name in wanted}
    layers["source_image"], layers["image"] = layers["source_image"].clamp(0, 1), layers["image"].clamp(0, 1)
    if "visibility" in wanted:
        add_shading(layers, settings)
    target = {name: layers.pop(name) for name in _TARGET_LIGHTING if name in layers}
    if target:
        layers["target_light"] = coloured(*target.values()).to_vector()
    inputs = {name: layers[name] for name in _INPUTS} | target
    if all(name in wanted for name in VIEW_GUIDANCE):
        inputs["target_view"] = target_view(layers)
    return Batch(inputs, layers)
