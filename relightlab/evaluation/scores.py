"""Scoring a split: every metric for every pair, in float32, on images clamped to 0..1."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeVar

import torch

from relightlab.comparisons import Comparison
from relightlab.config.fields import plain
from relightlab.config.schema import Choice
from relightlab.console import progress
from relightlab.data.cache import CachedCapture
from relightlab.data.pairs import Pair, lacking, scored_pairs, scoring_batch
from relightlab.data.splits import Splits
from relightlab.data.views import VIEW_GUIDANCE, other_views
from relightlab.errors import RelightError, Unavailable
from relightlab.files import csv_text
from relightlab.interfaces import LossBase
from relightlab.layers import STANDARD
from relightlab.model import Model

T = TypeVar("T")

_PIXELS_PER_BATCH = 16 * 64 * 64
_RESERVED = ("pairs", "protocol", "missing", "groups", "subjects", "subject", "capture", "source", "target")


def spread(items: Sequence[T], limit: int | None) -> list[T]:
    """At most `limit` items from all over the sequence, in order, and always the same ones."""
    if limit is None or limit >= len(items):
        return list(items)
    # Golden-ratio offsets within even strides: plain strides would keep in step with the pair offsets.
    return [
        items[(i * len(items) // limit) + int(i * 0.6180339887 % 1 * (len(items) // limit))]
        for i in range(limit)
    ]


@dataclass
class Scores:
    """Each metric's value for each pair, and the protocol that gave them."""

    pairs: list[Pair]
    values: dict[str, list[float]]
    #: Metrics that could not be taken, with the cause.
    missing: dict[str, str]
    protocol: dict[str, Any]

    @property
    def means(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self.values.items()}

    def summary(self) -> dict[str, Any]:
        """The object that results.json and `eval --json` hold. A missing metric is null."""
        groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        subjects = defaultdict(list)
        for index, pair in enumerate(self.pairs):
            subjects[pair.entry.capture.subject].append(index)
            for name, label in pair.entry.capture.groups.items():
                groups[name][label].append(index)

        def means(members: dict[str, list[int]]) -> dict[str, Any]:
            return {
                label: {name: fmean(values[i] for i in rows) for name, values in self.values.items()}
                | {"pairs": len(rows)}
                for label, rows in sorted(members.items())
            }

        return {
            **self.means,
            **dict.fromkeys(self.missing),
            "pairs": len(self.pairs),
            "missing": self.missing,
            "groups": {name: means(members) for name, members in groups.items()},
            "subjects": means(subjects),
            "protocol": self.protocol,
        }

    def csv(self) -> str:
        header = ["subject", "capture", "source", "target", "target_x", "target_y", "target_z", *self.values]
        lights = {
            entry.path: entry.lights()
            for entry in {pair.entry.path: pair.entry for pair in self.pairs}.values()
        }
        rows = []
        for index, (entry, source, target) in enumerate(self.pairs):
            numbers = [
                *lights[entry.path][target].tolist(),
                *(values[index] for values in self.values.values()),
            ]
            names = [
                entry.capture.subject,
                entry.capture.name,
                entry.frame_names[source],
                entry.frame_names[target],
            ]
            rows.append([*names, *(round(number, 7) for number in numbers)])
        return csv_text([header, *rows])


