"""Batches of photos without lights. They have no target frame, only a light to relight them to."""

from collections.abc import Collection, Sequence

import torch

from relightlab.data.augment import Augmenter
from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.pairs import Batch, training_batch
from relightlab.data.rng import BatchRng
from relightlab.physics import FRONTAL


def photo_batch(
    entries: Sequence[CachedCapture],
    settings: DataSettings,
    augmenters: Sequence[Augmenter],
    rng: BatchRng,
    wanted: Collection[str],
    mask: str | None,
    lit_captures: Sequence[CachedCapture],
) -> Batch:
    """Make a batch whose target lights are drawn from `lit_captures`. The source light is frontal, as for any photo."""
    batch = training_batch(entries, settings, augmenters, rng, wanted, mask)
    targets = []
    for capture, frame in rng.uniform(2).tolist():
        lights = lit_captures[int(capture * len(lit_captures))].lights()
        targets.append(lights[int(frame * len(lights))])
    target = torch.stack(targets).to(rng.device) + settings.augment.light_noise * rng.normal(3)
    batch.inputs |= {"source_light": target.new_tensor(FRONTAL).expand_as(target), "target_light": target}
    del batch.guidance["image"], batch.guidance["source_light"]
    batch.guidance["target_light"] = target
    return batch
