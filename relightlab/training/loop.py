"""The training loop. It knows no method: it steps, checks validation, keeps the best weights and saves."""

import math
import time
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor

from relightlab.console import progress
from relightlab.data.pairs import step_seed
from relightlab.errors import RelightError
from relightlab.evaluation.pictures import sample_panels
from relightlab.tracking.local import log_length, truncate_log
from relightlab.training.checkpoints import load_checkpoint, save_checkpoint
from relightlab.training.folder import Run
from relightlab.training.optimizers import lr_factor, make_optimizers
from relightlab.training.stages import Stages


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

    def __init__(self, stages: Stages, run: Run) -> None:
        self.stages, self.run = stages, run
        self.hook = stages.last.registry.manager.hook
        state = load_checkpoint(run)
        self.progress = Progress(**state["progress"]) if state else Progress()
        self._enter()
        if state is not None:
            self.setup.model.load_state_dict(state["model"])
            self.setup.objective.restore(state["losses"])
            for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
                optimizer.load_state_dict(saved)
            self.best = state["best"]
        elif not self.setup.initialised:
            self.setup.initialise()
        truncate_log(run, state["log_length"] if state else 0)

    def _enter(self) -> None:
        *before, (self.name, self.setup) = list(self.stages.setups.items())[: self.progress.stage + 1]
        self.first_step = sum(setup.steps for _, setup in before)
        self.settings = self.setup.experiment.train
        self.optimizers = make_optimizers(
            self.setup.model, self.setup.experiment.optimizer, self.setup.precision
        )
        self.best: dict[str, Tensor] = {}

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
        self.run.save_weights(self.setup.model.state_dict())

    def _train_stage(self) -> None:
        steps, first = self.setup.steps, self.first_step
        checks = min(self.settings.validations, steps)
        check_steps = {first + steps * (i + 1) // checks for i in range(checks)}
        saved_at = time.monotonic()
        with progress(f"Training {self.name}".strip(), steps, self.progress.step - first) as advance:
            while self.progress.step < first + steps:
                total = self._step()
                step = self.progress.step
                if step % self.settings.log_every == 0 or step == first + steps:
                    self._log()
                if step in check_steps:
                    self._validate()
                if step in check_steps or time.monotonic() - saved_at >= self.settings.checkpoint_seconds:
                    self._save()
                    saved_at = time.monotonic()
                best = self.progress.best_score
                advance(
                    note=f"loss {total:.4f}" + (f"  val {self.settings.select} {best:.4f}" if best else "")
                )
        if self.best:
            self.setup.model.load_state_dict(self.best)

    def _step(self) -> float:
        setup, step, started = self.setup, self.progress.step, time.perf_counter()
        torch.manual_seed(
            step_seed(setup.experiment.seed, step, stream=1)
        )  # dropout then needs no saved state
        batch = setup.batch(0 if self.settings.overfit else step)
        factor = lr_factor(step - self.first_step, setup.steps, setup.experiment.optimizer)
        if not setup.model.training:
            setup.model.train()
        with setup.autocast():
            layers = setup.model(batch.inputs, batch.guidance)
            losses = setup.objective(layers, batch.guidance)
        values = dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))
        self._require_finite(values)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * factor
        self._descend(losses["total"], self.optimizers)
        with setup.autocast():
            own_losses = setup.objective.own_losses(layers, batch.guidance)
        for name, loss in own_losses.items():
            values[f"{name}_own"] = loss.item()
            self._descend(loss, [setup.objective.optimizers[name]])
        seconds = time.perf_counter() - started
        for name, value in (
            {f"loss/{name}": value for name, value in values.items()} | {"seconds": seconds}
        ).items():
            self.progress.unlogged.setdefault(name, []).append(value)
        self.progress.step += 1
        self.progress.seconds += seconds
        return values["total"]

    def _descend(self, loss: Tensor, optimizers: list[torch.optim.Optimizer]) -> None:
        for optimizer in optimizers:
            optimizer.zero_grad()
        self.setup.accelerator.backward(loss)
        for optimizer in optimizers:
            optimizer.step()

    def _require_finite(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                kept = (
                    f" The best weights so far, of step {self.progress.best_step}, are kept."
                    if self.best
                    else ""
                )
                raise RelightError(
                    f"The loss `{name}` is {value} at step {self.progress.step + 1}.{kept} Try a lower optimizer.lr."
                )

    def _log(self) -> None:
        values = {name: sum(series) / len(series) for name, series in self.progress.unlogged.items()}
        values["speed/samples_per_second"] = self.settings.batch_size / values.pop("seconds")
        values["lr"] = self.optimizers[0].param_groups[0]["lr"]
        self.progress.unlogged = {}
        self.hook.relightlab_step(run=self.run, step=self.progress.step, values=values)

    def _validate(self) -> None:
        setup, state = self.setup, self.progress
        scores = setup.checker.score(setup.training_data, "val", self.settings.validation_pairs)
        score = scores.means[self.settings.select]
        sign = -1 if setup.checker.metrics[self.settings.select].loss.higher_is_better else 1
        better = state.best_score is None or sign * score < sign * state.best_score
        if math.isfinite(score) and (better or self.settings.overfit):
            state.best_score, state.best_step = score, state.step
            self.best = {
                name: value.detach().cpu().clone() for name, value in setup.model.state_dict().items()
            }
            if (
                setup is self.stages.last
            ):  # an earlier stage's model is not the one that config.yaml describes
                self.run.save_weights(self.best)
        panels = sample_panels(setup.model, setup.training_data, "val", setup.accelerator.device)
        self.hook.relightlab_evaluation(
            run=self.run, step=state.step, split="val", scores=scores.means, panels=panels, final=False
        )

    def _save(self) -> None:
        state = {
            "model": self.setup.model.state_dict(),
            "losses": self.setup.objective.checkpoint(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "best": self.best,
            "progress": asdict(self.progress),
            "log_length": log_length(self.run),
        }
        save_checkpoint(self.run, self.progress.step, state)
