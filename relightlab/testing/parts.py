"""The contract of an Encoder, a Renderer and a Refiner."""

from collections.abc import Mapping
from dataclasses import replace

import safetensors.torch
import torch

from relightlab.interfaces.layers import Layers, describe
from relightlab.interfaces.methods import Part
from relightlab.testing.checker import Checker, allclose
from relightlab.testing.harness import CASES, EVAL, SIZE, TRAIN, Case, Harness, inputs_of


def check_part(checker: Checker, harness: Harness) -> None:
    for name in (*harness.needs, *harness.optional):
        checker.require(
            checker.component.kind != "encoder" or name in ("source_image", "source_light"),
            f"it needs `{name}`, but an encoder runs first, when there are only `source_image` and `source_light`.",
        )
    parts = {size: _build(checker, harness, size) for size in sorted({case.built_for for case in CASES})}
    part = parts[SIZE[0]]
    for case in CASES:
        with checker.case(case.name):
            _check_case(checker, harness, parts[case.built_for], case)
    if harness.optional:
        with checker.case(f"without its optional {', '.join(harness.optional)}"):
            _check_case(
                checker, harness, _build(checker, harness, SIZE[0], optional=False), TRAIN, optional=False
            )
    with checker.case("in use"):
        _check_batch_independence(checker, harness, part)
    with checker.case("after saving and loading"):
        _check_loading(checker, harness, part)


def _build(
    checker: Checker, harness: Harness, size: int, optional: bool = True, loaded: bool = False
) -> Part:
    """A part as a new run makes it or, if it is to be `loaded`, with other first weights and without `prepare`."""
    torch.manual_seed(int(loaded))
    part: Part = checker.create()
    specs = {name: spec for name, spec in harness.specs.items() if optional or name not in harness.optional}
    with checker.case(f"in build() for {size} px" + ("" if optional else " without its optional layers")):
        part.build(inputs_of(part, specs, size))
    part.to(memory_format=torch.channels_last)
    if not loaded:
        captures = harness.captures(size)
        with checker.case("in prepare()"):
            part.prepare(captures)
    return part


def _run(
    checker: Checker, harness: Harness, part: Part, case: Case, optional: bool = True
) -> tuple[Layers, Layers]:
    """What the part is shown, and what it returns."""
    layers, guidance = harness.sample(case)
    seen = {name: layers[name] for name in (*harness.needs, *(harness.optional if optional else ()))}
    seen |= {name: guidance[name].clone() for name in harness.needs_guidance}
    part.train(case.training)
    torch.manual_seed(0)
    with torch.set_grad_enabled(case.training), torch.autocast("cpu", torch.bfloat16, case.bfloat16):
        return seen, checker.call(part, seen)


def _check_case(checker: Checker, harness: Harness, part: Part, case: Case, optional: bool = True) -> None:
    seen, given = _run(checker, harness, part, case, optional)
    returned = sorted(given) if isinstance(given, Mapping) else type(given).__name__
    checker.require(
        returned == sorted(part.gives),
        f"it declares that it gives {sorted(part.gives)}, but returned {returned}.",
    )
    for name, value in given.items():
        spec = describe(name, part.gives[name])
        if spec.space not in ("mesh", "opaque"):
            shape = tuple(value.shape) if torch.is_tensor(value) else type(value).__name__
            sides = {"image": case.size, "uv": ("H", "W"), "vector": ()}[spec.space]
            declared = (len(case.pairs), spec.channels, *sides)
            fits = torch.is_tensor(value) and value.dim() == len(declared)
            checker.require(
                fits and all(isinstance(a, str) or a == b for a, b in zip(declared, shape, strict=True)),
                f"`{name}` must have the shape {declared}, but it is {shape}. ".replace("'", "")
                + 'Change it, or its entry in `gives`; a (B, N) layer is LayerSpec(N, "vector").',
            )
        checker.require_finite(value, f"`{name}`")
    if case.training:
        weights = {name: weight for name, weight in part.named_parameters() if weight.requires_grad}
        reached = checker.gradients(given, seen | weights)
        checker.require(
            not weights or weights.keys() & reached.keys(),
            "no gradient reaches its weights, so it cannot train. Look for detach() or no_grad().",
        )


def _check_batch_independence(checker: Checker, harness: Harness, part: Part) -> None:
    first, second = (_run(checker, harness, part, replace(EVAL, pairs=(0, other)))[1] for other in (1, 2))
    for name, given in part.gives.items():
        checker.require(
            describe(name, given).space in ("mesh", "opaque") or allclose(first[name][0], second[name][0]),
            f"a sample's `{name}` depends on the rest of its batch. Keep the batch axis out of sums and means.",
        )


def _check_loading(checker: Checker, harness: Harness, part: Part) -> None:
    with torch.no_grad():
        for weight in (weight for weight in part.parameters() if weight.requires_grad):
            weight.add_(0.01 * torch.randn_like(weight))  # as training would, so that no layer stays at zero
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
