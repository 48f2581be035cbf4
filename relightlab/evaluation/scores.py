"""Scoring a split: every metric for every pair, in float32, on images clamped to 0..1."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

import torch

from relightlab.config.schema import Choice
from relightlab.console import progress
from relightlab.data.cache import CachedCapture
from relightlab.data.guidance import lacking, of_one_lamp
from relightlab.data.leakage import Leak
from relightlab.data.pairs import Pair
from relightlab.data.splits import Splits
from relightlab.data.views import VIEW_GUIDANCE, other_views
from relightlab.errors import RelightError, Unavailable
from relightlab.evaluation.measurement import Keep, Measurement, Predict
from relightlab.evaluation.precision import full_precision
from relightlab.interfaces.layers import STANDARD
from relightlab.interfaces.methods import LossBase
from relightlab.interfaces.revisions import code_of
from relightlab.interfaces.settings.fields import plain
from relightlab.model import Model
from relightlab.model.objective.terms import LossTerm
from relightlab.physics import luminance
from relightlab.utils.distributed import current_processes
from relightlab.utils.files import csv_text

T = TypeVar("T")

_RESERVED = (
    "inference",
    "leak",
    "seen_in_training",
    "pairs",
    "protocol",
    "missing",
    "groups",
    "subjects",
    "subject",
    "capture",
    "source",
    "target",
)


def spread(items: Sequence[T], limit: int | None) -> list[T]:
    """Choose at most `limit` items from all over the sequence, in order, and always the same ones."""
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
    #: What the model had seen of this split. Such scores are never ranked.
    leak: Leak | None = None
    #: The model's settings that can change after training, as they were.
    inference: dict[str, Any] = field(default_factory=dict)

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
            **({"inference": self.inference} if self.inference else {}),
            **({"seen_in_training": self.leak.subjects, "leak": self.leak.cause} if self.leak else {}),
        }

    def csv(self) -> str:
        header = ["subject", "capture", "source", "target", "target_x", "target_y", "target_z", *self.values]
        lights = {
            entry.path: entry.lights()
            for entry in {pair.entry.path: pair.entry for pair in self.pairs}.values()
        }
        rows = []
        for index, pair in enumerate(self.pairs):
            entry, _, target = pair
            own = lights[entry.path]
            light = own[target] if isinstance(target, int) else luminance(target.colours, dim=1) @ own
            numbers = [*light.tolist(), *(values[index] for values in self.values.values())]
            names = [entry.capture.subject, entry.capture.name, pair.source_name, pair.target_name]
            rows.append([*names, *(round(number, 7) for number in numbers)])
        return csv_text([header, *rows])


class Scorer:
    """A model's metrics. One on a standard layer that the model lacks, such as normals, does not apply."""

    def __init__(
        self, model: Model, metrics: dict[str, Choice], mask: str | None, protocol: str | None = None
    ) -> None:
        self.model, self.processes, self.mask, self.protocol = model, current_processes(), mask, protocol
        self.metrics: dict[str, LossTerm] = {}
        self.missing: dict[str, str] = {}
        for name, choice in metrics.items():
            if name in _RESERVED:
                raise RelightError(
                    f"`eval.metrics.{name}`: the results use that name. Give the metric another."
                )
            if choice.config.layer in STANDARD and choice.config.layer not in model.specs:
                continue
            try:
                metric = LossTerm(f"eval.metrics.{name}", choice, model, model.specs)
                self.metrics[name] = metric.to(self.processes.device).eval()
            except Unavailable as error:
                self.missing[name] = str(error)

    @torch.no_grad()
    @full_precision()
    def score(
        self,
        data: Splits,
        split: str,
        limit: int | None = None,
        show_progress: bool = False,
        predict: Predict | None = None,
        keep: Keep | None = None,
    ) -> Scores:
        """Score a split. `predict` can stand in for the model. Each rank takes a share of the pairs."""
        settings = data.dataset.config
        pairs = spread(data.pairs(split), limit)
        views = other_views(data[split])
        missing = self.missing | self._without_views(data[split], views)
        missing |= self._without_sums(data[split][0]) if settings.envmaps else {}
        metrics = {name: metric for name, metric in self.metrics.items() if name not in missing}
        height, width = settings.crop_size
        measure = Measurement(
            self.model, metrics, settings, self.mask, views, self.processes.device, predict, keep
        )
        own = [pairs[index] for index in self.processes.shard(len(pairs))]
        self.model.eval()
        with progress(f"Scoring {split}", len(own)) if show_progress else nullcontext() as advance:
            parts = self.processes.all_gather((measure(own, advance), measure.masked))
        values = {name: [value for part, _ in parts for value in part[name]] for name in metrics}
        masked = any(was_masked for _, was_masked in parts)
        protocol = {
            **({"name": self.protocol} if self.protocol else {}),
            "data": data.dataset.name,
            "split": split,
            **({"fold": list(settings.test_fold)} if settings.test_fold and split != "all" else {}),
            **data.describe(split),
            "pair_offsets": settings.pair_offsets,
            **({"lights": "held out"} if settings.hold_out_lights else {}),
            **data.describe_maps(),
            "pairs": len(pairs),
            "size": [height, width],
            "margin": settings.margin,
            "mask": self.mask if masked else None,
            "metrics": {name: _describe(metric.loss, height, width) for name, metric in metrics.items()},
        }
        return Scores(pairs, values, missing, protocol, inference=self.model.inference)

    def excuse_unguided(self, entries: Sequence[CachedCapture], excusable: Collection[str]) -> None:
        """Of these metrics, record those whose guidance the captures lack as missing. Scoring refuses others."""
        for name, metric in self.metrics.items():
            if name in excusable and (names := lacking(entries, metric.needs_guidance)):
                self.missing[name] = f"The data has no {', '.join(names)}."

    def _without_sums(self, entry: CachedCapture) -> dict[str, str]:
        """The metrics that cannot be taken under environment maps, with the cause."""
        model, specs = self.model, self.model.specs
        for name in () if model.sums_lights else sorted(of_one_lamp(entry, model.needs_guidance)):
            raise RelightError(
                f"This oracle renders an environment map in one pass, but the guidance `{name}` that it reads "
                "belongs to one light. Set data.envmaps=null, or let a part read `target_light`."
            )
        layers = {
            name
            for name in model.under_many_lights(specs)
            if not model.sums_lights or specs[name].space != "opaque"
        }
        missing = {}
        for name, metric in self.metrics.items():
            if metric.loss.new_view:
                missing[name] = "Environment maps are scored from the input's camera."
            elif name not in self.missing and (
                absent := metric.of_one_lamp(layers, of_one_lamp(entry, metric.needs_guidance))
            ):
                missing[name] = f"`{absent[0]}` has no sum over the lights of an environment map."
        return missing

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
    settings = {
        name: value for name, value in plain(metric.config).items() if name not in ("weight", "sources")
    }
    return (
        {"type": metric.name, "higher_is_better": metric.higher_is_better}
        | settings
        | metric.protocol(height, width)
        | ({} if (code := code_of(type(metric))) == {"revision": 1} else {"code": code})
    )
