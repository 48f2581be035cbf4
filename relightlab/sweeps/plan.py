"""From a sweep's jobs to checked settings and folders. Nothing trains until all of them have passed."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

from relightlab.config.differences import first_differences
from relightlab.config.experiment import check_experiment, load_experiment
from relightlab.config.fields import plain
from relightlab.config.schema import Choice, Experiment
from relightlab.data.cache import digest
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, Unavailable, suggest
from relightlab.registry import Registry
from relightlab.sweeps.file import Job
from relightlab.training.folder import Run, check_free
from relightlab.training.stages import Stages


@dataclass(frozen=True)
class Planned:
    settings: Experiment
    folder: Path
    #: The folders of the rows that it starts from.
    after: list[Path] = field(default_factory=list)

    @property
    def begun(self) -> bool:
        return (self.folder / "run.json").exists()


def plan(
    jobs: Sequence[Job], sweep: Path, out: Path, registry: Registry, preset: str | None
) -> list[Planned]:
    experiments = []
    for job in jobs:
        with _naming(sweep, job.name or job.experiment.name):
            settings = load_experiment(job.experiment, job.overrides, registry, preset)
        settings.name = _label(job.name or settings.name, job)
        settings.wandb.group = settings.wandb.group or os.environ.get("WANDB_RUN_GROUP") or sweep.stem
        experiments.append(settings)
    (name, _), count = Counter((one.name, one.seed) for one in experiments).most_common(1)[0]
    if count > 1:
        raise RelightError(f"{sweep} has {count} rows named `{name}`. Give each its own `name`.")
    stems = _folder_stems({one.name for one in experiments})
    planned = [Planned(one, out / f"{stems[one.name]}-seed{one.seed}") for one in experiments]
    checks = _Checks(registry)
    for index, (job, run) in enumerate(zip(jobs, planned, strict=True)):
        with _naming(sweep, run.settings.name):
            _link(job, run, planned[:index])
            checks.check(run)
    return planned


def _label(name: str, job: Job) -> str:
    point = ", ".join(f"{key}={value}" for key, value in job.point.items())
    return f"{name} ({point})" if point else name


def _link(job: Job, run: Planned, earlier: Sequence[Planned]) -> None:
    """Point parts' `init_from` at the folders of earlier rows, of the same seed and place in the grid."""
    parts = run.settings.model.parts()
    rows = {one.settings.name: one.folder for one in earlier if one.settings.seed == run.settings.seed}
    for kind, row in job.init_from.items():
        if kind not in parts:
            raise RelightError(f"`init_from` names `{kind}`, which the model lacks. {suggest(kind, parts)}")
        if _label(row, job) not in rows:
            raise RelightError(f"`init_from` names `{row}`, which is no earlier row. {suggest(row, rows)}")
        run.after.append(rows[_label(row, job)])
        # A begun run keeps the path that it has, so that the sweep's folder can be moved.
        stored = Run(run.folder).config["model"].get(kind) if run.begun else None
        parts[kind].config.init_from = Path((stored or {}).get("init_from") or run.after[-1].resolve())


@contextmanager
def _naming(sweep: Path, row: str) -> Iterator[None]:
    try:
        yield
    except RelightError as error:
        raise RelightError(f"{sweep}, {row}: {error}") from error


def _folder_stems(names: set[str]) -> dict[str, str]:
    """Names that every file system takes. Those that would coincide there get a digest."""
    stems = {name: re.sub(r"[^\w.]+", "_", name, flags=re.ASCII)[:100].strip("_.") or "run" for name in names}
    uses = Counter(stem.lower() for stem in stems.values())
    return {
        name: stem if uses[stem.lower()] == 1 else f"{stem}-{digest(name)[:6]}"
        for name, stem in stems.items()
    }


class _Checks:
    """A new run is assembled, once for all its seeds; a begun one is compared with what is wanted."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.listed: dict[str, Splits] = {}
        self.assembled: set[str] = set()

    def check(self, run: Planned) -> None:
        settings = run.settings
        if not run.begun:
            check_free(run.folder)
            self._assemble(settings)
            return
        found = Run(run.folder)
        fix = "It is left as it is. Choose another --out, or remove that folder."
        stored = plain(check_experiment(found.config, self.registry))
        if changes := first_differences(stored | {"wandb": None}, plain(settings) | {"wandb": None}):
            raise RelightError(f"{run.folder} was made with other settings ({changes}). {fix}")
        scored, trained = self._data(settings.data), self._data(settings.train.data or settings.data)
        for split in ("train", *settings.eval.splits):
            if found.record["data"][split] != (trained if split == "train" else scored).describe(split):
                raise RelightError(f"The {split} split has changed since {run.folder} was made. {fix}")

    def _data(self, choice: Choice) -> Splits:
        key = json.dumps(plain(choice))
        if key not in self.listed:
            self.listed[key] = Splits(choice.create())
        return self.listed[key]

    def _assemble(self, settings: Experiment) -> None:
        if settings.name in self.assembled:
            return
        self.assembled.add(settings.name)
        # Weights that cannot be had are no fault of the settings: that run fails alone, and the others train.
        with torch.random.fork_rng(devices=[]), suppress(Unavailable):
            Stages(settings, self.registry)
