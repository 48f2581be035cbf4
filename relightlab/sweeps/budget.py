"""A job's settings, with the steps and learning rates of all its stages scaled alike."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

from relightlab.config.experiment import load_experiment, stages_of
from relightlab.config.loading import SHIPPED, parse_overrides
from relightlab.config.schema import Experiment, PhotoSettings
from relightlab.errors import RelightError
from relightlab.interfaces.settings.presets import DEFAULT_PRESET
from relightlab.registry import Registry
from relightlab.runs.folder import Run
from relightlab.sweeps.jobs import Job


def load_job(job: Job, registry: Registry, preset: str | None) -> Experiment:
    """The job's settings. Those of a finished run say only how it is scored, which is as any untrained row is."""

    def load(file: Path, overrides: list[str]) -> Experiment:
        if (key := tuple(overrides)) not in job.loaded:
            job.loaded[key] = load_experiment(file, overrides, registry, preset)
        return deepcopy(job.loaded[key])

    if isinstance(job.source, Run):
        scoring = [
            one
            for one in job.overrides
            if parse_overrides([one]).keys() <= {"data", "eval", "photo", "preset"}
        ]
        settings = load(SHIPPED / "copy_input.yaml", scoring)
        if settings.data.config.test_fold and job.source.config["data"].get("test_fold"):
            raise RelightError(
                "It was trained on one fold, and has seen the others' people. Name its experiment."
            )
        settings.name, settings.seed = str(job.source.config["name"]), job.source.record["seed"]
        settings.photo = PhotoSettings(**job.source.config.get("photo", {}) | settings.photo.parts())
        return settings
    settings = load(job.source, job.overrides)
    if job.steps or (job.length, job.rate) != (
        1,
        1,
    ):  # other settings may be interpolated from the scaled ones
        return load(job.source, [*job.overrides, *_scaled(job, settings, registry)])
    return settings


def trained_stages(settings: Experiment, registry: Registry) -> dict[str, Experiment]:
    return {
        name: one for name, one in stages_of(settings, registry).items() if one.losses and one.train.steps
    }


def _scaled(job: Job, settings: Experiment, registry: Registry) -> Iterator[str]:
    stages, length = trained_stages(settings, registry), job.length
    if stages and job.steps and settings.preset == DEFAULT_PRESET:
        length *= job.steps / sum(stage.train.steps for stage in stages.values())
    for name, stage in stages.items():
        prefix = f"stages.{name}." if name else ""
        yield f"{prefix}train.steps={max(1, round(length * stage.train.steps))}"
        owners = {"optimizer": stage.optimizer} | {f"model.{k}": v for k, v in stage.model.parts().items()}
        for key, owner in owners.items():
            if owner.config.lr is not None:
                yield f"{prefix}{key}.lr={job.rate * owner.config.lr:.12g}"
