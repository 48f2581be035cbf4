"""All that a run is made of, built and checked before its folder exists."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

from relightlab.config.schema import Experiment
from relightlab.console import say
from relightlab.data.augment_checks import check_augmentation
from relightlab.data.pairs import Batch, training_batch
from relightlab.data.rng import BatchRng
from relightlab.data.splits import LazyFrames, Splits
from relightlab.data.views import VIEW_GUIDANCE, other_views
from relightlab.distributed import current_processes
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.scores import Scorer
from relightlab.hardware import training_precision
from relightlab.interfaces.methods import Part
from relightlab.model import Model
from relightlab.objective.terms import wanted_guidance
from relightlab.objective.total import Objective
from relightlab.registry import Registry
from relightlab.runs.folder import Run

#: Metrics that are cheap enough for every check on validation, beside `train.select`.
_CHECKED = ("l1", "l2", "dssim", "psnr", "normal_error")


class Setup:
    """The model, losses, metrics and data of an experiment. The settings are checked first, the data last."""

    def __init__(self, experiment: Experiment, registry: Registry, is_last: bool = True) -> None:
        """Of a run's stages, only the last is scored."""
        self.experiment, self.registry = experiment, registry
        train = experiment.train
        self.processes = current_processes()
        device = self.processes.device
        self.precision = training_precision(train.precision, device)
        self.size = (train.data or experiment.data).config.size

        torch.manual_seed(experiment.seed)
        self.model = Model(experiment.model, self.size).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.steps = train.steps if any(weight.requires_grad for weight in self.model.parameters()) else 0
        self.objective = Objective(experiment.losses if self.steps else {}, self.model, self.size).to(device)
        if self.steps and not self.objective.terms:
            raise RelightError("The experiment has no loss to train on. Add one: losses.image.type=dssim.")
        #: The places in each batch that this process takes, in as many pieces as it accumulates.
        self.pieces = self._divide_batch() if self.steps else []
        metrics = experiment.eval.metrics
        checked = {name: choice for name, choice in metrics.items() if name in (*_CHECKED, train.select)}
        self.checker = Scorer(self.model, checked, self.size, self.processes, experiment.eval.mask)
        if train.select not in self.checker.metrics:
            cause = self.checker.missing.get(train.select) or suggest(
                train.select, metrics.keys() - {train.select}
            )
            raise RelightError(f"train.select is `{train.select}`, which is not a usable metric. {cause}")
        self.scored_splits = experiment.eval.splits if is_last else []
        self.scorer = Scorer(
            self.model, metrics if is_last else {}, self.size, self.processes, experiment.eval.mask
        )
        self.initialised = False

        self.data = Splits(experiment.data.create())
        self.training_data = Splits(train.data.create()) if train.data else self.data
        terms = *self.objective.terms.values(), *self.checker.metrics.values(), *self.scorer.metrics.values()
        wanted = wanted_guidance(self.model, terms, (train.mask, experiment.eval.mask))
        for data in (self.data, self.training_data):
            data.dataset.expect(wanted, registry.guidance)
        self.training_data.prepare(["train", "val", *(() if train.data else self.scored_splits)])
        self.data.prepare(self.scored_splits)
        takes_views = self.model.has_views and self.training_data.dataset.config.augment.new_view > 0
        self.views = other_views(self.training_data["train"]) if takes_views else None

    def _divide_batch(self) -> list[range]:
        train, own = self.experiment.train, self.processes.shard(self.experiment.train.batch_size)
        if train.batch_size < self.processes.size * train.accumulate:
            raise RelightError(
                f"train.batch_size counts the pairs of a whole step, and {train.batch_size} are too few for "
                f"{self.processes.size} processes × train.accumulate={train.accumulate}. Raise it, or use fewer."
            )
        edges = [own.start + len(own) * index // train.accumulate for index in range(train.accumulate + 1)]
        return [range(*pair) for pair in pairwise(edges)]

    def initialise(self, before: "Setup | None" = None) -> None:
        """Each part's first weights: those of the stage `before`, or its `init_from`, or else its `prepare` step."""
        self.initialised = True
        torch.manual_seed(self.experiment.seed)
        captures = LazyFrames(self.training_data["train"])
        for kind, part in self.model.parts.items():
            if before is not None and self.continues(before, kind):
                part.load_state_dict(before.model.parts[kind].state_dict())
            elif part.config.init_from is not None:
                _load_part(part, part.config.init_from)
            else:
                part.prepare(captures)
        for term in self.objective.terms.values():
            term.loss.prepare(captures)
        # On a GPU, one seed need not give one result.
        self.processes.broadcast([*self.model.state_dict().values(), *self.objective.state_dict().values()])

    def continues(self, before: "Setup", kind: str) -> bool:
        """Whether the part of this kind takes its weights from the stage `before`."""
        part, earlier = self.model.parts[kind], before.model.parts.get(kind)
        return type(earlier) is type(part) and part.config.init_from in (
            None,
            earlier and earlier.config.init_from,
        )

    @property
    def guidance(self) -> set[str]:
        """All that its training reads of the data."""
        mask = [self.experiment.train.mask] if self.experiment.train.mask else []
        return self.objective.needs_guidance.union(
            self.model.needs_guidance, mask, VIEW_GUIDANCE if self.views else ()
        )

    def dry_run(self) -> None:
        """Take one batch through the model, losses and metrics, so that what does not fit is named now."""
        if self.steps:
            data = self.training_data
            check_augmentation(data["train"], self.guidance, data.dataset.config.augment)
            batch, both = self.batch(0, self.pieces[0]), nn.ModuleList([self.model.train(), self.objective])
            built = {*self.model.state_dict(), *self.objective.state_dict()}
            buffers = {name: buffer.clone() for name, buffer in both.named_buffers()}
            layers = self.model(batch.inputs, batch.guidance)
            losses = self.objective(layers, batch.guidance)
            self.objective.own_losses(layers, batch.guidance)
            for name in sorted({*self.model.state_dict(), *self.objective.state_dict()} - built):
                raise RelightError(
                    f"`{name}` is created in forward(), so it would not train or load. Use build()."
                )
            if not losses["total"].requires_grad:
                raise RelightError(
                    "No loss depends on a trainable weight. Unfreeze a part, or add a loss on its layers."
                )
            self._note_idle(losses)
            both.zero_grad()
            for name, buffer in buffers.items():  # such as batch statistics
                both.get_buffer(name).data = buffer
        for split in self.scored_splits[:1]:
            self.scorer.score(self.data, split, limit=1)

    def _note_idle(self, losses: dict[str, torch.Tensor]) -> None:
        for name in (name for name, loss in losses.items() if not loss.requires_grad):
            say(f"`losses.{name}` depends on no trainable weight, so it is logged but teaches nothing.")
        losses["total"].backward()
        for kind, part in self.model.parts.items():
            weights = [weight for weight in part.parameters() if weight.requires_grad]
            if weights and all(weight.grad is None for weight in weights):
                say(
                    f"The {kind} {part.name} will not learn: no loss depends on its {', '.join(part.gives)}. "
                    "The result is the last layer called `image`."
                )

    def batch(self, step: int, places: range) -> Batch:
        data, experiment = self.training_data, self.experiment
        return training_batch(
            data["train"],
            data.dataset.config,
            BatchRng(experiment.seed, step, places, self.processes.device),
            self.guidance,
            experiment.train.mask,
            self.views,
        )

    def autocast(self) -> torch.autocast:
        return torch.autocast(
            self.processes.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"
        )


def _load_part(part: Part, run: Path) -> None:
    prefix = f"{part.kind}."
    weights = Run(run).weights()
    try:
        part.load_state_dict(
            {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}
        )
    except RuntimeError as error:
        raise RelightError(
            f"model.{part.kind}.init_from: the {part.kind} in {run} has other weights than this one. "
            "Use the same type, settings and data.size."
        ) from error
