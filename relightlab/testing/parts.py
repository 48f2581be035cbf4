"""The contract of an Encoder, a Renderer and a Refiner."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

import safetensors.torch
import torch

from relightlab.interfaces.layers import Layers, describe
from relightlab.interfaces.methods import Part
from relightlab.testing.cases import CASES, EVAL, SIZE, TRAIN, Case
from relightlab.testing.checker import Checker, allclose
from relightlab.testing.harness import Harness
from relightlab.testing.models import PartialModel


def check_part(checker: Checker, harness: Harness) -> None:
    for name in (*harness.needs, *harness.optional):
        checker.require(
            checker.component.kind != "encoder" or name in ("source_image", "source_light"),
            f"it needs `{name}`, but an encoder runs first, when there are only `source_image` and `source_light`.",
        )
    parts = {size: _build(checker, harness, size) for size in sorted({case.built_for for case in CASES})}
    part = parts[SIZE[0]]
    for case in CASES:
        _check_case(checker, harness, parts[case.built_for], case)
    if harness.dispensable:
        case = replace(TRAIN, name=f"without its optional {', '.join(harness.dispensable)}", optional=False)
        _check_case(checker, harness, _build(checker, harness, SIZE[0], optional=False), case)
    with torch.no_grad():
        for weight in (weight for weight in part.parameters() if weight.requires_grad):
            weight.add_(0.01 * torch.randn_like(weight))  # as training would, so that no layer stays at zero
    with checker.case("in use"):
        _check_repeating(checker, harness, part, EVAL)
        _check_batch_independence(checker, harness, part)
    if _has_forward_train(part):
        with checker.case("in forward_train()"):
            _check_repeating(checker, harness, part, TRAIN, in_step=True)
        with checker.case("in forward_train() without a mask"):
            _run(checker, harness, part, replace(TRAIN, mask=False), in_step=True)
        with checker.case("in use after forward_train()"):
            _check_no_leak(checker, harness, part)
    with checker.case("after saving and loading"):
        _check_loading(checker, harness, part)


def _build(
    checker: Checker, harness: Harness, size: int, optional: bool = True, loaded: bool = False
) -> Part:
    """A part as a new run makes it or, if it is to be `loaded`, with other first weights and without `prepare`."""
    torch.manual_seed(int(loaded))
    part: Part = checker.create()
    with checker.case(f"in build() for {size} px" + ("" if optional else " without its optional layers")):
        PartialModel(harness.layer_specs(optional), size).append(part)
    part.to(memory_format=torch.channels_last)
    if not loaded:
        captures = harness.captures(size)
        with checker.case("in prepare()"):
            part.prepare(captures)
    return part


def _has_forward_train(part: Part) -> bool:
    return part.uses_forward_train(part.train_guidance)


def _run(
    checker: Checker, harness: Harness, part: Part, case: Case, in_step: bool = False
) -> tuple[Layers, Layers]:
    """What the part is shown, and what `forward` returns or, `in_step`, `forward_train`."""
    layers, guidance = harness.sample(case)
    seen = {name: layers[name] for name in harness.reads(case)}
    seen |= {name: guidance[name].clone() for name in harness.needs_guidance}
    shown = {name: guidance[name].clone() for name in part.train_guidance}
    if case.mask and "mask" in guidance:
        shown["mask"] = guidance["mask"].clone()
    arguments = (seen, shown) if in_step else (seen,)
    return seen, checker.call(part.train(case.training), case, *arguments, in_step=in_step)


def _check_case(checker: Checker, harness: Harness, part: Part, case: Case) -> None:
    """`forward` comes first, since it must work without any call of `forward_train`."""
    for in_step in sorted({False, case.training and _has_forward_train(part)}):
        with checker.case(case.name + ", in forward_train()" * in_step):
            seen, given = _run(checker, harness, part, case, in_step)
            _check_layers(
                checker, given, part, "train_gives" if in_step and part.train_gives else "gives", case
            )
            if case.training:
                weights = {name: weight for name, weight in part.named_parameters() if weight.requires_grad}
                reached = checker.gradients(given, seen | weights)
                is_trained_here = weights and in_step == _has_forward_train(part)
                checker.require(
                    not is_trained_here or weights.keys() & reached.keys(),
                    "no gradient reaches its weights, so it cannot train. Look for detach() or no_grad().",
                )


def _check_layers(checker: Checker, given: Layers, part: Part, member: str, case: Case) -> None:
    gives = getattr(part, member)
    returned = sorted(given) if isinstance(given, Mapping) else type(given).__name__
    checker.require(
        returned == sorted(gives), f"it declares that it gives {sorted(gives)}, but returned {returned}."
    )
    for name, value in given.items():
        spec = describe(name, gives[name])
        if spec.space not in ("mesh", "opaque"):
            shape = tuple(value.shape) if torch.is_tensor(value) else type(value).__name__
            sides = {"image": case.size, "uv": ("H", "W"), "vector": ()}[spec.space]
            declared = (len(case.pairs), spec.channels, *sides)
            fits = torch.is_tensor(value) and value.dim() == len(declared)
            checker.require(
                fits and all(isinstance(a, str) or a == b for a, b in zip(declared, shape, strict=True)),
                f"`{name}` must have the shape {declared}, but it is {shape}. ".replace("'", "")
                + f'Change it, or its entry in `{member}`; a (B, N) layer is LayerSpec(N, "vector").',
            )
        checker.require_finite(value, f"`{name}`")


def _check_repeating(
    checker: Checker, harness: Harness, part: Part, case: Case, in_step: bool = False
) -> None:
    state = deepcopy(part.state_dict())
    first = _run(checker, harness, part, case, in_step)[1]
    if case.training:  # training may learn in buffers
        part.load_state_dict(state)
    checker.require(
        allclose(first, _run(checker, harness, part, case, in_step)[1]),
        "two calls under one seed differ. Draw from the global generator of torch, numpy or random, and keep "
        "nothing from one call to the next.",
    )


def _check_no_leak(checker: Checker, harness: Harness, part: Part) -> None:
    """With its weights and saved buffers put back, it must not matter what `forward_train` saw last."""
    state, results = deepcopy(part.state_dict()), []
    for pairs in ((0, 1), (1, 2)):
        _run(checker, harness, part, replace(TRAIN, pairs=pairs), in_step=True)
        part.load_state_dict(state)
        results.append(_run(checker, harness, part, EVAL)[1])
    checker.require(
        allclose(*results),
        "forward() uses what forward_train() kept of its last batch, so the target could reach a score. "
        "Keep no guidance in an attribute.",
    )


def _check_batch_independence(checker: Checker, harness: Harness, part: Part) -> None:
    first, second = (_run(checker, harness, part, replace(EVAL, pairs=(0, other)))[1] for other in (1, 2))
    for name, given in part.gives.items():
        checker.require(
            describe(name, given).space in ("mesh", "opaque") or allclose(first[name][0], second[name][0]),
            f"a sample's `{name}` depends on the rest of its batch. Keep the batch axis out of sums and means.",
        )


def _check_loading(checker: Checker, harness: Harness, part: Part) -> None:
    saved = {name: value.contiguous().clone() for name, value in part.state_dict().items()}
    loaded = _build(checker, harness, SIZE[0], loaded=True)
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(saved)))
    before, after = (_run(checker, harness, one, EVAL)[1] for one in (part, loaded))
    for name in part.gives:
        checker.require(
            allclose(before[name], after[name]),
            f"`{name}` differs. Keep what prepare() or training sets in parameters or buffers, and networks in "
            "attributes or an nn.ModuleList.",
        )
