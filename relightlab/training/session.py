"""One sitting of a run, new or resumed: train, score, write the results and the report."""

import secrets
import shlex
from pathlib import Path

import torch

from relightlab.config.fields import plain
from relightlab.config.schema import Experiment
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.evaluation.pictures import SAMPLE_PAIRS, pair_pictures, sample_panels
from relightlab.evaluation.report import write_report
from relightlab.evaluation.samples import write_samples
from relightlab.evaluation.scores import Scores, spread
from relightlab.files import write_json, write_text
from relightlab.registry import Registry
from relightlab.tracking.local import LocalLog
from relightlab.tracking.wandb import WandbLog
from relightlab.training.folder import Run
from relightlab.training.loop import Trainer
from relightlab.training.stages import Stages


def start(settings: Experiment, registry: Registry, out: str | Path | None) -> Run:
    """A new run, from its settings to its end. The folder is made once all of them have proved usable."""
    with torch.random.fork_rng(devices=[]):
        stages = Stages(settings, registry)
        stages.first.initialise()
        stages.rehearse()
        run = Run.create(out, plain(settings), {"id": secrets.token_hex(8), **stages.record()})
        with run.locked():
            complete(stages, run)
    return run


def complete(stages: Stages, run: Run) -> None:
    """Bring the run to its end. `results.json` is written last: it marks a finished run."""
    setup = stages.last
    manager = setup.registry.manager
    manager.register(WandbLog(setup.experiment.wandb))
    manager.register(LocalLog())
    trainer = Trainer(stages, run)
    state = trainer.progress
    say(
        f"Run {run.path}: {run.record['parameters']:,} parameters "
        f"on {setup.accelerator.device.type}, {setup.precision}"
    )
    manager.hook.relightlab_run_start(run=run, step=state.step)
    try:
        trainer.train()
        results = {}
        scored: dict[str, Scores] = {}
        for split in setup.experiment.eval.splits:
            scored[split] = setup.scorer.score(
                setup.data, split, setup.experiment.eval.max_pairs, show_progress=True
            )
            results[split] = scored[split].summary()
            write_text(run.path / f"scores_{split}.csv", scored[split].csv())
            shown = spread(scored[split].pairs, SAMPLE_PAIRS)
            pictures = pair_pictures(setup.model, setup.data, shown, setup.accelerator.device)
            write_samples(run.path, split, shown, pictures)
            panels = sample_panels(setup.model, setup.data, split, setup.accelerator.device)
            manager.hook.relightlab_evaluation(
                run=run, step=state.step, split=split, scores=results[split], panels=panels, final=True
            )
        training = {"steps": state.step, "best_step": state.best_step, "seconds": round(state.seconds, 1)}
        write_report(run, setup.model, setup.data, scored, training, setup.accelerator.device)
        write_json(run.path / "results.json", results | {"training": training})
    except KeyboardInterrupt:
        plugins = [word for path in setup.registry.files for word in ("--plugin", str(path))]
        command = shlex.join(["relightlab", "resume", str(run.path), *plugins])
        say(f"Stopped. Continue from the last checkpoint with: {command}")
        raise
    finally:
        manager.hook.relightlab_run_end(run=run, finished=run.finished)


def require_same_data(stages: Stages, run: Run) -> None:
    for split, now in stages.describe_data().items():
        then = run.record["data"][split]
        if now != then:
            moved = sorted(set(now["subjects"]) ^ set(then["subjects"]))
            change = f"its subjects differ in {', '.join(moved)}" if moved else "its files' content differs"
            raise RelightError(
                f"The {split} split has changed since {run.path} began: {change}. "
                "Restore the data, or start a new run."
            )
