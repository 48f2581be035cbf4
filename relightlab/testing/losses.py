"""The contract of a Loss and a GeneralLoss."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from relightlab.interfaces.methods import GeneralLoss, Loss, LossBase
from relightlab.model.objective.terms import LossTerm
from relightlab.testing.cases import EVAL, SIZE, TRAIN, Case, Size
from relightlab.testing.checker import Checker, DeclaredLayers, allclose, saved_and_loaded
from relightlab.testing.harness import Harness, with_mask
from relightlab.testing.models import PartialModel

_EDGE_CASES = (
    Case("on a perfect prediction", noise=0),
    Case("without a mask", mask="absent"),
    Case("under an empty mask", mask="empty"),
)


def check_loss(checker: Checker, harness: Harness, differentiable: bool) -> None:
    build = cache(partial(_build, checker, harness))
    for case in (*harness.cases, *_EDGE_CASES):
        with checker.case(case.name):
            reached = _gradients(checker, harness, build(case.built_for, case.optional), case)
            checker.require(
                case != TRAIN or not differentiable or any(gradient.any() for gradient in reached.values()),
                "no gradient reaches the prediction. If it is only a metric, pass differentiable=False.",
            )
    loss = build(SIZE, True)
    with checker.case("as a metric"):
        _check_metric(checker, harness, loss)
    if isinstance(loss, GeneralLoss):
        with checker.case("in training its own network"):
            _check_own_training(checker, harness, loss)
    with checker.case("after saving and loading"):
        _check_resuming(checker, harness, loss)


def _build(checker: Checker, harness: Harness, size: Size, optional: bool, loaded: bool = False) -> Any:
    """Return a loss as a new run makes it or, if it is to be `loaded`, without `prepare`."""
    specs, uses_model = harness.layer_specs(optional), getattr(checker.component, "uses_model", False)
    model = harness.whole_model(size) if uses_model else PartialModel(specs, size[0])
    torch.manual_seed(0)  # a resumed run has the seed that it began with
    with checker.case(f"in build() for {size[0]} px"):
        loss = LossTerm(checker.component.name, checker.choice(), model, specs).loss
        checker.require(
            not {*loss.parameters()} & {*model.parameters()},
            "it holds weights of the model, which would be saved and trained twice. Reach them through `self.model`.",
        )
    if not loaded:
        with checker.case("in prepare()"):
            loss.prepare(harness.captures(size))
    return loss


def _arguments(harness: Harness, loss: LossBase, case: Case) -> tuple[Any, ...]:
    """Return the predicted layers, which have the case's noise, and what they are compared with."""
    layers, guidance = harness.sample(case)
    predicted = {
        name: value + case.noise * torch.rand(value.shape, generator=torch.Generator().manual_seed(0))
        if torch.is_tensor(value) and value.requires_grad
        else value
        for name, value in layers.items()
    }
    if isinstance(loss, GeneralLoss):
        known = with_mask(guidance, loss.needs_guidance, case)
        return DeclaredLayers(predicted, loss), DeclaredLayers(known, loss, "`needs_guidance`")
    return (
        predicted[loss.config.layer],
        layers[loss.config.layer].detach() * (not case.black),
        with_mask(guidance, (), case).get("mask") if loss.spec.space == "image" else None,
    )


@contextmanager
def _mode(checker: Checker, loss: LossBase, training: bool) -> Iterator[None]:
    """Put the loss, and any model that it runs, into the mode of a step or of scoring."""
    loss.train(training)
    if not (isinstance(loss, GeneralLoss) and loss.uses_model):
        yield
        return
    modes = [module.training for module in loss.model.train(training).modules()]
    with loss.model.in_loss():
        yield
    checker.require(
        modes == [module.training for module in loss.model.modules()],
        "it leaves the model in another mode. After eval() or train(), switch back.",
    )


def _run(checker: Checker, loss: LossBase, case: Case, *arguments: Any) -> Tensor:
    with _mode(checker, loss, case.training):
        values = checker.forward(loss, case, *arguments)
    shape = tuple(values.shape) if torch.is_tensor(values) else type(values).__name__
    checker.require(
        shape == (len(case.pairs),),
        f"it must return one value per sample, ({len(case.pairs)},), but returned {shape}.",
    )
    checker.require_finite(values, "its value")
    return values


def _gradients(checker: Checker, harness: Harness, loss: LossBase, case: Case) -> dict[str, Tensor]:
    """Return the gradients of the layers, and of the weights of a model that it runs."""
    arguments = _arguments(harness, loss, case)
    sources = arguments[0] if isinstance(loss, GeneralLoss) else {loss.config.layer: arguments[0]}
    if isinstance(loss, GeneralLoss) and loss.uses_model:
        sources = sources | dict(loss.model.named_parameters())
    return checker.gradients(_run(checker, loss, case, *arguments), sources)


def _check_metric(checker: Checker, harness: Harness, loss: LossBase) -> None:
    def value(**changes: Any) -> Tensor:
        return _run(checker, loss, EVAL, *_arguments(harness, loss, replace(EVAL, **changes)))

    usual = value()
    checker.require_repeated(usual, value())
    checker.require(
        harness.is_training_only or allclose(usual[0], value(pairs=(0, 2))[0]),
        "a sample's value depends on the rest of its batch. Keep the batch axis out of sums and means.",
    )
    if not isinstance(loss, Loss):
        return
    gain = (value(noise=0) - usual).sum() * (1 if loss.higher_is_better else -1)
    checker.require(
        gain >= 0,
        f"a noisy prediction scores better than a perfect one. Set higher_is_better = {not loss.higher_is_better}.",
    )
    if loss.spec.space == "image":
        prediction, target, _ = _arguments(harness, loss, EVAL)
        left = (torch.arange(SIZE[1]) < SIZE[1] // 2).float().expand(len(target), 1, *SIZE)
        half_wrong = target + left * (prediction + 0.5 - target)
        checker.require(
            not torch.equal(
                *(_run(checker, loss, EVAL, half_wrong, target, mask) for mask in (left, 1 - left))
            ),
            "it ignores the mask. Average with relightlab.nn.masked_mean(values, mask).",
        )


def _check_own_training(checker: Checker, harness: Harness, loss: GeneralLoss) -> None:
    if (optimizer := loss.make_optimizer()) is None:
        return
    layers, guidance = _arguments(harness, loss, TRAIN)
    with _mode(checker, loss, True):
        value = loss.own_loss({name: layer.detach() for name, layer in layers.items()}, guidance)
    checker.require(
        value.numel() == 1 and value.requires_grad, "own_loss() must return a scalar with a gradient."
    )
    value.backward()
    gradients = [weight.grad for group in optimizer.param_groups for weight in group["params"]]
    checker.require(
        any(gradient is not None for gradient in gradients), "no gradient reaches its optimiser's weights."
    )
    checker.require_finite([value, gradients], "own_loss() or its gradient")
    optimizer.step()


def _check_resuming(checker: Checker, harness: Harness, loss: LossBase) -> None:
    resumed = _build(checker, harness, SIZE, optional=True, loaded=True)
    resumed.load_state_dict(saved_and_loaded(loss.state_dict()))
    if isinstance(loss, GeneralLoss) and loss.uses_model:
        resumed.model.load_state_dict(loss.model.state_dict())
    checker.require(
        allclose(*(_run(checker, one, EVAL, *_arguments(harness, one, EVAL)) for one in (loss, resumed))),
        "its value differs, so a resumed run would too. Keep what prepare() or training sets in parameters or buffers.",
    )
