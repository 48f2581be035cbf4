"""The call behind `relightlab.sweep`."""

import gc
import traceback
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from filelock import FileLock

from relightlab.config.experiment import changes_scoring, check_experiment
from relightlab.config.loading import Tree, find_experiment, parse_overrides
from relightlab.console import say
from relightlab.errors import Diverged, RelightError
from relightlab.interfaces.settings.presets import DEFAULT_PRESET
from relightlab.interfaces.settings.trees import flatten
from relightlab.registry import Plugin, Registry
from relightlab.reporting.comparison import RunComparison, compare
from relightlab.reporting.comparison.discovery import SEARCH_FOLDER, find_runs
from relightlab.reporting.comparison.protocols import group_by_protocol
from relightlab.runs.folder import Run
from relightlab.sweeps import search
from relightlab.sweeps.file import SweepFile, error_context, read_sweep
from relightlab.sweeps.further import FurtherScoring, plan_scoring, score_further
from relightlab.sweeps.jobs import Job, as_overrides, list_jobs
from relightlab.sweeps.plan import PlannedRun, check_new, plan, refuse_stale, stale_reason
from relightlab.sweeps.stored import score_copy, scoring_tree
from relightlab.training.run import train_and_score
from relightlab.utils.distributed import current_processes, using_device
from relightlab.utils.files import digest, write_text


@dataclass
class Sweep:
    """What a sweep has left in its folder, as `sweep` returns it.

    Example:
        >>> import pathlib, relightlab
        >>> _ = pathlib.Path("baseline.yaml").write_text("experiments: [copy_input]")
        >>> result = relightlab.sweep("baseline.yaml", ["eval.metrics.lpips=null"], preset="smoke")
        >>> result.failed, [page.name for page in result.comparisons]
        ({}, ['comparison.html'])
    """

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
    only: Sequence[str | Path] = (),
    out: str | Path | None = None,
    preset: str | None = None,
    device: str = "auto",
    plugins: Iterable[Plugin] = (),
) -> Sweep:
    """Train or resume every run of a sweep file, skip those that have finished, and compare them.

    A run that fails does not stop the others. It is listed under `failed` in the result.

    Args:
        file: The sweep file, or the name of a shipped one.
        overrides: Settings for every run, such as `data.size=64`. They also win over the grid.
        only: The names of the rows to make, or experiment files to make in their place.
        out: The folder for the runs, by default `runs/NAME`.
        preset: `smoke`, `quick`, `paper` or `highres`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes a GPU where there is one.
        plugins: Plugins that are not installed, as files or objects.

    Returns:
        The runs, the failures and the comparisons.

    Example:
        >>> import pathlib, relightlab
        >>> _ = pathlib.Path("seeds.yaml").write_text("{experiments: [copy_input], seeds: [0, 1]}")
        >>> settings = ["eval.metrics.lpips=null", "eval.splits=[val]"]
        >>> [run.path.name for run in relightlab.sweep("seeds.yaml", settings, preset="smoke").runs]
        ['copy_input-seed0', 'copy_input-seed1']
    """
    path = find_experiment(file)
    content = read_sweep(path)
    only = [only] if isinstance(only, str | Path) else only
    jobs = list_jobs(content, path, overrides, [str(one) for one in only])
    result = Sweep(Path(out) if out is not None else Path("runs", path.stem))
    if result.path.is_file() or (result.path / "run.json").exists():
        raise RelightError(f"{result.path} is a file or a run, not a folder for runs. Choose another --out.")
    sweeper = _Sweeper(content, path, result, preset, list(plugins))
    with using_device(device):
        sweeper.run(jobs, overrides)
    scored = {run.path for run in result.runs}
    lost = {
        folder: "diverged" if folder in sweeper.diverged else "failed"
        for folder in result.failed
        if folder not in scored
    }
    if result.runs and (only or "data.test_fold" in flatten(parse_overrides(overrides))):
        # This is a part of the sweep, and other jobs may be ending theirs.
        with _in_turn(result.path / ".comparison.lock"):
            finished, unfinished = find_runs([result.path])
            others = [run for run in finished if run.path not in scored | lost.keys()]
            absent = {run.path: "has not finished" for run in unfinished}
            _write_pages(result, [*result.runs, *others], absent | lost)
    else:
        _write_pages(result, result.runs, lost)
    return result


def _write_pages(result: Sweep, shown: list[Run], unfinished: dict[Path, str]) -> None:
    for number, (split, runs) in enumerate(group_by_protocol(shown), 1):
        page = result.path / ("comparison.html" if number == 1 else f"comparison-{number}.html")
        result.comparisons[page] = replace(compare(runs, split=split), unfinished=unfinished)
        if current_processes().is_main:
            write_text(page, result.comparisons[page].render("html"))


