"""From a sweep's jobs to checked settings and folders. Nothing trains until all of them have passed."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

from relightlab.config.experiment import stages_of
from relightlab.config.schema import Experiment
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, Unavailable, suggest
from relightlab.interfaces.revisions import code_of, same_code
from relightlab.interfaces.settings.fields import plain
from relightlab.registry import Registry
from relightlab.reporting.comparison.protocols import metric_code
from relightlab.runs.folder import Run, check_free
from relightlab.runs.provenance import changed_ancestor
from relightlab.sweeps.budget import load_job
from relightlab.sweeps.file import error_context
from relightlab.sweeps.jobs import Job
from relightlab.sweeps.stored import stale_copy
from relightlab.training import record
from relightlab.training.run import assemble
from relightlab.utils.files import digest


@dataclass(frozen=True)
class PlannedRun:
    job: Job
    settings: Experiment
    folder: Path
    #: The finished run that is scored by these settings, in place of training them.
    stored: Run | None
    #: The folders of the rows that it starts from.
    parents: list[Path] = field(default_factory=list)

    @property
    def started(self) -> bool:
        return (self.folder / "run.json").exists()

    @property
    def split(self) -> str | None:
        """The split on which it is compared."""
        return min(self.settings.eval.splits, default=None)  # test, or else val


def plan(
    jobs: Sequence[Job], sweep: Path, out: Path, registry: Registry, preset: str | None
) -> list[PlannedRun]:
    experiments = []
    for job in jobs:
        with error_context(sweep, job.name or Path(job.source).name):
            settings = load_job(job, registry, preset)
        settings.name = _label(job.name or settings.name, job)
        settings.wandb.group = settings.wandb.group or os.environ.get("WANDB_RUN_GROUP") or sweep.stem
        experiments.append(settings)
    (name, _), count = Counter((one.name, _repeat(one)) for one in experiments).most_common(1)[0]
    if count > 1:
        raise RelightError(f"{sweep} has {count} rows named `{name}`. Give each its own `name`.")
    stems = _folder_stems({one.name for one in experiments})
    planned: list[PlannedRun] = []
    uses = Counter(one.wandb.name for one in experiments)
    for job, one in zip(jobs, experiments, strict=True):
        stored = job.source if isinstance(job.source, Run) else None
        run = PlannedRun(job, one, out / f"{stems[one.name]}-{_repeat(one)}", stored)
        if (shared := one.wandb.name) and uses[shared] > 1:
            one.wandb.name = f"{shared}-{run.folder.name}"
        with error_context(sweep, one.name):
            _link_parents(run, planned)
        planned.append(run)
    return planned


def refuse_stale(planned: Sequence[PlannedRun], sweep: Path, registry: Registry) -> None:
    stale = []
    for run in (run for run in planned if run.started):
        with error_context(sweep, run.settings.name):
            if change := stale_reason(run, registry):
                stale.append(f"{run.folder} {change}.")
    if stale:
        these = "that folder" if len(stale) == 1 else "these folders"
        raise RelightError(
            "\n".join([*stale, f"Nothing is changed. Choose another --out, or remove {these}."])
        )


def check_new(planned: Sequence[PlannedRun], sweep: Path, registry: Registry) -> None:
    """Assemble each row that has a run still to begin, once for all its seeds and folds."""
    for run in {run.settings.name: run for run in planned if not run.started}.values():
        # Weights that cannot be had are no fault of the settings: that run fails alone, and the others train.
        with (
            error_context(sweep, run.settings.name),
            torch.random.fork_rng(devices=[]),
            suppress(Unavailable),
        ):
            stages, _, data = assemble(run.settings, registry)
            record.exposures(stages, data, run.settings.eval.splits)
    for run in planned:
        if not run.started:
            check_free(run.folder)


def stale_reason(run: PlannedRun, registry: Registry) -> str:
    """How a started run differs from the one that is planned, as the end of a sentence. Empty if it does not."""
    found = Run(run.folder)
    registry.remember_packages(found.record["components"])
    data = Splits(run.settings.data.create())
    splits = [run.split] if run.stored and run.split else run.settings.eval.splits
    if run.stored:
        change = stale_copy(found, run.stored, run.settings, data, splits[0], registry)
    else:
        training = {
            name: {key: Splits(source.data.create()) for key, source in stage.sources().items()}
            for name, stage in stages_of(run.settings, registry).items()
        }
        then = record.stored_provenance(found, plain(run.settings), data, registry)
        now = record.provenance(plain(run.settings), training, data, registry)
        change = then.change(now) or changed_ancestor(found, now)
    if change:
        return change
    for split in splits if found.finished else ():
        protocol = found.results[split]["protocol"]
        if protocol["pair_offsets"] != list(data.dataset.config.pair_offsets):
            return f"was scored on other pairs (pair_offsets {protocol['pair_offsets']})"
        for name, metric in protocol["metrics"].items():
            if not same_code(metric_code(metric), code_of(run.settings.eval.metrics[name].component)):
                return f"was scored with other code of the metric {name}"
    return ""


def _repeat(settings: Experiment) -> str:
    """The part of a folder's name that differs between the runs of one row."""
    fold = settings.data.config.test_fold
    return f"fold{fold[0]}-seed{settings.seed}" if fold else f"seed{settings.seed}"


def _label(name: str, job: Job) -> str:
    point = ", ".join(f"{key}={value}" for key, value in job.point.items())
    return f"{name} ({point})" if point else name


def _link_parents(run: PlannedRun, earlier: Sequence[PlannedRun]) -> None:
    """Point parts' `init_from` at the folders of earlier rows, of the same seed, fold and place in the grid."""
    job, own = run.job, run.settings
    parts = own.model.parts()
    rows = {
        one.settings.name: one.folder
        for one in earlier
        if one.settings.data.config.test_fold == own.data.config.test_fold
        and (one.stored or one.settings.seed == own.seed)
    }
    for kind, row in job.init_from.items():
        if kind not in parts:
            raise RelightError(f"`init_from` names `{kind}`, which the model lacks. {suggest(kind, parts)}")
        if _label(row, job) not in rows:
            raise RelightError(f"`init_from` names `{row}`, which is no earlier row. {suggest(row, rows)}")
        run.parents.append(rows[_label(row, job)])
        parts[kind].config.init_from = run.parents[-1].resolve()


def _folder_stems(names: set[str]) -> dict[str, str]:
    """Names that every file system takes. Those that would coincide there get a digest."""
    stems = {name: re.sub(r"[^\w.]+", "_", name, flags=re.ASCII)[:100].strip("_.") or "run" for name in names}
    uses = Counter(stem.lower() for stem in stems.values())
    return {
        name: stem if uses[stem.lower()] == 1 else f"{stem}-{digest(name)[:6]}"
        for name, stem in stems.items()
    }
