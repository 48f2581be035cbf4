"""The Augmenter interface, and the shipped augmenters that the keys under `data.augment` stand for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from relightlab.data.dataset import Augmentation
from relightlab.data.rng import BatchRng
from relightlab.data.specs import Specs, move_pixels
from relightlab.errors import RelightError
from relightlab.interfaces.component import Component
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.settings.fields import setting

#: In the order in which they run.
Shipped = Literal["flip", "warp", "texture", "intensity", "backdrop", "camera"]


@dataclass(kw_only=True)
class AugmenterSettings:
    before: Shipped | None = setting(None, "The shipped one that it runs before; by default it follows all.")


class Augmenter(Component):
    """A random change to training pairs. It keeps no state, and draws from its `rng` alone."""

    kind = "augmentation"
    Common = AugmenterSettings
    #: Guidance that it reads, whether or not a loss does.
    needs_guidance: tuple[str, ...] = ()

    def check(self, sample: Layers, specs: Specs) -> None:
        """Before training, with one pair that has no batch axis: raise a RelightError for what cannot follow."""

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        """Those of a batch's `layers` that it changes: frames, lights and guidance, as `specs` describes them.

        Each keeps its shape. `layers` holds the target `image`, its `target_light` and the guidance that the run reads.
        Names that start with `source_` describe the input, whose lamps are `source_directions` and `source_weights`,
        (B, K, 3). Under `target_mix`, `target_lamps` and `target_colours` decide the target's light.

        A change of geometry or of light must reach every layer that it concerns; `relightlab.data.move_pixels` moves
        landmarks and intrinsics. `rng.uniform(*shape)` and `rng.normal(*shape)` give (B, *shape), from one generator
        for each pair.
        """
        raise self._lacks("forward")


def shipped_augmentations(options: Augmentation) -> dict[str, dict[str, Any]]:
    """The settings of those that these options turn on, by name.

    Flips and the intensity are always among them: they draw their numbers even where they change nothing.
    """
    warp = {"shift": options.shift, "zoom": options.zoom, "warp": options.warp}
    optional: dict[str, dict[str, Any]] = {
        "warp": warp,
        "texture": {"contrast": options.texture},
        "backdrop": {"chance": options.backdrop},
        "camera": {"chance": options.camera},
    }
    always: dict[str, dict[str, Any]] = {
        "flip": {"horizontal": options.flip_horizontal, "vertical": options.flip_vertical},
        "intensity": {"range": options.intensity},
    }
    return always | {name: settings for name, settings in optional.items() if any(settings.values())}


def augment(layers: Layers, specs: Specs, augmenters: Iterable[Augmenter], rng: BatchRng) -> Layers:
    """The batch after each of them in turn."""
    for augmenter in augmenters:
        for name in sorted(set(augmenter.needs_guidance) - layers.keys()):
            wanted = "a mask" if name in ("mask", "source_mask") else f"the guidance `{name}`"
            raise RelightError(
                f"The {augmenter.label} needs {wanted} for every capture. Add that, or turn it off under data.augment."
            )
        try:
            changed = augmenter.forward(dict(layers), specs, rng)
        except KeyError as error:
            if not any(isinstance(name, str) and name not in layers for name in error.args):
                raise
            raise RelightError(
                f"The {augmenter.label} reads {error}. Add it to its `needs_guidance`."
            ) from error
        if not isinstance(changed, dict):
            raise RelightError(f"The {augmenter.label} must return a dict of the layers that it changes.")
        for name, value in changed.items():
            if name not in layers or getattr(value, "shape", None) != layers[name].shape:
                raise RelightError(
                    f"The {augmenter.label} returned `{name}`, which it was not given in that shape. Return only "
                    "changed layers, each in its own shape."
                )
        layers = layers | changed
    return layers


def per_pair(numbers: Tensor, batch: Tensor) -> Tensor:
    """(B,) in the shape that broadcasts over `batch`."""
    return numbers.view(-1, *[1] * (batch.dim() - 1))


def crop(sample: Layers, specs: Specs, size: tuple[int, int], where: Tensor | None = None) -> Layers:
    """A sample whose pictures (C, H, W) are cut to `size`. `where` is (2,) in 0..1; None is the centre."""
    spare = torch.tensor(sample["image"].shape[1:]) - torch.tensor(size)
    corner = spare // 2 if where is None else (where * (spare + 1)).long()
    if not spare.any():
        return sample
    top, left = corner.tolist()
    cut = {
        name: value[:, top : top + size[0], left : left + size[1]]
        for name, value in sample.items()
        if specs[name].space == "image"
    }
    return move_pixels(sample, specs, torch.ones(2), -corner.flip(0).float()) | cut
