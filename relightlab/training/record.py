"""What run.json says of a run, and whether a stored run is the one that some settings describe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from relightlab.config.experiment import check_experiment, naming_stage
from relightlab.data.appearance import describe_appearance
from relightlab.data.fingerprints import Description
from relightlab.data.leakage import Exposure, exposure_to, find_leak
from relightlab.data.splits import Splits
from relightlab.errors import RelightError
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree, path_settings
from relightlab.registry import Registry
from relightlab.runs.folder import Run
from relightlab.runs.provenance import Provenance, seen_by
from relightlab.training.stage import Stage


def describe_run(config: Tree, stages: Sequence[Stage], data: Splits, registry: Registry) -> dict[str, Any]:
    """Return the record of a new run with these settings, which is scored on `data`."""
    last = stages[-1]
    chosen = [choice for stage in stages for choice in stage.components]
    return {
        "seed": config["seed"],
        "size": last.model.size,
        "oracle": last.model.is_oracle,
        "parameters": sum(weight.numel() for weight in last.model.parameters()),
        "device": last.processes.device.type,
        "processes": last.processes.size,
        "threads": torch.get_num_threads(),
        "precision": last.precision,
        "components": {choice.key: choice.package for choice in chosen},
        **provenance(config, training_data(stages), data, registry).record(),
        "appearance": describe_appearance(last.data["train"], last.data.dataset),
        "seen": exposures(stages, data, config["eval"]["splits"]),
    }


def training_data(stages: Sequence[Stage]) -> dict[str, dict[str, Splits]]:
    return {stage.name: {name: source.data for name, source in stage.sources.items()} for stage in stages}


def provenance(
    config: Tree, training: Mapping[str, Mapping[str, Splits]], data: Splits, registry: Registry
) -> Provenance:
    """Describe a run that would begin now. `training` holds each stage's sources by name."""
    used: dict[str, Description] = {split: data.describe(split) for split in config["eval"]["splits"]}
    maps = {"scored maps": data.scored_maps}
    for stage, sources in training.items():
        suffix = "" if stage == list(training)[-1] else f" ({stage})"
        (_, first), *others = sources.items()
        used |= {f"train{suffix}": first.describe("train"), f"check{suffix}": first.describe("val")}
        used |= {f"train {name}{suffix}": other.describe("train") for name, other in others}
        maps[f"check maps{suffix}"] = first.scored_maps
        maps |= {f"{name or 'train'} target maps{suffix}": one.training_maps for name, one in sources.items()}
    used |= {
        key: {"subjects": list(one.maps), "fingerprint": one.fingerprint} for key, one in maps.items() if one
    }
    return Provenance.planned(config, used, registry)


def stored_provenance(run: Run, config: Tree, data: Splits, registry: Registry) -> Provenance:
    """Describe a stored run, with its settings in the form that those of `data` have today."""
    stored = check_experiment(run.config, registry)  # which adds the settings that did not exist then
    settings = plain(stored)
    if stored.data.config.pair_offsets == data.dataset.config.pair_offsets:
        settings["data"]["pair_offsets"] = config["data"]["pair_offsets"]  # the same, written out or not
    return replace(Provenance.of(run), settings=settings)


def exposures(stages: Sequence[Stage], data: Splits, splits: Sequence[str]) -> list[Exposure]:
    """List all that the weights and their ancestors will have seen, and refuse any leakage into these splits."""
    seen: list[Exposure] = []
    for stage in stages:
        own = [exposure_to(source.data, "train") for source in stage.sources.values()]
        origins = {("This run would be", "its training data"): [*own, exposure_to(stage.data, "val")]}
        settings = {f"model.{key}": plain(part.config) for key, part in stage.model.parts.items()}
        settings |= {term.key: plain(term.loss.config) for term in stage.objective.terms.values()}
        for key, parent in path_settings(settings).items():
            # A sweep checks its rows before their parents have trained.
            if Path(parent, "run.json").is_file():
                origins[f"{key} is {parent}, which was", "that run"] = seen_by(Run(parent))
        for (who, other), found in origins.items():
            seen += [one for one in found if one not in seen]
            photos = [one for one in found if "photos" in one]
            for some, fix in (
                (photos, f"Take their images out of the photos of {other}."),
                (found, f"Give data and {other} the same split and hold_out_lights."),
            ):
                for leak in filter(None, (find_leak(some, data, split) for split in splits)):
                    with naming_stage(stage.name):
                        example = f" One of them is {leak.photo}." if leak.photo else ""
                        raise RelightError(f"{who} {leak.cause}. {fix}{example}")
    return seen
