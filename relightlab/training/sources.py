"""The datasets that a stage trains on, and each one's share of a batch."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import torch

from relightlab.data.augment import Augmenter
from relightlab.data.cache import CachedCapture
from relightlab.data.pairs import Batch, training_batch
from relightlab.data.photos import photo_batch
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.errors import RelightError


@dataclass
class Source:
    data: Splits
    #: Its places in each step's batch.
    places: range
    augmenters: list[Augmenter]
    #: What its batches hold, and the other cameras of its captures. Both are set once the data is read.
    guidance: set[str] = field(default_factory=set)
    views: dict[str, list[CachedCapture]] | None = None

    def batch(self, rng: BatchRng, mask: str | None, lit_captures: list[CachedCapture]) -> Batch:
        """Make a batch. Photos, which have no known lights, take their target lights from `lit_captures`."""
        entries, settings = self.data["train"], self.data.dataset.config
        if entries[0].is_photo:
            return photo_batch(entries, settings, self.augmenters, rng, self.guidance, mask, lit_captures)
        return training_batch(
            entries, settings, self.augmenters, rng, self.guidance, mask, self.views, self.data.training_maps
        )


@dataclass
class Batches:
    """Makes a stage's batches, on the CPU. It holds nothing of the model, so that it can go to other processes."""

    sources: dict[str, Source]
    seed: int
    mask: str | None

    def __call__(self, step: int, wanted: range) -> dict[str, Batch]:
        """Make one micro-batch of a step, with a part for each source that has places in it."""
        batches, lit_captures = {}, next(iter(self.sources.values())).data["train"]
        for name, source in self.sources.items():
            if places := range(max(wanted.start, source.places.start), min(wanted.stop, source.places.stop)):
                batches[name] = source.batch(BatchRng(self.seed, step, places), self.mask, lit_captures)
        return batches


def divide_batch(shares: dict[str, float], batch_size: int) -> dict[str, range]:
    """Give each source its places in the batch: at least one, and as near to its share as whole pairs allow."""
    if batch_size < len(shares):
        raise RelightError(
            f"Each step holds a pair of every source, so train.batch_size={batch_size} is too small for "
            f"{len(shares)} sources. Raise it."
        )
    due = {name: batch_size * share / sum(shares.values()) for name, share in shares.items()}
    counts = dict.fromkeys(shares, 1)
    for _ in range(batch_size - len(shares)):
        counts[max(due, key=lambda name: due[name] - counts[name])] += 1
    edges = pairwise(accumulate(counts.values(), initial=0))
    return {name: range(*pair) for name, pair in zip(shares, edges, strict=True)}


def joined(batches: Collection[Batch], guidance: Collection[str]) -> Batch | None:
    """Join the inputs and this guidance into one batch, or return None where their tensors differ in shape."""
    parts = [
        (batch.inputs, {name: batch.guidance[name] for name in guidance if name in batch.guidance})
        for batch in batches
    ]
    shapes = [[{name: value.shape[1:] for name, value in half.items()} for half in part] for part in parts]
    if any(shape != shapes[0] for shape in shapes):
        return None
    inputs, shown = (
        {name: torch.cat([half[name] for half in halves]) for name in halves[0]}
        for halves in zip(*parts, strict=True)
    )
    return Batch(inputs, shown)