class _Sweeper:
    def __init__(
        self, file: SweepFile, path: Path, result: Sweep, preset: str | None, plugins: list[Plugin]
    ) -> None:
        self.file, self.path, self.result, self.preset, self.plugins = file, path, result, preset, plugins
        self.registry = Registry(plugins)
        self.diverged: set[Path] = set()

    def run(self, jobs: list[Job], given: Sequence[str]) -> None:
        planned = self._plan(self._with_protocol(jobs, parse_overrides(given)), self.result.path)
        trials = search.trials(planned, self.file.search, self.registry) if self.file.search else []
        tried = self._plan([job for _, job in trials], self.result.path / SEARCH_FOLDER) if trials else []
        searched = {row for row, _ in trials}
        refuse_stale(
            [*tried, *(run for run in planned if run.settings.name not in searched)], self.path, self.registry
        )
        check_new([*planned, *tried], self.path, self.registry)
        further = self._plan_further(planned)
        current_processes().all_gather(None)  # all ranks have seen the folder before one changes it
        if trials:
            rates, failed = self._search(trials, tried)
            jobs = [replace(run.job, rate=rates.get(run.settings.name, 1)) for run in planned]
            planned = self._plan(jobs, self.result.path)
            self.result.failed |= {
                run.folder: failed[run.settings.name] for run in planned if run.settings.name in failed
            }
            planned = [run for run in planned if run.folder not in self.result.failed]
            refuse_stale([run for run in planned if run.settings.name in searched], self.path, self.registry)
            current_processes().all_gather(None)
        for number, run in enumerate(planned, 1):
            with _attempt(run, f"{number}/{len(planned)}", self.result.failed):
                try:
                    self.result.runs.append(finished := self._finish(run))
                except Diverged:
                    self.diverged.add(run.folder)
                    raise
                score_further(finished, further[run.folder], run.settings.photo, self.plugins)

    def _with_protocol(self, jobs: list[Job], given: Tree) -> list[Job]:
        """Give the protocol's name to the runs that have the file's preset and are scored as it says."""
        if not (name := self.file.protocol):
            return jobs
        preset = parse_overrides(self.file.overrides or ()).get("preset", DEFAULT_PRESET)
        setting = as_overrides("eval.protocol", name)
        named = [replace(job, overrides=[*setting, *job.overrides]) for job in jobs]
        follows = [
            run.settings.preset == preset and not changes_scoring(given, run.settings)
            for run in self._plan(named, self.result.path)
        ]
        if not all(follows):
            say(f"With this preset or these settings, not every run follows the protocol {name}.")
        return [one if own else job for one, job, own in zip(named, jobs, follows, strict=True)]

    def _plan(self, jobs: Sequence[Job], out: Path) -> list[PlannedRun]:
        return plan(jobs, self.path, out, self.registry, self.preset)

    def _plan_further(self, planned: Sequence[PlannedRun]) -> dict[Path, dict[str, FurtherScoring]]:
        """By run folder. Runs that are scored alike share theirs."""
        keys = {run.folder: digest(scoring_tree(run.settings), run.split) for run in planned}
        shared: dict[str, dict[str, FurtherScoring]] = defaultdict(dict)
        for key, run in {keys[run.folder]: run for run in planned}.items():
            for name, scoring in self.file.score_on.items():
                with error_context(self.path, f"score_on.{name}"):
                    shared[key][name] = plan_scoring(
                        scoring, run.settings, run.split or "test", self.registry
                    )
        return {folder: shared[key] for folder, key in keys.items()}

    def _search(
        self, trials: Sequence[tuple[str, Job]], tried: Sequence[PlannedRun]
    ) -> tuple[dict[str, float], dict[str, str]]:
        """By row, the best factor on the learning rate, or else why none was found."""
        finished: dict[str, dict[float, Run]] = {row: {} for row, _ in trials}
        failed: dict[str, str] = {}
        for number, ((row, job), run) in enumerate(zip(trials, tried, strict=True), 1):
            causes: dict[Path, str] = {}
            # The jobs of single folds all need the same trials. One makes each, while the others wait.
            with _in_turn(Path(f"{run.folder}.lock")), _attempt(run, f"search {number}/{len(tried)}", causes):
                try:
                    if self.diverged.intersection(run.parents):
                        raise Diverged("It starts from a trial that diverged.")
                    finished[row][job.rate] = self._finish(run)
                except Diverged as error:
                    self.diverged.add(run.folder)
                    say(f"This rate loses: {error}")
            if causes:
                failed[row] = f"Its trial {run.folder} failed: {causes[run.folder]}"
        rates = {}
        for row in (row for row in finished if row not in failed):
            try:
                rates[row], reason = search.best_rate(finished[row])
                say(f"{row}: {reason}.")
            except RelightError as error:
                failed[row] = str(error)
        return rates, failed

    def _finish(self, run: PlannedRun) -> Run:
        for folder in run.parents:
            if not (folder / "results.json").is_file():
                raise RelightError(f"It starts from {folder}, which has not finished.")
        registry = Registry(self.plugins)
        if not run.started and run.stored:
            return score_copy(run.stored, run.settings, run.split or "test", run.folder, self.plugins)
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


@contextmanager
def _in_turn(lock: Path) -> Iterator[None]:
    """Wait until no other job holds this lock. Rank 0 holds it for all of a job's ranks."""
    with ExitStack() as held:
        current_processes().on_main(lambda: bool(held.enter_context(FileLock(lock))))
        yield


@contextmanager
def _attempt(run: PlannedRun, place: str, failed: dict[Path, str]) -> Iterator[None]:
    """Announce the run, and note its failure in place of raising it."""
    state = "starting" if not run.started else "finished" if Run(run.folder).finished else "resuming"
    fold = run.settings.data.config.test_fold
    say(
        f"[{place}] {run.settings.name}, {f'fold {fold[0]}, ' if fold else ''}seed {run.settings.seed}: {state}"
    )
    try:
        yield
    except KeyboardInterrupt:
        say("To continue the whole sweep, give its command again.")
        raise
    except Exception as error:
        # The other ranks may know nothing of it, and cannot go on to the next run.
        if current_processes().size > 1:
            raise
        expected = isinstance(error, RelightError | OSError)
        failed[run.folder] = str(error) if expected else f"{type(error).__name__}: {error}"
        say(f"Failed: {error}" if expected else traceback.format_exc())
    if state != "finished":
        gc.collect()  # a run's networks and optimisers lie in reference cycles
        torch.cuda.empty_cache()
