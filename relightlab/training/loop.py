"""The training loop. It knows no method: it steps, checks validation, keeps the best weights and saves."""

import math
import time
from dataclasses import asdict, dataclass, field

from torch import Tensor

from relightlab.console import progress
from relightlab.data.pairs import Batch
from relightlab.errors import RelightError
from relightlab.evaluation.pictures import sample_panels
from relightlab.runs.checkpoints import load_checkpoint, save_checkpoint
from relightlab.runs.folder import Run
from relightlab.runs.log import log_length, truncate_log
from relightlab.training.optimizers import lr_factor
from relightlab.training.prefetch import prefetch
from relightlab.training.signals import Signals, interruption
from relightlab.training.stages import Stages
from relightlab.training.step import TrainingStep


@dataclass
class Progress:
    """How far a run is. It is saved with each checkpoint."""

    step: int = 0
    stage: int = 0
    #: Spent on steps, without checks and saving.
    seconds: float = 0.0
    best_step: int = 0
    best_score: float | None = None
    #: Each loss, and the seconds, of the steps since the log's last line.
    unlogged: dict[str, list[float]] = field(default_factory=dict)


class Trainer:
    """Trains the stages in a run folder, from its newest checkpoint if it has one. Steps count on through them."""

    def __init__(self, stages: Stages, run: Run, signals: Signals) -> None:
        self.stages, self.run, self.signals, self.processes = stages, run, signals, stages.last.processes
        self.hook = stages.last.registry.manager.hook
        state = self.processes.on_main(lambda: load_checkpoint(run))
        self.progress = Progress(**state["progress"]) if state else Progress()
        #: The step of the newest whole checkpoint, or 0.
        self.saved_step = self.progress.step
        self.best: dict[str, Tensor]
        self._enter()
        if state is not None:
            self.setup.model.load_state_dict(state["model"])
            self.setup.objective.restore(state["losses"])
            # A checkpoint of format 1 has none for the losses' weights.
            for optimizer, saved in zip(self.training_step.optimizers, state["optimizers"], strict=False):
                optimizer.load_state_dict(saved)
            self.best = state["best"]
        elif not self.setup.initialised:
            self.setup.initialise()
        self.processes.on_main(lambda: truncate_log(run, state["log_length"] if state else 0))

    def _enter(self) -> None:
        *before, (self.name, self.setup) = list(self.stages.setups.items())[: self.progress.stage + 1]
        self.first_step = sum(setup.steps for _, setup in before)
        self.settings = self.setup.experiment.train
        self.training_step = TrainingStep(self.setup)
        self.best = {}
        #: Until there are best weights: a recent step whose losses were finite, and its weights.
        self._sound: tuple[int, dict[str, Tensor]] | None = None

    def train(self) -> None:
        """Take the remaining steps, then leave the best weights in the last stage's model and the run folder."""
        self._train_stage()
        while self.setup is not self.stages.last:
            before = self.setup
            self.progress.stage += 1
            self.progress.best_step, self.progress.best_score = self.progress.step, None
            self._enter()
            self.setup.initialise(before)
            self._train_stage()
        self._publish(self.setup.model.state_dict())

    def _train_stage(self) -> None:
        steps, first, state = self.setup.steps, self.first_step, self.progress
        checks = min(self.settings.validations, steps)
        check_steps = {first + steps * (i + 1) // checks for i in range(checks)}
        saved_at = started = time.perf_counter()
        with (
            self.signals.held(),
            progress(f"Training {self.name}".strip(), steps, state.step - first) as advance,
            prefetch(self.setup, range(state.step, first + steps)) as batches,
        ):
            for pieces in batches:
                total, signal = self._step(pieces, started)
                if state.step % self.settings.log_every == 0 or state.step == first + steps:
                    self._log()
                if state.step in check_steps:
                    self._validate()
                is_due = time.perf_counter() - saved_at >= self.settings.checkpoint_seconds
                if signal or is_due or state.step in check_steps:
                    self._save()
                    saved_at = time.perf_counter()
                if signal:
                    self.processes.all_gather(None)  # a launcher kills all as soon as one has left
                    raise interruption(signal)
                best = f"  val {self.settings.select} {state.best_score:.4f}" if state.best_score else ""
                advance(note=f"loss {total:.4f}{best}")
                started = time.perf_counter()
        if self.best:
            self.setup.model.load_state_dict(self.best)

    def _step(self, pieces: list[Batch], started: float) -> tuple[float, int]:
        """Returns the total loss, and any signal that asks to stop."""
        setup, state = self.setup, self.progress
        losses, signal = self.training_step.measure(state.step, pieces, self.signals.pending)
        if fault := self.training_step.fault(losses):
            raise RelightError(
                f"{fault} at step {state.step + 1}.{self._keep_good_weights()} Try a lower optimizer.lr."
            )
        if not self.best and (self._sound is None or state.step % self.settings.log_every == 0):
            self._sound = state.step, self._weights()
        self.training_step.update(
            lr_factor(state.step - self.first_step, setup.steps, setup.experiment.optimizer)
        )
        seconds = time.perf_counter() - started
        for name, value in losses.items():
            state.unlogged.setdefault(f"loss/{name}", []).append(value)
        state.unlogged.setdefault("seconds", []).append(seconds)
        state.step += 1
        state.seconds += seconds
        return losses["total"], signal

    def _keep_good_weights(self) -> str:
        """A sentence that says which weights the run folder is left with."""
        if self.setup is not self.stages.last or not (self.best or self._sound):
            return f" The checkpoint of step {self.saved_step} is kept." if self.saved_step else ""
        step, weights = self._sound if self._sound and not self.best else (self.progress.best_step, self.best)
        self.processes.on_main(lambda: self._publish(weights))
        return f" The {'best' if self.best else 'last good'} weights, of step {step}, are kept."

    def _log(self) -> None:
        values = {name: sum(series) / len(series) for name, series in self.progress.unlogged.items()}
        values["speed/samples_per_second"] = self.settings.batch_size / values.pop("seconds")
        values["lr"] = self.training_step.optimizers[0].param_groups[0]["lr"]
        self.progress.unlogged = {}
        if self.processes.is_main:
            self.hook.relightlab_step(run=self.run, step=self.progress.step, values=values)

    def _validate(self) -> None:
        setup, state = self.setup, self.progress
        self.processes.broadcast(
            setup.model.state_dict().values()
        )  # each process has batch statistics of its own
        scores = setup.checker.score(setup.training_data, "val", self.settings.validation_pairs)
        score = scores.means[self.settings.select]
        sign = -1 if setup.checker.metrics[self.settings.select].loss.higher_is_better else 1
        better = state.best_score is None or sign * score < sign * state.best_score
        if math.isfinite(score) and (better or self.settings.overfit):
            state.best_score, state.best_step, self.best = score, state.step, self._weights()
            self._publish(self.best)
        if self.processes.is_main:
            panels = sample_panels(setup.model, setup.training_data, "val", self.processes.device)
            self.hook.relightlab_evaluation(
                run=self.run, step=state.step, split="val", scores=scores.means, panels=panels, final=False
            )

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.to("cpu", copy=True) for name, value in self.setup.model.state_dict().items()}

    def _publish(self, weights: dict[str, Tensor]) -> None:
        # An earlier stage's model is not the one that config.yaml describes.
        if self.processes.is_main and self.setup is self.stages.last:
            self.run.save_weights(weights)

    def _save(self) -> None:
        if self.processes.is_main:
            state = {
                "model": self.setup.model.state_dict(),
                "losses": self.setup.objective.checkpoint(),
                "optimizers": [optimizer.state_dict() for optimizer in self.training_step.optimizers],
                "best": self.best,
                "progress": asdict(self.progress),
                "log_length": log_length(self.run),
            }
            save_checkpoint(self.run, self.progress.step, state)
        self.saved_step = self.progress.step