class Scorer:
    """A model's metrics. One on a standard layer that the model lacks, such as normals, does not apply."""

    def __init__(
        self, model: Model, metrics: dict[str, Choice], size: int, device: torch.device, mask: str | None
    ) -> None:
        self.model, self.device, self.mask = model, device, mask
        self.metrics: dict[str, Comparison] = {}
        self.missing: dict[str, str] = {}
        for name, choice in metrics.items():
            if name in _RESERVED:
                raise RelightError(
                    f"`eval.metrics.{name}`: the results use that name. Give the metric another."
                )
            if choice.config.layer in STANDARD and choice.config.layer not in model.specs:
                continue
            try:
                self.metrics[name] = Comparison(f"eval.metrics.{name}", choice, model, size).to(device).eval()
            except Unavailable as error:
                self.missing[name] = str(error)

    @torch.no_grad()
    def score(
        self,
        data: Splits,
        split: str,
        limit: int | None = None,
        show_progress: bool = False,
        predict: Callable[[Sequence[Pair]], torch.Tensor] | None = None,
    ) -> Scores:
        """`predict` gives the pairs' images in the model's stead."""
        settings = data.dataset.config
        pairs = spread(scored_pairs(data[split], settings.pair_offsets), limit)
        views = other_views(data[split])
        missing = self.missing | self._without_views(data[split], views)
        metrics = {name: metric for name, metric in self.metrics.items() if name not in missing}
        height, width = settings.crop_size
        at_once = max(1, _PIXELS_PER_BATCH * (1 if self.device.type == "cpu" else 16) // (height * width))
        values: dict[str, list[float]] = {name: [] for name in metrics}
        masked = False
        self.model.eval()
        with progress(f"Scoring {split}", len(pairs)) if show_progress else nullcontext() as advance:
            for start in range(0, len(pairs), at_once):
                chunk = pairs[start : start + at_once]
                for new_view in sorted({False, *(metric.loss.new_view for metric in metrics.values())}):
                    taken = {
                        name: metric for name, metric in metrics.items() if metric.loss.new_view == new_view
                    }
                    wanted = self.model.needs_guidance.union(
                        [self.mask] if self.mask else [],
                        *(metric.needs_guidance for metric in taken.values()),
                    )
                    batch = scoring_batch(chunk, settings, wanted, views if new_view else None).to(
                        self.device
                    )
                    guidance = {name: value for name, value in batch.guidance.items() if name != "mask"}
                    if (mask := batch.guidance.get(self.mask or "")) is not None:
                        guidance["mask"], masked = mask, True
                    if predict is None:
                        layers = self.model(batch.inputs, batch.guidance)
                    else:
                        layers = batch.inputs | {"image": predict(chunk).to(self.device)}
                    layers["image"] = layers["image"].clamp(0, 1)
                    for name, metric in taken.items():
                        values[name] += metric(layers, guidance).tolist()
                if advance:
                    advance(len(chunk))
        protocol = {
            "data": data.dataset.name,
            "split": split,
            **data.describe(split),
            "pair_offsets": settings.pair_offsets,
            "pairs": len(pairs),
            "size": [height, width],
            "margin": settings.margin,
            "mask": self.mask if masked else None,
            "metrics": {name: _describe(metric.loss, height, width) for name, metric in metrics.items()},
        }
        return Scores(pairs, values, missing, protocol)

    def excuse_unguided(self, entries: Sequence[CachedCapture], excusable: Collection[str]) -> None:
        """Of these metrics, record those whose guidance the captures lack as missing. Scoring refuses others."""
        for name, metric in self.metrics.items():
            if name in excusable and (names := lacking(entries, metric.needs_guidance)):
                self.missing[name] = f"The data has no {', '.join(names)}."

    def _without_views(
        self, entries: Sequence[CachedCapture], views: dict[str, list[CachedCapture]]
    ) -> dict[str, str]:
        """The metrics of a new view that cannot be taken, with the cause."""
        names = [name for name, metric in self.metrics.items() if metric.loss.new_view]
        if names and not self.model.has_views:
            return dict.fromkeys(names, "The method keeps the photo's viewpoint.")
        if names and (not all(views.values()) or lacking(entries, VIEW_GUIDANCE)):
            return dict.fromkeys(names, "Not every capture has a second camera, its rotation and landmarks.")
        return {}


def _describe(metric: LossBase, height: int, width: int) -> dict[str, Any]:
    settings = {name: value for name, value in plain(metric.config).items() if name != "weight"}
    return (
        {"type": metric.name, "higher_is_better": metric.higher_is_better}
        | settings
        | metric.protocol(height, width)
    )
