"""The training step: a batch's gradients, accumulated over micro-batches and ranks, and the update."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from relightlab.config.schema import Choice
from relightlab.data.pairs import Batch
from relightlab.data.rng import step_seeds
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.optimizer import OptimizerSettings
from relightlab.model import Model
from relightlab.training.stage import Stage
from relightlab.utils.rng import seed_all


class TrainingStep:
    def __init__(self, stage: Stage) -> None:
        self.stage, objective = stage, stage.objective
        #: The model's optimisers. Losses that own a network have theirs in the objective.
        self.optimizers = make_optimizers(stage.optimizer, stage.model, stage.precision, objective.weights)
        self._every = [*self.optimizers, *objective.optimizers.values()]
        self._weights = _weights_of(self.optimizers)
        self._forward = torch.compile(self._losses) if stage.settings.compile else self._losses
        #: The number of pairs in a step that each loss is a mean over.
        self._pairs = {
            loss: sum(
                len(stage.sources[name].places) for name, losses in objective.on.items() if loss in losses
            )
            for loss in objective.terms
        }
        #: With `train.ema`, the exponential moving average (EMA) of the weights.
        self.average: dict[str, Tensor] = {}
        #: The norm of the last gradient, summed over the ranks.
        self._norm = 0.0

    def backward(
        self, step: int, done: float, micro_batches: Sequence[dict[str, Batch]], signal: int = 0
    ) -> tuple[dict[str, float], int]:
        """Leave the whole batch's gradients in the weights, when this share of the stage's steps is `done`.

        Returns the losses to log, and the highest `signal` of any rank, so that all can stop at one step.
        """
        stage, objective, processes = self.stage, self.stage.objective, self.stage.processes
        if not stage.model.training:
            stage.model.train()
        for optimizer in self._every:
            optimizer.zero_grad()
        factors, zero = objective.factors(done), torch.zeros((), device=processes.device)
        sums = {
            (source, loss, is_own): zero
            for source, losses in objective.on.items()
            for loss in losses
            for is_own in {False, loss in objective.optimizers}
        }
        for places, batches in zip(stage.micro_batches, micro_batches, strict=True):
            seed_all(step_seeds(stage.seed, step, places, stream=1)[0])  # dropout then needs no saved state
            with stage.autocast():
                layers, losses = self._forward(batches)
            total = sum(
                (factors[loss] / self._pairs[loss] * value for (_, loss), value in losses.items()), zero
            )
            if total.requires_grad:
                total.backward(inputs=self._weights)
            for (source, loss), value in losses.items():
                sums[source, loss, False] = sums[source, loss, False] + value.detach()
            for source, batch in batches.items():
                with stage.autocast():
                    own_losses = objective.own_losses(layers[source], batch.guidance, source)
                for loss, value in own_losses.items():
                    weights = _weights_of([objective.optimizers[loss]])
                    (len(batch) / self._pairs[loss] * value).backward(inputs=weights)
                    sums[source, loss, True] = sums[source, loss, True] + len(batch) * value.detach().float()
        weights = _weights_of(self._every)
        norm = torch.nn.utils.get_total_norm([zero, *(w.grad for w in weights if w.grad is not None)])
        signals = (zero + signal * (rank == processes.rank) for rank in range(processes.size))
        # The step's one wait for the device.
        self._norm, *totals = processes.all_reduce(
            torch.stack([norm.float(), *sums.values(), *signals]), weights
        )
        return self._means(dict(zip(sums, totals, strict=False)), factors), round(max(totals[len(sums) :]))

    def fault(self, losses: dict[str, float]) -> str | None:
        """Say what is not finite after `backward`, if anything."""
        for name, value in losses.items():
            if not math.isfinite(value):
                return f"The loss `{name}` is {value}"
        if not math.isfinite(self._norm):
            return f"The gradient of the losses ({', '.join(self.stage.objective.terms)}) is not finite"
        return None

    def update(self, step: int) -> None:
        """Take the step that follows `step` finished ones of this stage."""
        stage = self.stage
        if stage.settings.clip:
            torch.nn.utils.clip_grad_norm_(self._weights, stage.settings.clip)
        for group in (group for optimizer in self.optimizers for group in optimizer.param_groups):
            group["lr"] = group["peak_lr"] * lr_factor(step, stage.steps, stage.optimizer.config)
        for optimizer in self._every:
            optimizer.step()
        if decay := stage.settings.ema:
            # Corrected for its start, as Adam's moments are: the untrained weights have no share in it.
            share = (1 - decay) / (1 - decay ** (step + 1))
            for name, value in stage.model.state_dict().items():
                if name in self.average and value.is_floating_point():
                    self.average[name].lerp_(value, share)
                else:
                    self.average[name] = value.clone()

    def _losses(self, batches: dict[str, Batch]) -> tuple[dict[str, Layers], dict[tuple[str, str], Tensor]]:
        """Return each source's layers, and the sum of each of its losses over these pairs."""
        layers = self.stage.forward(batches)
        return layers, {
            (source, loss): len(batch) * value
            for source, batch in batches.items()
            for loss, value in self.stage.objective(layers[source], batch.guidance, source).items()
        }

    def _means(self, sums: dict[tuple[str, str, bool], float], factors: dict[str, float]) -> dict[str, float]:
        """Return each loss's mean and their `total`; with `train.sources`, also as SOURCE/LOSS and SOURCE/total."""
        means: dict[str, float] = {}
        for (source, loss, is_own), value in sums.items():
            scopes = {"": self._pairs[loss], f"{source}/": len(self.stage.sources[source].places)}
            for prefix in ("", f"{source}/") if source else ("",):
                shares = {f"{loss}_own": 1.0} if is_own else {loss: 1.0, "total": factors[loss]}
                for name, factor in shares.items():
                    means[prefix + name] = means.get(prefix + name, 0.0) + factor * value / scopes[prefix]
        return dict(sorted(means.items(), key=lambda item: item[0].endswith("total")))


def make_optimizers(
    choice: Choice, model: Model, precision: str, loss_weights: Sequence[Tensor] = ()
) -> list[torch.optim.Optimizer]:
    """Make the optimisers, which together hold every trainable weight. Each group's `peak_lr` is its part's rate."""
    settings, groups = choice.config, []
    for is_kernel in (False, True):
        for part in model.parts.values():
            if weights := [w for w in part.parameters() if w.requires_grad and (w.dim() > 1) == is_kernel]:
                lr = settings.lr if part.config.lr is None else part.config.lr
                groups.append(
                    {"params": weights, "lr": lr, "weight_decay": settings.weight_decay * is_kernel}
                )
    maker = choice.create()
    maker.dtype = getattr(torch, precision)
    made = maker.create(groups, model) if groups else []
    optimizers = made if isinstance(made, list) else [made]
    if loss_weights:
        optimizers.append(torch.optim.AdamW(loss_weights, settings.lr, settings.betas, weight_decay=0))
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        group["peak_lr"] = group["lr"]
    return optimizers


def lr_factor(step: int, steps: int, settings: OptimizerSettings) -> float:
    """Return the share of the peak learning rate for the step that follows `step` finished ones."""
    warmup = settings.warmup * steps
    if step + 1 < warmup:
        return (step + 1) / warmup
    done = max(0.0, step - warmup) / max(1.0, steps - warmup)
    shapes = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1.0}
    return shapes[settings.schedule]


def _weights_of(optimizers: Iterable[torch.optim.Optimizer]) -> list[Tensor]:
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    return [weight for group in groups for weight in group["params"] if weight.requires_grad]
