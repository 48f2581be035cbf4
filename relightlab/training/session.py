"""One sitting of a run, new or resumed: train, score, write the results and the report."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from relightlab.config.experiment import check_experiment
from relightlab.config.schema import Experiment
from relightlab.console import say
from relightlab.data.splits import Splits
from relightlab.distributed import current_processes
from relightlab.errors import RelightError
from relightlab.evaluation.pictures import sample_panels
from relightlab.evaluation.results import write_results
from relightlab.evaluation.scores import Scores
from relightlab.hardware import memory_advice
from relightlab.registry import Registry
from relightlab.rng import seeded
from relightlab.runs.folder import Run
from relightlab.runs.log import LocalLog
from relightlab.runs.provenance import Provenance, changed_ancestor
from relightlab.settings.fields import plain
from relightlab.settings.trees import locations
from relightlab.tracking.wandb import WandbLogger
from relightlab.training.loop import Progress, Trainer
from relightlab.training.setup import Setup
from relightlab.training.signals import Signals, Terminated
from relightlab.training.stages import Stages


def start(settings: Experiment, registry: Registry, out: str | Path | None) -> Run:
    """A new run, from its settings to its end. The folder is made once all of them have proved usable."""
    with _sitting(settings):
        stages = Stages(settings, registry)
        record = stages.record()
        stages.first.initialise()
        stages.dry_run()

        def create() -> Run:
            with Run.creating(out, plain(settings), record) as run:
                return run

        run = current_processes().on_main(create)
        with _claimed(run):
            _complete(stages, run)
    return run


def carry_on(settings: Experiment, registry: Registry, run: Run) -> None:
    """An unfinished run, from its newest checkpoint to its end. Only paths may differ from its own settings."""
    with _claimed(run), _sitting(settings):
        stages = Stages(settings, registry)
        now, then = stages.provenance(), stored_provenance(run, registry, settings, stages.last.data)
        # A run with stages may not have reached the one that reads an ancestor.
        reads_ancestors = settings.stages or not any((run.path / "checkpoints").glob("step-*.pt"))
        if change := then.change(now) or (reads_ancestors and changed_ancestor(run, now)):
            raise RelightError(f"{run.path} {change}. Restore what it began with, or start a new run.")
        if locations(now.settings) != locations(then.settings):
            current_processes().on_main(lambda: run.save_config(now.settings))
        _complete(stages, run)


def stored_provenance(run: Run, registry: Registry, settings: Experiment, data: Splits) -> Provenance:
    """The run's own, in the form that today's `settings` for that `data` have."""
    stored = check_experiment(run.config, registry)  # which adds the settings that did not exist then
    if stored.data.config.pair_offsets == data.dataset.config.pair_offsets:
        stored.data.config.pair_offsets = settings.data.config.pair_offsets  # format 1 stored them resolved
    return replace(Provenance.of(run), settings=plain(stored))


@contextmanager
def _sitting(settings: Experiment) -> Iterator[None]:
    train = settings.train
    advice = (
        f"Lower train.batch_size (now {train.batch_size}), or keep the batch and take it in more pieces with "
        f"train.accumulate (now {train.accumulate}). If a piece is one pair already, lower data.size."
    )
    with seeded(current_processes().device, settings.seed), memory_advice(advice):
        yield


@contextmanager
def _claimed(run: Run) -> Iterator[None]:
    with ExitStack() as stack:
        current_processes().on_main(lambda: stack.enter_context(run.locked()))
        yield


def _complete(stages: Stages, run: Run) -> None:
    setup, processes = stages.last, current_processes()
    manager = setup.registry.manager
    manager.register(WandbLogger([stage.experiment for stage in stages.setups.values()]))
    manager.register(LocalLog())
    plugins = [word for path in setup.registry.files for word in ("--plugin", str(path))]
    command = shlex.join(["relightlab", "resume", str(run.path), *plugins])
    signals = Signals()
    trainer = Trainer(stages, run, signals)
    where = f" in {processes.size} processes" if processes.size > 1 else ""
    say(
        f"Run {run.path}: {run.record['parameters']:,} parameters on {processes.device.type}{where}, "
        f"{setup.precision}"
    )
    try:
        with signals:
            if processes.is_main:
                manager.hook.relightlab_run_start(run=run, step=trainer.progress.step)
            trainer.train()
            settings = setup.experiment.eval
            scored: dict[str, Scores] = {
                split: setup.scorer.score(setup.data, split, settings.max_pairs, show_progress=True)
                for split in settings.splits
            }
            processes.on_main(lambda: _write_results(setup, run, scored, trainer.progress))
    except (KeyboardInterrupt, Terminated):
        say(f"Stopped, and saved up to step {trainer.saved_step}. Continue with: {command}")
        raise
    except OSError as error:
        kept = f"The checkpoint of step {trainer.saved_step} is whole. " if trainer.saved_step else ""
        raise RelightError(
            f"The run in {run.path} has stopped: {error}. {kept}Put that right, then continue with: {command}"
        ) from error
    finally:
        if processes.is_main:
            manager.hook.relightlab_run_end(run=run, finished=run.finished)


def _write_results(setup: Setup, run: Run, scored: dict[str, Scores], state: Progress) -> None:
    for split, scores in scored.items():
        panels = sample_panels(setup.model, setup.data, split, setup.processes.device)
        setup.registry.manager.hook.relightlab_evaluation(
            run=run, step=state.step, split=split, scores=scores.summary(), panels=panels, final=True
        )
    training = {"steps": state.step, "best_step": state.best_step, "seconds": round(state.seconds, 1)}
    write_results(run, setup.model, setup.data, scored, training, setup.processes.device)
