"""All that a run is made of, built and checked before its folder exists."""

from typing import Any

import torch

from relightlab.config.schema import Experiment
from relightlab.data.captures import Capture
from relightlab.data.pairs import Batch, training_batch
from relightlab.data.splits import LazyFrames, Splits
from relightlab.data.views import other_views
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.scores import Scorer
from relightlab.model import Model
from relightlab.registry import Registry
from relightlab.training.devices import make_accelerator, training_precision
from relightlab.training.folder import Run
from relightlab.training.objective import Objective

#: Metrics that are cheap enough for every check on validation, beside `train.select`.
_CHECKED = ("l1", "l2", "dssim", "psnr", "normal_error")


class Setup:
    """The model, losses, metrics and data of an experiment. The settings are checked first, the data last."""

    def __init__(self, experiment: Experiment, registry: Registry) -> None:
        self.experiment, self.registry = experiment, registry
        train = experiment.train
        self.accelerator = make_accelerator()
        device = self.accelerator.device
        self.precision = training_precision(train.precision, device)
        self.size = (train.data or experiment.data).config.size

        torch.manual_seed(experiment.seed)
        self.model = Model(experiment.model, self.size).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.steps = train.steps if any(weight.requires_grad for weight in self.model.parameters()) else 0
        self.objective = Objective(experiment.losses if self.steps else {}, self.model, self.size).to(device)
        if self.steps and not self.objective.terms:
            raise RelightError("The experiment has no loss to train on. Add one: losses.image.type=dssim.")
        metrics = experiment.eval.metrics
        checked = {name: choice for name, choice in metrics.items() if name in (*_CHECKED, train.select)}
        self.checker = Scorer(self.model, checked, self.size, device, experiment.eval.mask)
        if train.select not in self.checker.metrics:
            cause = self.checker.missing.get(train.select) or suggest(
                train.select, metrics.keys() - {train.select}
            )
            raise RelightError(f"train.select is `{train.select}`, which is not a usable metric. {cause}")
        self.scorer = Scorer(self.model, metrics, self.size, device, experiment.eval.mask)
        self.initialised = False

        self.data = Splits(experiment.data.create())
        self.training_data = Splits(train.data.create()) if train.data else self.data
        if train.data:
            self._refuse_shared_subjects()
        self.training_data.prepare(["train", "val", *(() if train.data else experiment.eval.splits)])
        self.data.prepare(experiment.eval.splits)
        takes_views = self.model.has_views and self.training_data.dataset.config.augment.new_view > 0
        self.views = other_views(self.training_data["train"]) if takes_views else None

    def _refuse_shared_subjects(self) -> None:
        """`train.data` may be the scored data again, divided differently."""

        def identity(data: Splits, capture: Capture) -> tuple[Any, ...]:
            return data.dataset.name, capture.subject, capture.files or capture.version

        trained = {identity(self.training_data, capture) for capture in self.training_data.captures("train")}
        for split in ("val", "test"):
            for capture in self.data.captures(split):
                if identity(self.data, capture) in trained:
                    raise RelightError(
                        f"train.data trains on {capture.subject}, who is in the {split} split of data. "
                        "Give both the same split."
                    )

    def initialise(self) -> None:
        """A new run's first weights: each part's `init_from`, or else its `prepare` step."""
        self.initialised = True
        torch.manual_seed(self.experiment.seed)
        for kind, part in self.model.parts.items():
            if part.config.init_from is None:
                part.prepare(LazyFrames(self.training_data["train"]))
                continue
            weights = Run(part.config.init_from).weights()
            own = {
                name.removeprefix(f"{kind}."): value
                for name, value in weights.items()
                if name.startswith(f"{kind}.")
            }
            try:
                part.load_state_dict(own)
            except RuntimeError as error:
                raise RelightError(
                    f"model.{kind}.init_from: the {kind} in {part.config.init_from} has other weights than this "
                    "one. Use the same type, settings and data.size."
                ) from error

    def rehearse(self) -> None:
        """Take one batch through the model, losses and metrics, so that what does not fit is named now."""
        self.model.eval()
        if self.steps:
            batch = self.batch(0)
            self.objective.eval()
            built = set(self.model.state_dict())
            total = self.objective(self.model(batch.inputs, batch.guidance), batch.guidance)["total"]
            self.objective.train()
            for name in sorted(self.model.state_dict().keys() - built):
                raise RelightError(
                    f"`{name}` is created in forward(), so it would not train or load. Use build()."
                )
            if not total.requires_grad:
                raise RelightError(
                    "No loss depends on a trainable weight. Unfreeze a part, or add a loss on its layers."
                )
        for split in self.experiment.eval.splits[:1]:
            self.scorer.score(self.data, split, limit=1)

    def batch(self, step: int) -> Batch:
        data, experiment = self.training_data, self.experiment
        batch = training_batch(
            data["train"],
            data.dataset.config,
            experiment.train.batch_size,
            experiment.seed,
            step,
            self.objective.needs_guidance | self.model.needs_guidance,
            experiment.train.mask,
            self.views,
        )
        return batch.to(self.accelerator.device)

    def autocast(self) -> torch.autocast:
        return torch.autocast(
            self.accelerator.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"
        )

    def describe_data(self) -> dict[str, Any]:
        """The subjects and fingerprint of each split in use."""
        used = {"train": self.training_data.describe("train"), "check": self.training_data.describe("val")}
        return used | {split: self.data.describe(split) for split in self.experiment.eval.splits}

    def record(self) -> dict[str, Any]:
        experiment = self.experiment
        chosen = [experiment.data, experiment.train.data, *experiment.model.parts().values()]
        chosen += [*experiment.losses.values(), *experiment.eval.metrics.values()]
        return {
            "seed": experiment.seed,
            "size": self.size,
            "oracle": self.model.is_oracle,
            "parameters": sum(weight.numel() for weight in self.model.parameters()),
            "device": self.accelerator.device.type,
            "threads": torch.get_num_threads(),
            "precision": self.precision,
            "components": {
                f"{c.component.kind} {c.component.name}": c.package for c in chosen if c is not None
            },
            "data": self.describe_data(),
        }
