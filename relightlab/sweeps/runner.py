"""The call behind `relightlab.sweep`."""

import gc
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from relightlab.comparison import RunComparison, compare
from relightlab.comparison.protocols import group_by_protocol
from relightlab.config.experiment import check_experiment
from relightlab.config.loading import find_experiment
from relightlab.console import say
from relightlab.distributed import current_processes
from relightlab.errors import RelightError
from relightlab.files import write_text
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import Run
from relightlab.sweeps.jobs import read_sweep
from relightlab.sweeps.plan import PlannedRun, plan, stale_reason
from relightlab.training.run import train_and_score


@dataclass
class Sweep:
    """What a sweep has left in its folder."""

    path: Path
    #: The finished runs, in the sweep's order.
    runs: list[Run] = field(default_factory=list)
    #: The cause of each failure, by run folder.
    failed: dict[Path, str] = field(default_factory=dict)
    #: By HTML page. There are several when the grid varies the protocol.
    comparisons: dict[Path, RunComparison] = field(default_factory=dict)


def sweep(
    file: str | Path,
    overrides: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    plugins: Iterable[Plugin] = (),
) -> Sweep:
    """Bring every run of a sweep file to its end under `out`, by default runs/NAME, and compare them.

    A run that fails does not stop the others: see `failed` in the result.
    """
    path, plugins = find_experiment(file), list(plugins)
    jobs = read_sweep(path, overrides)
    result = Sweep(Path(out) if out is not None else Path("runs", path.stem))
    if result.path.is_file() or (result.path / "run.json").exists():
        raise RelightError(f"{result.path} is a file or a run, not a folder for runs. Choose another --out.")
    processes = current_processes()
    planned = plan(jobs, path, result.path, Registry(plugins), preset)
    processes.all_gather(None)  # all have seen the folder before one changes it
    for number, run in enumerate(planned, 1):
        state = "starting" if not run.started else "finished" if Run(run.folder).finished else "resuming"
        say(f"[{number}/{len(planned)}] {run.settings.name}, seed {run.settings.seed}: {state}")
        try:
            result.runs.append(_train(run, plugins))
        except Exception as error:
            if processes.size > 1:  # the others may know nothing of it, and cannot go on to the next run
                raise
            expected = isinstance(error, RelightError | OSError)
            result.failed[run.folder] = str(error) if expected else f"{type(error).__name__}: {error}"
            say(f"Failed: {error}" if expected else traceback.format_exc())
        if state != "finished":
            gc.collect()  # a run's networks and optimisers lie in reference cycles
            torch.cuda.empty_cache()
    for number, (split, runs) in enumerate(group_by_protocol(result.runs), 1):
        page = result.path / ("comparison.html" if number == 1 else f"comparison-{number}.html")
        result.comparisons[page] = compare(runs, split=split)
        if processes.is_main:
            write_text(page, result.comparisons[page].render("html"))
    return result


def _train(run: PlannedRun, plugins: list[Plugin]) -> Run:
    for folder in run.parents:
        if not (folder / "results.json").is_file():
            raise RelightError(f"It starts from {folder}, which has not finished.")
    registry = Registry(plugins)
    if not run.started:
        return train_and_score(run.settings, registry, run.folder)
    if run.parents and (change := stale_reason(run, registry)):  # its parents may have trained only now
        raise RelightError(f"It {change}. Remove {run.folder}, and it trains anew.")
    found = Run(run.folder)
    if not found.finished:
        train_and_score(
            replace(run.settings, wandb=check_experiment(found.config, registry).wandb), registry, found
        )
    return found
