"""A stage of training: its model, its losses, its validation and its data. Most experiments have one."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path

import torch

from relightlab.config.schema import Experiment
from relightlab.data.guidance import lacking
from relightlab.data.pairs import Batch
from relightlab.data.splits import LazyFrames, Splits
from relightlab.data.views import VIEW_GUIDANCE, other_views
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.scores import Scorer
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.methods import Part
from relightlab.model import Model
from relightlab.model.objective.total import Objective
from relightlab.runs.configs import parts_in
from relightlab.runs.folder import Run
from relightlab.training.envmaps import olat_only_losses
from relightlab.training.loading import MicroBatches, StepData, loading
from relightlab.training.sources import Batches, Source, divide_batch, joined
from relightlab.utils.distributed import current_processes
from relightlab.utils.hardware import training_precision

#: Metrics that are cheap enough for every check on validation, beside `train.select`.
_CHECKED = ("l1", "l2", "dssim", "psnr", "normal_error")


class Stage:
    def __init__(self, name: str, experiment: Experiment) -> None:
        """Assemble it and list its data. No pixel is read until `read_data`."""
        self.name, self.seed, self.settings = name, experiment.seed, experiment.train
        self.optimizer = experiment.optimizer
        self.components, self.processes = list(experiment.components()), current_processes()
        train, device, chosen = self.settings, self.processes.device, experiment.sources()
        self.precision = training_precision(train.precision, device)
        torch.manual_seed(self.seed)
        self.model = Model(experiment.model, experiment.training_size)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.steps = train.steps if any(weight.requires_grad for weight in self.model.parameters()) else 0
        self.objective = Objective(experiment.losses if self.steps else {}, self.model, chosen).to(device)
        if self.steps and not self.objective.terms:
            raise RelightError("The experiment has no loss to train on. Add one: losses.image.type=dssim.")
        #: The places in each batch that this rank takes, divided into micro-batches for gradient accumulation.
        self.micro_batches = self._micro_batches() if self.steps else []

        metrics = experiment.eval.metrics
        checked = {name: choice for name, choice in metrics.items() if name in (*_CHECKED, train.select)}
        self.validator = Scorer(self.model, checked, experiment.eval.mask)
        if train.select not in self.validator.metrics:
            others = metrics.keys() - {train.select}
            cause = self.validator.missing.get(train.select) or suggest(train.select, others)
            raise RelightError(f"train.select is `{train.select}`, which is not a usable metric. {cause}")

        places = divide_batch({name: source.share for name, source in chosen.items()}, train.batch_size)
        self.sources = {
            name: Source(
                Splits(one.data.create()), places[name], [own.create() for own in one.data.augmentations]
            )
            for name, one in chosen.items()
        }
        #: The first source's, which validates.
        self.data = next(iter(self.sources.values())).data
        self.batches = Batches(self.sources, self.seed, train.mask)

    def _micro_batches(self) -> list[range]:
        train, own = self.settings, self.processes.shard(self.settings.batch_size)
        if train.batch_size < self.processes.size * train.accumulate:
            raise RelightError(
                f"train.batch_size counts the pairs of a whole step, and {train.batch_size} are too few for "
                f"{self.processes.size} ranks × train.accumulate={train.accumulate}. Raise it, or use fewer."
            )
        edges = [own.start + len(own) * index // train.accumulate for index in range(train.accumulate + 1)]
        return [range(*pair) for pair in pairwise(edges)]

    def read_data(self, scored: Sequence[str]) -> None:
        """Prepare the captures, the first source's `scored` splits too, and settle what each source's batches hold."""
        self.data.prepare(["train", "val", *scored])
        self.data["train"][0].require_lights()
        for name, source in self.sources.items():
            entries = source.data["train"]
            if (
                self.model.has_views
                and source.data.dataset.config.augment.new_view
                and not entries[0].is_photo
            ):
                source.views = other_views(entries)
            # On a later source, a part whose guidance is lacking runs as it does in use.
            optional = {*self.model.train_guidance, *filter(None, [self.settings.mask])}
            source.guidance = self.model.needs_guidance.union(
                [one for one in optional if source.data is self.data or not lacking(entries, [one])],
                VIEW_GUIDANCE if source.views else (),
                *(self.objective.terms[loss].needs_guidance for loss in self.objective.on[name]),
            )
            if self.steps and source.data.dataset.config.augment.target_mix and not entries[0].is_photo:
                self.objective.of_one_lamp[name] = olat_only_losses(self.model, self.objective, name, source)

    def initialise(self, before: "Stage | None" = None) -> None:
        """Give each part its first weights: from the stage `before`, its `init_from`, or else its `prepare` step."""
        torch.manual_seed(self.seed)
        captures = LazyFrames(self.data["train"])
        for key, part in self.model.parts.items():
            if before and (earlier := self.predecessor(key, before)) is not None:
                part.load_state_dict(earlier.state_dict())
            elif part.config.init_from is not None:
                _load_part(key, part, part.config.init_from)
            else:
                part.prepare(captures)
        for term in self.objective.terms.values():
            term.loss.prepare(captures)
        # On a GPU, one seed need not give one result.
        self.processes.broadcast([*self.model.state_dict().values(), *self.objective.state_dict().values()])

    def predecessor(self, key: str, before: "Stage") -> Part | None:
        """Find the part of the stage `before` whose weights the part `key` continues from."""
        part = self.model.parts[key]
        for earlier in (before.model.parts.get(key), *before.model.parts.values()):
            if earlier is not None and type(earlier) is type(part):
                return earlier if part.config.init_from in (None, earlier.config.init_from) else None
        return None

    def loading(self, steps: range) -> AbstractContextManager[Iterator[MicroBatches]]:
        """Open an iterator over this rank's data for these steps."""
        data = StepData(self.batches, self.micro_batches, self.settings.overfit)
        return loading(data, steps, self.processes.device, self.settings.workers)

    def forward(self, batches: dict[str, Batch]) -> dict[str, Layers]:
        """Return each source's layers. Sources pass the model together where they can, to share batch statistics."""
        model, read = self.model, {name for term in self.objective.terms.values() for name in term.reads}
        shown = [*model.needs_guidance, *model.train_guidance, *["mask"] * bool(model.train_guidance)]
        whole = joined(batches.values(), shown) if len(batches) > 1 else None
        specs = {} if whole is None else model.train_specs(whole.guidance)
        # Only a part knows how its opaque layers hold a batch.
        if whole is None or any(specs[name].space == "opaque" for name in read & specs.keys()):
            return {
                name: model.forward_train(batch.inputs, batch.guidance) for name, batch in batches.items()
            }
        layers = model.forward_train(whole.inputs, whole.guidance)
        sizes = [len(batch) for batch in batches.values()]
        rows = {name: layers[name].split(sizes) for name in (read | {"source_image"}) & layers.keys()}
        return {source: {name: rows[name][index] for name in rows} for index, source in enumerate(batches)}

    def autocast(self) -> torch.autocast:
        """Mixed precision, without torch's cache of cast weights, which any thread may empty at any time.

        The gradient of a weight that is used twice would then be summed in one precision or the other by chance.
        """
        return torch.autocast(
            self.processes.device.type, torch.bfloat16, self.precision == "bfloat16", cache_enabled=False
        )


def _load_part(key: str, part: Part, path: Path) -> None:
    """Load the weights of the run's part with the same key, or else of its first part of the same type."""
    run = Run(path)
    weights, stored = run.weights(), parts_in(run.config["model"])
    alike = [one for one in (key, *stored) if one.startswith(part.kind) and stored.get(one) == part.name]
    prefix = f"{[*alike, key][0]}."
    try:
        part.load_state_dict(
            {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}
        )
    except RuntimeError as error:
        raise RelightError(
            f"model.{key}.init_from: the {part.kind} in {path} has other weights than this one. "
            "Use the same type, settings and data.size."
        ) from error
