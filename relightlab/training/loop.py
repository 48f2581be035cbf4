"""The training loop. It knows no method: it steps, checks validation, keeps the best weights and saves."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from torch import Tensor

from relightlab.console import progress
from relightlab.errors import Diverged
from relightlab.evaluation.images import PairImages
from relightlab.runs.checkpoints import load_checkpoint, save_checkpoint
from relightlab.runs.folder import Run
from relightlab.runs.log import log_length, truncate_log
from relightlab.training.loading import MicroBatches
from relightlab.training.signals import Signals, interruption
from relightlab.training.stage import Stage
from relightlab.training.step import TrainingStep
from relightlab.utils.distributed import current_processes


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

    def __init__(self, stages: Sequence[Stage], run: Run, hook: Any, is_initialised: bool) -> None:
        self.stages, self.run, self.hook = stages, run, hook
        self.signals, self.processes = Signals(), current_processes()
        state = self.processes.on_main(lambda: load_checkpoint(run))
        self.progress = Progress(**state["progress"]) if state else Progress()
        #: The step of the newest whole checkpoint, or 0.
        self.saved_step = self.progress.step
        if state is not None:
            stages[self.progress.stage].model.load_state_dict(state["model"])
        elif not is_initialised:
            stages[0].initialise()
        self._enter_stage()
        if state is not None:
            self._restore(state)
        self.processes.on_main(lambda: truncate_log(run, state["log_length"] if state else 0))

    def train(self) -> None:
        """Take the remaining steps, then leave the best weights in the last stage's model and the run folder."""
        self._train_stage()
        for stage in self.stages[self.progress.stage + 1 :]:
            stage.initialise(self.stage)
            self.progress.stage += 1
            self.progress.best_step, self.progress.best_score = self.progress.step, None
            self._enter_stage()
            self._train_stage()
        self._publish(self.stage.model.state_dict())

    def _enter_stage(self) -> None:
        *before, self.stage = self.stages[: self.progress.stage + 1]
        self.first_step, self.settings = sum(stage.steps for stage in before), self.stage.settings
        self.step = TrainingStep(self.stage)
        self.best: dict[str, Tensor] = {}
        #: Until there are best weights: a recent step whose losses were finite, and its weights.
        self._sound: tuple[int, dict[str, Tensor]] | None = None
        frozen = (item for item in self.stage.model.named_parameters() if not item[1].requires_grad)
        self._frozen = {name: weight.detach().to("cpu", copy=True) for name, weight in frozen}

    def _train_stage(self) -> None:
        steps, first, state = self.stage.steps, self.first_step, self.progress
        checks = self.settings.validations
        saved_at = started = time.perf_counter()
        with (
            self.signals.held(),
            self.stage.loading(range(state.step, first + steps)) as batches,
            progress(f"Training {self.stage.name}".strip(), steps, state.step - first) as advance,
        ):
            for micro_batches in batches:
                total, signal = self._step(micro_batches, started)
                if state.step % self.settings.log_every == 0 or state.step == first + steps:
                    self._log()
                # After step ⌊steps · i / checks⌋, for each i up to `checks`.
                if is_check := (first - state.step) * checks % steps < checks:
                    self._validate()
                is_due = time.perf_counter() - saved_at >= self.settings.checkpoint_seconds
                if signal or is_due or is_check:
                    self._save()
                    saved_at = time.perf_counter()
                if signal:
                    self.processes.all_gather(None)  # a launcher kills all as soon as one has left
                    raise interruption(signal)
                best = f"  val {self.settings.select} {state.best_score:.4f}" if state.best_score else ""
                advance(note=f"loss {total:.4f}{best}")
                started = time.perf_counter()
        if self.best:
            self.stage.model.load_state_dict(self.best)

    def _step(self, micro_batches: MicroBatches, started: float) -> tuple[float, int]:
        """Take one step. Return the total loss, and any signal that asks to stop."""
        state, done = self.progress, self.progress.step - self.first_step
        losses, signal = self.step.backward(
            state.step, done / self.stage.steps, micro_batches, self.signals.pending
        )
        if fault := self.step.fault(losses):
            raise Diverged(
                f"{fault} at step {state.step + 1}.{self._keep_good_weights()} Try a lower optimizer.lr."
            )
        if not self.best and (self._sound is None or state.step % self.settings.log_every == 0):
            weights = self.step.average or self.stage.model.state_dict()
            self._sound = state.step, {name: value.clone() for name, value in weights.items()}
        self.step.update(done)
        seconds = time.perf_counter() - started
        for name, value in losses.items():
            state.unlogged.setdefault(f"loss/{name}", []).append(value)
        state.unlogged.setdefault("seconds", []).append(seconds)
        state.step += 1
        state.seconds += seconds
        return losses["total"], signal

    def _keep_good_weights(self) -> str:
        """Save the last usable weights, and return a sentence that says which they are."""
        if self.stage is not self.stages[-1] or not (self.best or self._sound):
            return f" The checkpoint of step {self.saved_step} is kept." if self.saved_step else ""
        step, weights = self._sound or (self.progress.best_step, self.best)
        self.processes.on_main(lambda: self._publish(weights))
        return f" The {'best' if self.best else 'last good'} weights, of step {step}, are kept."

    def _log(self) -> None:
        values = {name: sum(series) / len(series) for name, series in self.progress.unlogged.items()}
        values["speed/samples_per_second"] = self.settings.batch_size / values.pop("seconds")
        values["lr"] = self.step.optimizers[0].param_groups[0]["lr"]
        self.progress.unlogged = {}
        if self.processes.is_main:
            self.hook.relightlab_step(run=self.run, step=self.progress.step, values=values)

    def _validate(self) -> None:
        """Validate, and keep the best weights. With `train.ema` those are the EMA weights, not the trained ones."""
        model, validator, state = self.stage.model, self.stage.validator, self.progress
        # Each rank has batch statistics of its own.
        self.processes.broadcast([*model.state_dict().values(), *self.step.average.values()])
        if training := self.step.average and _on_cpu(model.state_dict()):
            model.load_state_dict(self.step.average)
        scores = validator.score(self.stage.data, "val", self.settings.validation_pairs).means
        score = scores[self.settings.select]
        sign = -1 if validator.metrics[self.settings.select].loss.higher_is_better else 1
        better = state.best_score is None or sign * score < sign * state.best_score
        if math.isfinite(score) and (better or self.settings.overfit):
            state.best_score, state.best_step, self.best = score, state.step, _on_cpu(model.state_dict())
            self._sound = None
            self._publish(self.best)
        if self.processes.is_main:
            panels = PairImages(model, self.stage.data, self.processes.device).panels("val")
            self.hook.relightlab_evaluation(
                run=self.run, step=state.step, split="val", scores=scores, panels=panels, final=False
            )
        if training:
            model.load_state_dict(training)

    def _publish(self, weights: dict[str, Tensor]) -> None:
        # An earlier stage's model is not the one that config.yaml describes.
        if self.processes.is_main and self.stage is self.stages[-1]:
            self.run.save_weights(weights)

    def _save(self) -> None:
        if self.processes.is_main:
            state = {
                "model": self.stage.model.state_dict(),
                "average": self.step.average,
                "best": self.best,
                "losses": self.stage.objective.checkpoint(),
                "optimizers": [optimizer.state_dict() for optimizer in self.step.optimizers],
                "progress": asdict(self.progress),
                "log_length": log_length(self.run),
            }
            save_checkpoint(self.run, state, self._frozen)
        self.saved_step = self.progress.step

    def _restore(self, state: dict[str, Any]) -> None:
        self.stage.objective.restore(state["losses"])
        # An optimiser of which the checkpoint has no state starts afresh.
        for optimizer, saved in zip(self.step.optimizers, state["optimizers"], strict=False):
            optimizer.load_state_dict(saved)
        self.step.average = {
            name: value.to(self.processes.device, copy=True) for name, value in state["average"].items()
        }
        self.best = state["best"]
        self._frozen = {name: state["model"][name] for name in state["frozen"]}


def _on_cpu(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in weights.items()}
