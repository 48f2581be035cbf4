"""The contract of a Loss and a GeneralLoss."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from relightlab.interfaces.methods import GeneralLoss, Loss, LossBase
from relightlab.model.objective.terms import LossTerm
from relightlab.testing.cases import CASES, EVAL, SIZE, TRAIN, Case
from relightlab.testing.checker import Checker, allclose, saved_and_loaded
from relightlab.testing.harness import Harness
from relightlab.testing.models import PartialModel

_NOISE = 0.05


def check_loss(checker: Checker, harness: Harness, differentiable: bool) -> None:
    losses = {size: _build(checker, harness, size) for size in sorted({case.built_for for case in CASES})}
    loss = losses[SIZE[0]]
    for case in CASES:
        with checker.case(case.name):
            reached = _check_case(checker, losses[case.built_for], case, *_arguments(harness, loss, case))
            checker.require(
                case != TRAIN or not differentiable or any(gradient.any() for gradient in reached.values()),
                "no gradient reaches the prediction. If it is only a metric, pass differentiable=False.",
            )
    mask = torch.zeros(len(TRAIN.pairs), 1, *SIZE)
    for name, change in (
        ("on a perfect prediction", {"noise": 0}),
        ("without a mask", {"mask": None}),
        ("under an empty mask", {"mask": mask}),
    ):
        with checker.case(name):
            _check_case(checker, loss, TRAIN, *_arguments(harness, loss, TRAIN, **change))
    if harness.dispensable:
        with checker.case(f"without its optional {', '.join(harness.dispensable)}"):
            bare, case = _build(checker, harness, SIZE[0], optional=False), replace(TRAIN, optional=False)
            _check_case(checker, bare, case, *_arguments(harness, bare, case))
    with checker.case("as a metric"):
        _check_metric(checker, harness, loss)
    if isinstance(loss, GeneralLoss):
        with checker.case("in training its own network"):
            _check_own_training(checker, harness, loss)
    with checker.case("after saving and loading"):
        _check_resuming(checker, harness, loss)


def _build(
    checker: Checker, harness: Harness, size: int, optional: bool = True, prepared: bool = True
) -> LossBase:
    specs, uses_model = harness.layer_specs(optional), getattr(checker.component, "uses_model", False)
    model = harness.whole_model(size) if uses_model else PartialModel(specs, size)
    torch.manual_seed(0)  # a resumed run has the seed that it began with
    with checker.case(f"in build() for {size} px"):
        loss = LossTerm(checker.component.name, checker.choice(), model, specs).loss
        checker.require(
            not {*loss.parameters()} & {*model.parameters()},
            "it holds weights of the model, which would be saved and trained twice. Reach them through `self.model`.",
        )
    if prepared:
        captures = harness.captures(size)
        with checker.case("in prepare()"):
            loss.prepare(captures)
    return loss


def _arguments(
    harness: Harness, loss: LossBase, case: Case, noise: float = _NOISE, **masks: Any
) -> tuple[Any, ...]:
    """The layers, which have an error of `noise`, and what they are compared with."""
    layers, guidance = harness.sample(case)
    mask = masks.get("mask", guidance.get("mask"))

    def predicted(name: str) -> Any:
        value = layers[name]
        if not (torch.is_tensor(value) and value.requires_grad):
            return value
        return value + noise * torch.rand(value.shape, generator=torch.Generator().manual_seed(0))

    if isinstance(loss, Loss):
        target = layers[loss.config.layer].detach()
        return (
            predicted(loss.config.layer),
            target * (not case.black),
            mask if loss.spec.space == "image" else None,
        )
    known = {name: guidance[name].clone() for name in harness.needs_guidance}
    return (
        {name: predicted(name) for name in harness.reads(case)},
        known | ({} if mask is None else {"mask": mask.clone()}),
    )


@contextmanager
def _mode(checker: Checker, loss: LossBase, training: bool) -> Iterator[None]:
    """The loss, and any model that it runs, as in a step or as in scoring."""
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
        values = checker.call(loss, case, *arguments)
    shape = tuple(values.shape) if torch.is_tensor(values) else type(values).__name__
    checker.require(
        shape == (len(case.pairs),),
        f"it must return one value per sample, ({len(case.pairs)},), but returned {shape}.",
    )
    checker.require_finite(values, "its value")
    return values


def _check_case(checker: Checker, loss: LossBase, case: Case, *arguments: Any) -> dict[str, Tensor]:
    """The gradients of the layers, and of the weights of a model that it runs."""
    sources = arguments[0] if isinstance(loss, GeneralLoss) else {loss.config.layer: arguments[0]}
    if isinstance(loss, GeneralLoss) and loss.uses_model:
        sources = sources | dict(loss.model.named_parameters())
    return checker.gradients(_run(checker, loss, case, *arguments), sources)


def _check_metric(checker: Checker, harness: Harness, loss: LossBase) -> None:
    def value(case: Case = EVAL, **change: Any) -> Tensor:
        return _run(checker, loss, case, *_arguments(harness, loss, case, **change))

    usual = value()
    checker.require(
        allclose(usual, value()),
        "two calls under one seed differ. Draw from the global generator of torch, numpy or random.",
    )
    checker.require(
        harness.is_training_only or allclose(usual[0], value(replace(EVAL, pairs=(0, 2)))[0]),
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
    resumed = _build(checker, harness, SIZE[0], prepared=False)
    resumed.load_state_dict(saved_and_loaded(loss.state_dict()))
    if isinstance(loss, GeneralLoss) and isinstance(resumed, GeneralLoss) and loss.uses_model:
        resumed.model.load_state_dict(loss.model.state_dict())
    checker.require(
        allclose(*(_run(checker, one, EVAL, *_arguments(harness, one, EVAL)) for one in (loss, resumed))),
        "its value differs, so a resumed run would too. Keep what prepare() or training sets in parameters or buffers.",
    )
