"""A run's stages, each built and checked against the one before it, and the record that describes them."""

from itertools import pairwise
from typing import Any

import torch

from relightlab.config.experiment import naming_stage, stages_of
from relightlab.config.schema import Experiment
from relightlab.data.appearance import describe_appearance
from relightlab.data.guidance import require_guidance
from relightlab.errors import RelightError
from relightlab.registry import Registry
from relightlab.training.folder import Run
from relightlab.training.setup import Setup


class Stages:
    """Most experiments have one. The last is what the run scores and stores."""

    def __init__(self, experiment: Experiment, registry: Registry) -> None:
        self.setups: dict[str, Setup] = {}
        for name, stage in stages_of(experiment, registry).items():
            with naming_stage(name):
                self.last = self.setups[name] = Setup(stage, registry, is_last=stage is experiment)
        self.first = next(iter(self.setups.values()))
        self._check_weights()
        self._check_guidance()

    def _check_weights(self) -> None:
        def shapes(setup: Setup, kind: str) -> list[Any]:
            return [(name, weight.shape) for name, weight in setup.model.parts[kind].named_parameters()]

        for (_, before), (name, setup) in pairwise(self.setups.items()):
            for kind in setup.model.parts:
                if setup.continues(before, kind) and shapes(setup, kind) != shapes(before, kind):
                    raise RelightError(
                        f"The {kind} of the stage `{name}` has other weights than in the stage before, so it "
                        "cannot go on from them. Give both the same settings and data.size."
                    )

    def _check_guidance(self) -> None:
        """Name all that the data lacks at once, not one thing for each attempt."""
        training = [setup for setup in self.setups.values() if setup.steps]
        for setup in training:
            data = setup.training_data
            alike = [other for other in training if other.training_data.dataset.name == data.dataset.name]
            require_guidance(
                data["train"],
                {name for other in alike for name in other.guidance},
                "This experiment cannot train without them; the virtual stage has cameras, landmarks and heads.",
            )

    def rehearse(self) -> None:
        for name, setup in self.setups.items():
            with naming_stage(name):
                setup.rehearse()

    def describe_data(self) -> dict[str, Any]:
        """The subjects and fingerprint of each split in use."""
        used: dict[str, Any] = {}
        for name, setup in self.setups.items():
            if setup is self.last or setup.experiment.train.data or self.last.experiment.train.data:
                suffix, data = "" if setup is self.last else f" ({name})", setup.training_data
                used |= {f"train{suffix}": data.describe("train"), f"check{suffix}": data.describe("val")}
        return used | {split: self.last.data.describe(split) for split in self.last.scored_splits}

    def require_same_data(self, run: Run) -> None:
        for split, now in self.describe_data().items():
            then = run.record["data"][split]
            if now != then:
                moved = sorted(set(now["subjects"]) ^ set(then["subjects"]))
                change = (
                    f"its subjects differ in {', '.join(moved)}" if moved else "its files' content differs"
                )
                raise RelightError(
                    f"The {split} split has changed since {run.path} began: {change}. "
                    "Restore the data, or start a new run."
                )

    def record(self) -> dict[str, Any]:
        last, chosen = self.last, []
        for experiment in (setup.experiment for setup in self.setups.values()):
            chosen += [experiment.data, experiment.train.data, *experiment.model.parts().values()]
            chosen += [*experiment.losses.values(), *experiment.eval.metrics.values()]
        components = {f"{c.component.kind} {c.component.name}": c.package for c in chosen if c is not None}
        return {
            "seed": last.experiment.seed,
            "size": last.size,
            "oracle": last.model.is_oracle,
            "parameters": sum(weight.numel() for weight in last.model.parameters()),
            "device": last.team.device.type,
            "processes": last.team.size,
            "threads": torch.get_num_threads(),
            "precision": last.precision,
            "components": components,
            "sources": last.registry.sources(components),
            "data": self.describe_data(),
            "appearance": describe_appearance(last.training_data["train"], last.training_data.dataset.config),
        }
