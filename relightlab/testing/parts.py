"""The contract of an Encoder, a Renderer and a Refiner."""

from collections.abc import Mapping
from dataclasses import replace

import safetensors.torch
import torch

from relightlab.interfaces.layers import Layers, describe
from relightlab.interfaces.methods import Part
from relightlab.testing.bench import CASES, IN_USE, SIZE, USUAL, Bench, Case, inputs_of
from relightlab.testing.subject import Subject, same


def check_part(subject: Subject, bench: Bench) -> None:
    for name in (*bench.needs, *bench.optional):
        subject.require(
            subject.component.kind != "encoder" or name in ("source_image", "source_light"),
            f"it needs `{name}`, but an encoder runs first, when there are only `source_image` and `source_light`.",
        )
    parts = {size: _new(subject, bench, size) for size in sorted({case.built_for for case in CASES})}
    part = parts[SIZE[0]]
    for case in CASES:
        with subject.trying(case.name):
            _try(subject, bench, parts[case.built_for], case)
    if bench.optional:
        with subject.trying(f"without its optional {', '.join(bench.optional)}"):
            _try(subject, bench, _new(subject, bench, SIZE[0], optional=False), USUAL, optional=False)
    with subject.trying("in use"):
        _check_samples_apart(subject, bench, part)
    with subject.trying("after saving and loading"):
        _check_loading(subject, bench, part)


def _new(subject: Subject, bench: Bench, size: int, optional: bool = True, loaded: bool = False) -> Part:
    """A part as a new run makes it or, if it is to be `loaded`, with other first weights and without `prepare`."""
    torch.manual_seed(int(loaded))
    part: Part = subject.create()
    specs = {name: spec for name, spec in bench.specs.items() if optional or name not in bench.optional}
    with subject.trying(f"in build() for {size} px" + ("" if optional else " without its optional layers")):
        part.build(inputs_of(part, specs, size))
    part.to(memory_format=torch.channels_last)
    if not loaded:
        captures = bench.captures(size)
        with subject.trying("in prepare()"):
            part.prepare(captures)
    return part


def _run(
    subject: Subject, bench: Bench, part: Part, case: Case, optional: bool = True
) -> tuple[Layers, Layers]:
    """What the part is shown, and what it returns."""
    layers, guidance = bench.sample(case)
    seen = {name: layers[name] for name in (*bench.needs, *(bench.optional if optional else ()))}
    seen |= {name: guidance[name].clone() for name in bench.needs_guidance}
    part.train(case.training)
    torch.manual_seed(0)
    with torch.set_grad_enabled(case.training), torch.autocast("cpu", torch.bfloat16, case.bfloat16):
        return seen, subject.call(part, seen)


def _try(subject: Subject, bench: Bench, part: Part, case: Case, optional: bool = True) -> None:
    seen, given = _run(subject, bench, part, case, optional)
    returned = sorted(given) if isinstance(given, Mapping) else type(given).__name__
    subject.require(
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
            subject.require(
                fits and all(isinstance(a, str) or a == b for a, b in zip(declared, shape, strict=True)),
                f"`{name}` must have the shape {declared}, but it is {shape}. ".replace("'", "")
                + 'Change it, or its entry in `gives`; a (B, N) layer is LayerSpec(N, "vector").',
            )
        subject.require_finite(value, f"`{name}`")
    if case.training:
        weights = {name: weight for name, weight in part.named_parameters() if weight.requires_grad}
        reached = subject.gradients(given, seen | weights)
        subject.require(
            not weights or weights.keys() & reached.keys(),
            "no gradient reaches its weights, so it cannot train. Look for detach() or no_grad().",
        )


def _check_samples_apart(subject: Subject, bench: Bench, part: Part) -> None:
    first, second = (_run(subject, bench, part, replace(IN_USE, pairs=(0, other)))[1] for other in (1, 2))
    for name, given in part.gives.items():
        subject.require(
            describe(name, given).space in ("mesh", "opaque") or same(first[name][0], second[name][0]),
            f"a sample's `{name}` depends on the rest of its batch. Keep the batch axis out of sums and means.",
        )


def _check_loading(subject: Subject, bench: Bench, part: Part) -> None:
    with torch.no_grad():
        for weight in (weight for weight in part.parameters() if weight.requires_grad):
            weight.add_(0.01 * torch.randn_like(weight))  # as training would, so that no layer stays at zero
    saved = {name: value.contiguous().clone() for name, value in part.state_dict().items()}
    loaded = _new(subject, bench, SIZE[0], loaded=True)
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(saved)))
    before, after = (_run(subject, bench, one, IN_USE)[1] for one in (part, loaded))
    for name in part.gives:
        subject.require(
            same(before[name], after[name]),
            f"`{name}` differs. Keep what prepare() or training sets in parameters or buffers, and networks in "
            "attributes or an nn.ModuleList.",
        )
