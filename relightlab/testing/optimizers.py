"""The contract of an Optimizer."""

from collections import Counter

import torch

from relightlab.model import Model
from relightlab.physics import direction
from relightlab.testing.cases import SIZE
from relightlab.testing.checker import Checker, allclose, saved_and_loaded
from relightlab.testing.models import whole_model
from relightlab.training.step import make_optimizers

_STEPS = 5
Optimizers = list[torch.optim.Optimizer]


def check_optimizer(checker: Checker) -> None:
    for precision in ("bfloat16", "float32"):
        with checker.case(f"in {_STEPS} steps in {precision}"):
            model, optimizers = _create(checker, precision)
            losses = [_step(model, optimizers) for _ in range(_STEPS)]
            checker.require_finite(model.state_dict(), "a weight")
            checker.require(min(losses) < losses[0], "the loss does not fall. Check its sign and its lr.")
    with checker.case("after saving and loading"):
        resumed, others = _create(checker, "float32")
        resumed.load_state_dict(model.state_dict())
        for optimizer, other in zip(optimizers, others, strict=True):
            other.load_state_dict(saved_and_loaded(optimizer.state_dict()))
        _step(model, optimizers)
        _step(resumed, others)
        checker.require(
            allclose(model.state_dict(), resumed.state_dict()),
            "its next step differs, so a resumed run would too. Keep all that it remembers in `state`.",
        )
    with checker.case("at a learning rate of 0"):
        model, optimizers = _create(checker, "float32")
        before = saved_and_loaded(model.state_dict())
        for group in (group for optimizer in optimizers for group in optimizer.param_groups):
            group["lr"] = 0.0
        _step(model, optimizers)
        checker.require(
            allclose(before, model.state_dict()),
            'the weights move, so no schedule would work. Read each group\'s "lr" at every step.',
        )


def _create(checker: Checker, precision: str) -> tuple[Model, Optimizers]:
    torch.manual_seed(0)
    model = whole_model([], SIZE[0])
    optimizers = make_optimizers(checker.choice(), model, precision)
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    held = Counter(weight for group in groups for weight in group["params"])
    for name, weight in model.named_parameters():
        checker.require(
            held[weight] == 1, f"{held[weight]} optimisers hold `{name}`. Give each weight to one."
        )
    return model, optimizers


def _step(model: Model, optimizers: Optimizers) -> float:
    """Take one step towards black images. As in a run, the seed is the step's own."""
    torch.manual_seed(0)
    light = direction(20, 10).expand(2, 3)
    inputs = {"source_image": torch.rand(2, 3, *SIZE), "source_light": light, "target_light": light}
    loss = model.forward_train(inputs, {})["image"].square().mean()
    model.zero_grad()
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
    return loss.item()
