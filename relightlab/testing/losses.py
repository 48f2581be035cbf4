"""The contract of a Loss and a GeneralLoss."""

import io
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from relightlab.interfaces.layers import Inputs
from relightlab.interfaces.methods import GeneralLoss, Loss, LossBase
from relightlab.testing.bench import CASES, IN_USE, SIZE, USUAL, Bench, Case
from relightlab.testing.subject import Subject, same

_NOISE = 0.05


def check_loss(subject: Subject, bench: Bench, differentiable: bool) -> None:
    losses = {size: _new(subject, bench, size) for size in sorted({case.built_for for case in CASES})}
    loss = losses[SIZE[0]]
    for case in CASES:
        with subject.trying(case.name):
            reached = _try(subject, losses[case.built_for], case, *_arguments(bench, loss, case))
            subject.require(
                case != USUAL or not differentiable or any(slope.any() for slope in reached.values()),
                "no gradient reaches the prediction. If it is only a metric, pass differentiable=False.",
            )
    mask = torch.zeros(len(USUAL.pairs), 1, *SIZE)
    for name, change in (
        ("on a perfect prediction", {"noise": 0}),
        ("without a mask", {"mask": None}),
        ("under an empty mask", {"mask": mask}),
    ):
        with subject.trying(name):
            _try(subject, loss, USUAL, *_arguments(bench, loss, USUAL, **change))
    if bench.optional:
        with subject.trying(f"without its optional {', '.join(bench.optional)}"):
            layers, guidance = _arguments(bench, loss, USUAL)
            bare = _new(subject, bench, SIZE[0], optional=False)
            _try(subject, bare, USUAL, {name: layers[name] for name in bench.needs}, guidance)
    with subject.trying("as a metric"):
        _check_meaning(subject, bench, loss)
    if isinstance(loss, GeneralLoss):
        with subject.trying("in training its own network"):
            _check_own_training(subject, bench, loss)
    with subject.trying("after saving and loading"):
        _check_resuming(subject, bench, loss)


def _new(subject: Subject, bench: Bench, size: int, optional: bool = True, prepared: bool = True) -> LossBase:
    torch.manual_seed(0)  # a resumed run has the seed that it began with
    loss: LossBase = subject.create()
    loss.spec = bench.specs.get(loss.config.layer, loss.spec)
    read = (*bench.needs, *(bench.optional if optional else ()))
    with subject.trying(f"in build() for {size} px"):
        loss.build(Inputs({name: bench.specs[name] for name in read}, size))
    if prepared:
        captures = bench.captures(size)
        with subject.trying("in prepare()"):
            loss.prepare(captures)
    return loss


def _arguments(
    bench: Bench, loss: LossBase, case: Case, noise: float = _NOISE, **masks: Any
) -> tuple[Any, ...]:
    """The layers, which have an error of `noise`, and what they are compared with."""
    layers, guidance = bench.sample(case)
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
    known = {name: guidance[name].clone() for name in bench.needs_guidance}
    return (
        {name: predicted(name) for name in (*bench.needs, *bench.optional)},
        known | ({} if mask is None else {"mask": mask.clone()}),
    )


def _run(subject: Subject, loss: LossBase, case: Case, *arguments: Any) -> Tensor:
    loss.train(case.training)
    torch.manual_seed(0)
    with torch.set_grad_enabled(case.training), torch.autocast("cpu", torch.bfloat16, case.bfloat16):
        values = subject.call(loss, *arguments)
    shape = tuple(values.shape) if torch.is_tensor(values) else type(values).__name__
    subject.require(
        shape == (len(case.pairs),),
        f"it must return one value per sample, ({len(case.pairs)},), but returned {shape}.",
    )
    subject.require_finite(values, "its value")
    return values


def _try(subject: Subject, loss: LossBase, case: Case, *arguments: Any) -> dict[str, Tensor]:
    """The gradients of the layers."""
    sources = arguments[0] if isinstance(loss, GeneralLoss) else {loss.config.layer: arguments[0]}
    return subject.gradients(_run(subject, loss, case, *arguments), sources)


def _check_meaning(subject: Subject, bench: Bench, loss: LossBase) -> None:
    def value(case: Case = IN_USE, **change: Any) -> Tensor:
        return _run(subject, loss, case, *_arguments(bench, loss, case, **change))

    usual = value()
    subject.require(
        same(usual[0], value(replace(IN_USE, pairs=(0, 2)))[0]),
        "a sample's value depends on the rest of its batch. Keep the batch axis out of sums and means.",
    )
    if not isinstance(loss, Loss):
        return
    gain = (value(noise=0) - usual).sum() * (1 if loss.higher_is_better else -1)
    subject.require(
        gain >= 0,
        f"a noisy prediction scores better than a perfect one. Set higher_is_better = {not loss.higher_is_better}.",
    )
    if loss.spec.space == "image":
        prediction, target, _ = _arguments(bench, loss, IN_USE)
        left = (torch.arange(SIZE[1]) < SIZE[1] // 2).float().expand(len(target), 1, *SIZE)
        half_wrong = target + left * (prediction + 0.5 - target)
        subject.require(
            not torch.equal(
                *(_run(subject, loss, IN_USE, half_wrong, target, mask) for mask in (left, 1 - left))
            ),
            "it ignores the mask. Average with relightlab.nn.masked_mean(values, mask).",
        )


def _check_own_training(subject: Subject, bench: Bench, loss: GeneralLoss) -> None:
    if (optimizer := loss.make_optimizer()) is None:
        return
    layers, guidance = _arguments(bench, loss, USUAL)
    value = loss.train().own_loss({name: layer.detach() for name, layer in layers.items()}, guidance)
    subject.require(
        value.numel() == 1 and value.requires_grad, "own_loss() must return a scalar with a gradient."
    )
    value.backward()
    slopes = [weight.grad for group in optimizer.param_groups for weight in group["params"]]
    subject.require(
        any(slope is not None for slope in slopes), "no gradient reaches its optimiser's weights."
    )
    subject.require_finite([value, slopes], "own_loss() or its gradient")
    optimizer.step()


def _check_resuming(subject: Subject, bench: Bench, loss: LossBase) -> None:
    file = io.BytesIO()
    torch.save(loss.state_dict(), file)
    resumed = _new(subject, bench, SIZE[0], prepared=False)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    subject.require(
        same(*(_run(subject, one, IN_USE, *_arguments(bench, one, IN_USE)) for one in (loss, resumed))),
        "its value differs, so a resumed run would too. Keep what prepare() or training sets in parameters or buffers.",
    )
