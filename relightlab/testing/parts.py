"""The contract of an Encoder, a Renderer and a Refiner."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial

import safetensors.torch
import torch

from relightlab.interfaces.layers import Layers, describe
from relightlab.interfaces.methods import Part
from relightlab.testing.cases import EVAL, SIZE, TRAIN, Case, Size
from relightlab.testing.checker import Checker, DeclaredLayers, allclose
from relightlab.testing.harness import Harness, with_mask
from relightlab.testing.models import PartialModel


def check_part(checker: Checker, harness: Harness) -> None:
    for name in harness.declared:
        checker.require(
            checker.component.kind != "encoder" or name in ("source_image", "source_light"),
            f"it needs `{name}`, but an encoder runs first, when there are only `source_image` and `source_light`.",
        )
    build = cache(partial(_build, checker, harness))
    for case in harness.cases:
        _check_case(checker, harness, build(case.built_for, case.optional), case)
    part = build(SIZE, True)
    with torch.no_grad():
        for weight in (weight for weight in part.parameters() if weight.requires_grad):
            weight.add_(0.01 * torch.randn_like(weight))  # as training would, so that no layer stays at zero
    with checker.case("in use"):
        _check_use(checker, harness, part)
    if part.uses_forward_train(part.train_guidance):
        _check_forward_train(checker, harness, part)
    with checker.case("after saving and loading"):
        _check_loading(checker, harness, part)


def _build(checker: Checker, harness: Harness, size: Size, optional: bool, loaded: bool = False) -> Part:
    """Return a part as a new run makes it or, if it is to be `loaded`, with other weights and without `prepare`."""
    torch.manual_seed(int(loaded))
    part: Part = checker.create()
    with checker.case(f"in build() for {size[0]} px" + ("" if optional else " without its optional layers")):
        PartialModel(harness.layer_specs(optional), size[0]).append(part)
    part.to(memory_format=torch.channels_last)
    if not loaded:
        with checker.case("in prepare()"):
            part.prepare(harness.captures(size))
    return part


def _run(
    checker: Checker, harness: Harness, part: Part, case: Case, in_step: bool = False
) -> tuple[Layers, Layers]:
    """Return what the part is shown, and what `forward` returns or, `in_step`, `forward_train`."""
    layers, guidance = harness.sample(case)
    seen = DeclaredLayers(layers | {name: guidance[name] for name in part.needs_guidance}, part)
    shown = DeclaredLayers(with_mask(guidance, part.train_guidance, case), part, "`train_guidance`")
    arguments = (seen, shown) if in_step else (seen,)
    return layers, checker.forward(part.train(case.training), case, *arguments, in_step=in_step)


def _check_case(checker: Checker, harness: Harness, part: Part, case: Case) -> None:
    """`forward` comes first, since it must work without any call of `forward_train`."""
    trains_in_step = part.uses_forward_train(part.train_guidance)
    weights = {name: weight for name, weight in part.named_parameters() if weight.requires_grad}
    for in_step in sorted({False, case.training and trains_in_step}):
        with checker.case(case.name + ", in forward_train()" * in_step):
            seen, given = _run(checker, harness, part, case, in_step)
            _check_layers(
                checker, given, part, "train_gives" if in_step and part.train_gives else "gives", case
            )
            reached = checker.gradients(given, seen | weights)
            if case.training and weights and in_step == trains_in_step:
                checker.require(
                    weights.keys() & reached.keys(),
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


def _check_use(checker: Checker, harness: Harness, part: Part) -> None:
    first, again, beside_another = (
        _run(checker, harness, part, replace(EVAL, pairs=pairs))[1] for pairs in ((0, 1), (0, 1), (0, 2))
    )
    checker.require_repeated(first, again)
    for name, given in part.gives.items():
        checker.require(
            describe(name, given).space in ("mesh", "opaque")
            or allclose(first[name][0], beside_another[name][0]),
            f"a sample's `{name}` depends on the rest of its batch. Keep the batch axis out of sums and means.",
        )


def _check_forward_train(checker: Checker, harness: Harness, part: Part) -> None:
    """Training may learn in the saved buffers, so those are put back after each step."""
    state = deepcopy(part.state_dict())

    def step(case: Case) -> Layers:
        given = _run(checker, harness, part, case, in_step=True)[1]
        part.load_state_dict(state)
        return given

    with checker.case("in forward_train()"):
        checker.require_repeated(step(TRAIN), step(TRAIN))
    with checker.case("in use after forward_train()"):
        before = _run(checker, harness, part, EVAL)[1]
        step(replace(TRAIN, pairs=(1, 2)))
        checker.require(
            allclose(before, _run(checker, harness, part, EVAL)[1]),
            "forward() uses what forward_train() kept of its last batch, so the target could reach a score. "
            "Keep no guidance in an attribute.",
        )
    with checker.case("in forward_train() without a mask"):  # this step stays, for the check of loading
        _run(checker, harness, part, replace(TRAIN, mask="absent"), in_step=True)


def _check_loading(checker: Checker, harness: Harness, part: Part) -> None:
    saved = {name: value.contiguous().clone() for name, value in part.state_dict().items()}
    loaded = _build(checker, harness, SIZE, optional=True, loaded=True)
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(saved)))
    before, after = (_run(checker, harness, one, EVAL)[1] for one in (part, loaded))
    for name in part.gives:
        checker.require(
            allclose(before[name], after[name]),
            f"`{name}` differs. Keep what prepare() or training sets in parameters or buffers, and networks in "
            "attributes or an nn.ModuleList.",
        )
