"""Taking metrics in the order that repeats no work.

The model goes through the pairs by source, so that each is encoded once. Plain metrics then go through the results
by target, so that one such as LPIPS can look at each target once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby

import torch
from torch import Tensor

from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import DataSettings
from relightlab.data.pairs import Batch, Pair, scoring_batch
from relightlab.evaluation.envmaps import summed_renders
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.methods import GeneralLoss
from relightlab.model import Model
from relightlab.model.objective.terms import LossTerm
from relightlab.utils.rng import rng_state, seed_all, seeded

#: Gives some pairs' images, (B, 3, H, W), in place of a model.
Predict = Callable[[Sequence[Pair]], Tensor]
#: Is handed each pair with its image as that is scored: (3, H, W), on the CPU.
Keep = Callable[[Pair, Tensor], None]

_PIXELS_PER_BATCH = 16 * 64 * 64
#: Results that wait for their metrics, about 400 MB. A capture with more pairs than that is taken in parts.
_PIXELS_HELD = 2**23


class _Stochastic(Exception):
    """The model has drawn a random number."""


class Measurement:
    def __init__(
        self,
        model: Model,
        metrics: dict[str, LossTerm],
        settings: DataSettings,
        mask: str | None,
        views: Mapping[str, Sequence[CachedCapture]],
        device: torch.device,
        predict: Predict | None = None,
        keep: Keep | None = None,
    ) -> None:
        self.model, self.metrics, self.settings, self.mask = model, metrics, settings, mask
        self.views, self.device, self.predict, self.keep = views, device, predict, keep
        pixels = settings.crop_size[0] * settings.crop_size[1]
        self._at_once = max(1, _PIXELS_PER_BATCH * (1 if device.type == "cpu" else 16) // pixels)
        self._most_held = max(1, _PIXELS_HELD // pixels)
        #: Whether the data had the mask.
        self.masked = False
        self._is_stochastic = False

    def __call__(
        self, pairs: Sequence[Pair], advance: Callable[[int], None] | None
    ) -> dict[str, list[float]]:
        """Each metric's value for each of the pairs, which come by capture and target."""
        with seeded(self.device):
            try:
                return self._measure(pairs, advance)
            except _Stochastic:
                # It takes one pair at a time, seeded by that pair. A score is then the same in any batch, in any
                # number of ranks, and among any other pairs.
                self._is_stochastic, self._at_once = True, 1
                return self._measure(pairs, advance)

    def _seed(self, stream: str, pair: Pair) -> None:
        if self._is_stochastic:
            target = pair.target if isinstance(pair.target, int) else pair.target_name
            seed_all((stream, pair.entry.capture.name, pair.source, stream == "encode" or target))

    def _measure(
        self, pairs: Sequence[Pair], advance: Callable[[int], None] | None
    ) -> dict[str, list[float]]:
        values = {name: [0.0] * len(pairs) for name in self.metrics}

        def note(name: str, indices: Sequence[int], found: Tensor) -> None:
            for index, value in zip(indices, found.tolist(), strict=True):
                values[name][index] = value

        captures = _runs(range(len(pairs)), lambda index: pairs[index].entry.path)
        size = self._most_held
        parts = (run[start : start + size] for run in captures for start in range(0, len(run), size))
        for held in _packed(parts, min(4 * self._at_once, size)):
            waiting: dict[str, dict[int, tuple[Tensor, Tensor, Tensor | None]]] = defaultdict(dict)
            for indices, name, layers, guidance in self._results(pairs, held):
                metric = self.metrics[name]
                if isinstance(metric.loss, GeneralLoss):
                    note(name, indices, metric(layers, guidance))
                    continue
                prediction, target, mask = metric.plain_arguments(layers, guidance)
                for row, index in enumerate(indices):
                    waiting[name][index] = prediction[row], target[row], None if mask is None else mask[row]
            targets = _runs(held, lambda index: (pairs[index].entry.path, pairs[index].target))
            for indices in _packed(targets, self._at_once):
                for name, rows in waiting.items():
                    note(name, indices, self.metrics[name].compare(*_stacked([rows[i] for i in indices])))
                if advance:
                    advance(len(indices))
        return values

    def _results(
        self, pairs: Sequence[Pair], held: list[int]
    ) -> Iterator[tuple[Sequence[int], str, Layers, Layers]]:
        """Some pairs' indices, a metric's name, and the layers and guidance on which it is taken."""
        by_source = defaultdict(list)
        for index in held:
            entry, source, _ = pairs[index]
            by_source[entry.path, source].append(index)
        if self.settings.envmaps and self.model.sums_lights and self.predict is None:
            for own in by_source.values():
                yield from self._under_maps(pairs, own)
            return
        viewpoints = {metric.loss.new_view for metric in self.metrics.values()} | (
            {False} if self.keep else set()
        )
        # Sources with equally many targets stay one batch: only a part knows how to divide its opaque layers.
        for _, alike in groupby(sorted(by_source.values(), key=len), len):
            sources = list(alike)
            for start in range(0, len(sources), self._at_once):
                encoded: Layers = {}
                for indices in zip(*sources[start : start + self._at_once], strict=True):
                    for new_view in sorted(viewpoints):
                        names = [name for name, m in self.metrics.items() if m.loss.new_view == new_view]
                        layers, guidance = self._run([pairs[i] for i in indices], names, new_view, encoded)
                        yield from ((indices, name, layers, guidance) for name in names)

    def _under_maps(
        self, pairs: Sequence[Pair], own: list[int]
    ) -> Iterator[tuple[Sequence[int], str, Layers, Layers]]:
        """Like `_results`, for the pairs of one source."""
        with self._watching():
            sums = summed_renders(
                self.model, [pairs[i] for i in own], self.settings, self.device, self._at_once, self._seed
            )
        sums["image"] = sums["image"].clamp(0, 1)
        self._keep([pairs[i] for i in own], sums["image"])
        for rows in (slice(start, start + self._at_once) for start in range(0, len(own), self._at_once)):
            batch, guidance = self._batch([pairs[i] for i in own[rows]], list(self.metrics), new_view=False)
            layers = {name: value[rows] for name, value in sums.items()} | batch.inputs
            yield from ((own[rows], name, layers, guidance) for name in self.metrics)

    def _batch(self, pairs: list[Pair], names: list[str], new_view: bool) -> tuple[Batch, Layers]:
        """The pairs, and their guidance as these metrics see it."""
        wanted = self.model.needs_guidance.union(
            [self.mask] if self.mask else [], *(self.metrics[name].needs_guidance for name in names)
        )
        batch = scoring_batch(pairs, self.settings, wanted, self.views if new_view else None).to(self.device)
        guidance = {name: value for name, value in batch.guidance.items() if name != "mask"}
        if (mask := batch.guidance.get(self.mask or "")) is not None:
            guidance["mask"], self.masked = mask, True
        return batch, guidance

    def _run(
        self, pairs: list[Pair], names: list[str], new_view: bool, encoded: Layers
    ) -> tuple[Layers, Layers]:
        """Run the model on these pairs. `encoded` is filled at the first call for their sources."""
        batch, guidance = self._batch(pairs, names, new_view)
        if self.predict is not None:
            layers = batch.inputs | {"image": self.predict(pairs).to(self.device)}
        else:
            with self._watching():
                if not encoded or self.model.is_oracle:  # an oracle's encoder may read the target's guidance
                    self._seed("encode", pairs[0])
                    encoded |= self.model.encode_pairs(batch.inputs, batch.guidance)
                self._seed("render", pairs[0])
                layers = self.model.render_pairs(encoded, batch.inputs, batch.guidance)
        images = layers["image"].clamp(0, 1)
        if not new_view:
            self._keep(pairs, images)
        return layers | {"image": images}, guidance

    def _keep(self, pairs: list[Pair], images: Tensor) -> None:
        if self.keep is not None:
            for pair, image in zip(pairs, images.cpu(), strict=True):
                self.keep(pair, image)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Raise `_Stochastic` when the model first draws a random number within the block."""
        before = rng_state(self.device)
        yield
        if not self._is_stochastic and rng_state(self.device) != before:
            raise _Stochastic


def _runs(indices: Iterable[int], key: Callable[[int], object]) -> Iterator[list[int]]:
    return (list(run) for _, run in groupby(indices, key))


def _packed(runs: Iterable[list[int]], size: int) -> Iterator[list[int]]:
    """Join whole runs of indices as long as they stay within `size`."""
    pack: list[int] = []
    for run in runs:
        if pack and len(pack) + len(run) > size:
            yield pack
            pack = []
        pack += run
    if pack:
        yield pack


def _stacked(rows: list[tuple[Tensor, Tensor, Tensor | None]]) -> tuple[Tensor, Tensor, Tensor | None]:
    predictions, targets, masks = zip(*rows, strict=True)
    blank = next((torch.ones_like(mask) for mask in masks if mask is not None), None)
    mask = None if blank is None else torch.stack([blank if mask is None else mask for mask in masks])
    return torch.stack(predictions), torch.stack(targets), mask
