"""A run's stages, each built and checked against the one before it, and the record that describes them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from relightlab.config.experiment import naming_stage, stages_of
from relightlab.config.schema import Experiment
from relightlab.data.appearance import describe_appearance
from relightlab.data.exposure import Exposure, exposure_to, find_leak
from relightlab.data.fingerprints import Description
from relightlab.data.guidance import require_guidance
from relightlab.data.splits import Splits
from relightlab.errors import RelightError
from relightlab.registry import Registry
from relightlab.runs.folder import Run
from relightlab.runs.provenance import Provenance, seen_by
from relightlab.settings.fields import plain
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
        self._refuse_untrained()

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

    def _refuse_untrained(self) -> None:
        """A run that takes no step and loads some parts means to load them all."""
        parts = self.last.model.parts
        loaded = [part.config.init_from for part in parts.values() if part.config.init_from]
        if loaded and not any(setup.steps for setup in self.setups.values()):
            for kind, part in parts.items():
                if not part.config.init_from and any(weight.requires_grad for weight in part.parameters()):
                    raise RelightError(
                        f"The {kind} would be scored with untrained weights. Set model.{kind}.init_from too. "
                        f"To score a finished run anew, use: relightlab eval {loaded[0]} --out FOLDER"
                    )

    def seen(self) -> list[Exposure]:
        """All that the weights will have seen, here and in their ancestors. None of it may be scored."""
        seen: list[Exposure] = []
        for name, setup in self.setups.items():
            own = [exposure_to(setup.training_data, split) for split in ("train", "val")]
            sources = {"This run would be": own}
            for kind, part in setup.model.parts.items():
                # A sweep checks its rows before their parents have trained.
                if (parent := part.config.init_from) and (parent / "run.json").is_file():
                    sources[f"model.{kind}.init_from is {parent}, which was"] = seen_by(Run(parent))
            for who, exposures in sources.items():
                seen += [one for one in exposures if one not in seen]
                for split in self.last.scored_splits:
                    if leak := find_leak(exposures, self.last.data, split):
                        other = "train.data" if exposures is own else "that run"
                        with naming_stage(name):
                            raise RelightError(
                                f"{who} {leak.cause}. Give data and {other} the same split and hold_out_lights."
                            )
        return seen

    def dry_run(self) -> None:
        for name, setup in self.setups.items():
            with naming_stage(name):
                setup.dry_run()

    def provenance(self) -> Provenance:
        training, last = {name: setup.training_data for name, setup in self.setups.items()}, self.last
        data = describe_data(training, last.data, last.scored_splits)
        return Provenance.planned(plain(last.experiment), data, last.registry)

    def record(self) -> dict[str, Any]:
        last, chosen = self.last, []
        for experiment in (setup.experiment for setup in self.setups.values()):
            chosen += [experiment.data, experiment.train.data, *experiment.model.parts().values()]
            chosen += [*experiment.losses.values(), *experiment.eval.metrics.values()]
        components = {c.key: c.package for c in chosen if c is not None}
        return {
            "seed": last.experiment.seed,
            "size": last.size,
            "oracle": last.model.is_oracle,
            "parameters": sum(weight.numel() for weight in last.model.parameters()),
            "device": last.processes.device.type,
            "processes": last.processes.size,
            "threads": torch.get_num_threads(),
            "precision": last.precision,
            "components": components,
            **self.provenance().record(),
            "appearance": describe_appearance(last.training_data["train"], last.training_data.dataset),
            "seen": self.seen(),
        }


def describe_data(
    training: dict[str, Splits], scored: Splits, splits: Sequence[str]
) -> dict[str, Description]:
    """Each split in use, given each stage's training data by name."""
    *earlier, (_, last) = training.items()
    used = {"": last} | {f" ({name})": data for name, data in earlier}
    return {
        f"{key}{suffix}": data.describe(split)
        for suffix, data in used.items()
        for key, split in (("train", "train"), ("check", "val"))
    } | {split: scored.describe(split) for split in splits}
