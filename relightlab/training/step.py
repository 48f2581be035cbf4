"""One optimiser step: the gradients of a batch, added up over its pieces and the processes, and the update."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from relightlab.data.pairs import Batch
from relightlab.data.rng import step_seeds
from relightlab.interfaces.layers import Layers
from relightlab.rng import seed_all
from relightlab.training.optimizers import make_optimizers
from relightlab.training.setup import Setup


class TrainingStep:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        #: The model's. Losses that own a network have theirs in the objective.
        self.optimizers = make_optimizers(setup.model, setup.experiment.optimizer, setup.precision)
        if weights := setup.objective.weights:
            settings = setup.experiment.optimizer
            group = {"params": weights, "peak_lr": settings.lr}
            self.optimizers.append(torch.optim.AdamW([group], betas=settings.betas, weight_decay=0))
        self._every = [*self.optimizers, *setup.objective.optimizers.values()]
        self._weights = _weights_of(self.optimizers)
        self._losses = torch.compile(self._forward) if setup.experiment.train.compile else self._forward

    def measure(self, step: int, batches: Sequence[Batch], signal: int = 0) -> tuple[dict[str, float], int]:
        """Leave the whole batch's gradients in the weights, from the `batches` of this process's pieces.

        Returns each loss, and the highest `signal` of any process, so that all can stop at one step.
        """
        setup, objective = self.setup, self.setup.objective
        if not setup.model.training:
            setup.model.train()
        for optimizer in self._every:
            optimizer.zero_grad()
        sums = []
        for places, batch in zip(setup.pieces, batches, strict=True):
            # Dropout then needs no saved state.
            seed_all(step_seeds(setup.experiment.seed, step, places, stream=1)[0])
            share = len(places) / setup.experiment.train.batch_size
            with setup.autocast():
                layers, losses = self._losses(batch.inputs, batch.guidance)
            (share * losses["total"]).backward(inputs=self._weights)
            with setup.autocast():
                own_losses = objective.own_losses(layers, batch.guidance)
            for name, loss in own_losses.items():
                (share * loss).backward(inputs=_weights_of([objective.optimizers[name]]))
                losses[f"{name}_own"] = loss
            sums.append(share * torch.stack([loss.detach().float() for loss in losses.values()]))
        values = torch.stack(sums).sum(0)
        signals = values.new_tensor(
            [signal * (rank == setup.processes.rank) for rank in range(setup.processes.size)]
        )
        totals = setup.processes.all_reduce(torch.cat([values, signals]), _weights_of(self._every)).tolist()
        return dict(zip(losses, totals, strict=False)), round(max(totals[len(values) :]))

    def fault(self, losses: dict[str, float]) -> str | None:
        """What is not finite after `measure`, if anything."""
        for name, value in losses.items():
            if not math.isfinite(value):
                return f"The loss `{name}` is {value}"
        gradients = [weight.grad for weight in _weights_of(self._every) if weight.grad is not None]
        if not torch.stack([gradient.sum() for gradient in gradients]).isfinite().all():
            return f"The gradient of the losses ({', '.join(self.setup.objective.terms)}) is not finite"
        return None

    def update(self, rate: float) -> None:
        """`rate` is the share of the model's peak learning rates."""
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * rate
        for optimizer in self._every:
            optimizer.step()

    def _forward(self, inputs: Layers, guidance: Layers) -> tuple[Layers, dict[str, Tensor]]:
        layers = self.setup.model(inputs, guidance)
        return layers, self.setup.objective(layers, guidance)


def _weights_of(optimizers: Iterable[torch.optim.Optimizer]) -> list[Tensor]:
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    return [weight for group in groups for weight in group["params"] if weight.requires_grad]
