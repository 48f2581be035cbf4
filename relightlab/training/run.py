"""A run from top to bottom, be it new or resumed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from relightlab.config.experiment import naming_stage, stages_of
from relightlab.config.schema import Experiment, TrainSettings, WandbSettings
from relightlab.console import say
from relightlab.data.splits import Splits
from relightlab.errors import RelightError
from relightlab.evaluation.images import PairImages
from relightlab.evaluation.results import write_results
from relightlab.evaluation.scores import Scorer, Scores
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree, path_settings
from relightlab.model.objective.terms import wanted_guidance
from relightlab.registry import Registry
from relightlab.runs.folder import Run
from relightlab.runs.log import LocalLog
from relightlab.runs.provenance import changed_ancestor
from relightlab.tracking.wandb import WandbLogger
from relightlab.training import checks, record
from relightlab.training.loop import Trainer
from relightlab.training.signals import Terminated
from relightlab.training.stage import Stage
from relightlab.utils.distributed import current_processes
from relightlab.utils.hardware import memory_advice
from relightlab.utils.rng import seeded
from relightlab.utils.shell import command_line


def train_and_score(experiment: Experiment, registry: Registry, folder: Run | str | Path | None) -> Run:
    """Train an experiment, score it and write its results.

    `folder` is the place for a new run, or a begun run whose settings may differ only in paths and workers.
    """
    processes, config, settings = current_processes(), plain(experiment), experiment.eval

    def attempt() -> Run:
        nonlocal folder
        with (
            seeded(processes.device, experiment.seed),
            memory_advice(_memory_advice(experiment.train)),
            ExitStack() as lock,
        ):
            if isinstance(begun := folder, Run):
                processes.on_main(lambda: lock.enter_context(begun.locked()))
            stages, scorer, data = assemble(experiment, registry)
            if isinstance(folder, Run):
                run = _reopen(folder, config, stages, data, registry)
            else:
                run = _create(folder, config, stages, scorer, data, registry)
                processes.on_main(lambda: lock.enter_context(run.locked()))
            is_new, folder = run is not folder, run  # a second attempt resumes this run
            trainer = Trainer(stages, run, registry.manager.hook, is_initialised=is_new)
            with _listening(trainer, registry, experiment.wandb):
                trainer.train()
                scores: dict[str, Scores] = {
                    split: scorer.score(data, split, settings.max_pairs, show_progress=True)
                    for split in settings.splits
                }
                processes.on_main(lambda: _report(trainer, data, scores))
        return run

    return processes.with_cpu_fallback(attempt)


def assemble(experiment: Experiment, registry: Registry) -> tuple[list[Stage], Scorer, Splits]:
    """Build the stages, the last one's scorer and the scored data. Settings are checked first, and data last."""
    stages = []
    for name, settings in stages_of(experiment, registry).items():
        with naming_stage(name):
            stages.append(Stage(name, settings))
    checks.check_weights(stages)
    scorer = Scorer(stages[-1].model, experiment.eval.metrics, experiment.eval.mask, experiment.eval.protocol)
    is_first_source = next(iter(experiment.sources().values())).data is experiment.data
    data = stages[-1].data if is_first_source else Splits(experiment.data.create())
    for stage in stages:
        terms = [*stage.objective.terms.values(), *stage.validator.metrics.values(), *scorer.metrics.values()]
        wanted = wanted_guidance(stage.model, terms, (stage.settings.mask, experiment.eval.mask))
        augmenters = (one for source in stage.sources.values() for one in source.augmenters)
        wanted = {name: None for one in augmenters for name in one.needs_guidance} | wanted
        for splits in (*(source.data for source in stage.sources.values()), *[data] * (stage is stages[-1])):
            splits.dataset.expect(wanted, registry.guidance)
        with naming_stage(stage.name):
            stage.read_data(experiment.eval.splits if stage.data is data else ())
    data.prepare(experiment.eval.splits)
    checks.check_guidance(stages)
    return stages, scorer, data


def _create(
    out: str | Path | None,
    config: Tree,
    stages: Sequence[Stage],
    scorer: Scorer,
    data: Splits,
    registry: Registry,
) -> Run:
    """Try everything on one batch, and only then make the run folder."""
    description = record.describe_run(config, stages, data, registry)
    stages[0].initialise()
    for stage in (stage for stage in stages if stage.steps):
        with naming_stage(stage.name):
            checks.dry_run(stage)
    for split in config["eval"]["splits"][:1]:
        scorer.score(data, split, limit=1)

    def create() -> Run:
        with Run.creating(out, config, description) as run:
            return run

    return current_processes().on_main(create)


def _reopen(run: Run, config: Tree, stages: Sequence[Stage], data: Splits, registry: Registry) -> Run:
    """Refuse to go on if the settings, code, data or ancestors have changed, and record any moved paths."""
    now = record.provenance(config, record.training_data(stages), data, registry)
    then = record.stored_provenance(run, config, data, registry)
    # A run with stages may not have reached the one that reads an ancestor.
    reads_ancestors = config.get("stages") or not any((run.path / "checkpoints").glob("step-*.pt"))
    if change := then.change(now) or (reads_ancestors and changed_ancestor(run, now)):
        raise RelightError(f"{run.path} {change}. Restore what it began with, or start a new run.")
    if path_settings(now.settings) != path_settings(then.settings):
        current_processes().on_main(lambda: run.save_config(now.settings))
    return run


@contextmanager
def _listening(trainer: Trainer, registry: Registry, wandb: WandbSettings) -> Iterator[None]:
    """Tell the listeners of the block's start and end, and the user how to go on if it is stopped."""
    run, processes = trainer.run, current_processes()
    components = (one for stage in trainer.stages for one in stage.components)
    loggers = WandbLogger(wandb, components), LocalLog()
    for logger in loggers:
        registry.manager.register(logger)
    plugins = [word for path in registry.files for word in ("--plugin", str(path))]
    command = command_line("relightlab", "resume", run.path, *plugins)
    where = processes.device.type + (f" in {processes.size} processes" if processes.size > 1 else "")
    say(f"Run {run.path}: {run.record['parameters']:,} parameters on {where}, {trainer.stages[-1].precision}")
    try:
        with trainer.signals:
            if processes.is_main:
                trainer.hook.relightlab_run_start(run=run, step=trainer.progress.step)
            yield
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
            trainer.hook.relightlab_run_end(run=run, finished=run.finished)
        for logger in loggers:
            registry.manager.unregister(logger)


def _report(trainer: Trainer, data: Splits, scored: dict[str, Scores]) -> None:
    run, state = trainer.run, trainer.progress
    images = PairImages(trainer.stage.model, data, current_processes().device)
    for split, scores in scored.items():
        panels = images.panels(split)
        trainer.hook.relightlab_evaluation(
            run=run, step=state.step, split=split, scores=scores.summary(), panels=panels, final=True
        )
    training = {"steps": state.step, "best_step": state.best_step, "seconds": round(state.seconds, 1)}
    write_results(run, images, scored, training)


def _memory_advice(train: TrainSettings) -> str:
    return (
        f"Lower train.batch_size (now {train.batch_size}), or keep the batch and split it into more micro-batches with "
        f"train.accumulate (now {train.accumulate}). If a micro-batch is one pair already, lower data.size."
    )
