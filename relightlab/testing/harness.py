"""What a part or a loss is tried on: pairs at several sizes, and the parts that must come before it."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeVar

import torch

from relightlab.config.catalogue import declared_layers
from relightlab.config.experiment import dataset_from
from relightlab.data.pairs import Pair, scoring_batch
from relightlab.data.splits import LazyFrames, Splits
from relightlab.data.views import other_views
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.component import Component
from relightlab.interfaces.layers import STANDARD, Layers, LayerSpec, describe
from relightlab.interfaces.methods import Loss, Part
from relightlab.model import Model
from relightlab.physics import Lighting, View, lighting_to_envmap, lighting_to_harmonics
from relightlab.registry import Registry
from relightlab.testing.cases import ODD_SIZE, SIZE, Case
from relightlab.testing.checker import Checker
from relightlab.testing.models import PartialModel, whole_model

#: A part that runs before the checked component: a class or a name, alone or with its settings.
Upstream = type[Part] | str | tuple[type[Part] | str, Mapping[str, Any]]

_Model = TypeVar("_Model", bound=Model)
_ORDER = ("encoder", "renderer", "refiner", "loss")
#: The standard layers that are a model's inputs, and which therefore take no gradient.
_INPUTS = ("source_image", "source_light", "target_light", "target_harmonics", "target_envmap", "target_view")


class Sample(NamedTuple):
    layers: Layers
    guidance: Layers


class Harness:
    def __init__(
        self, checker: Checker, before: Sequence[Upstream] | None, data: Sequence[str], registry: Registry
    ) -> None:
        checked = checker.create()
        self.checker, self._overrides, self._registry = checker, list(data), registry
        self.needs, self.optional, self.needs_guidance = _declared(checked)
        if before is None:
            self._before = _find_upstream(checked.kind, self.needs, self.optional, registry)
        else:
            self._before = [_resolve(upstream, registry) for upstream in before]
        self._data: dict[tuple[int, int], Splits] = {}
        self._models: dict[int, PartialModel] = {}
        self._samples: dict[Case, Sample] = {}
        upstream = self._assemble(SIZE[0])
        self.specs = upstream.specs
        #: Whether it reads what only a step gives. That may be drawn at random for the whole batch.
        self.is_training_only = not set(self.needs) <= upstream.specs.keys()
        for part in upstream.parts.values():
            self.specs = {
                name: describe(name, given) for name, given in part.train_gives.items()
            } | self.specs
        self._require_given(self.needs, self.specs, "it")
        self.optional = [name for name in self.optional if name in self.specs]
        #: The optional layers that a model may lack. It always has the target.
        self.dispensable = [name for name in self.optional if not name.startswith("target_")]
        self._takes_views = upstream.has_views or "target_view" in (*self.needs, *self.optional)
        derived = {name for name, one in registry.guidance.items() if one.derive and name in STANDARD}
        #: The guidance that is read, or that stands in for a standard layer.
        self._wanted = {"source_harmonics", "source_envmap", *self.needs_guidance, *derived}.union(
            getattr(checked, "train_guidance", ()), upstream.needs_guidance, upstream.train_guidance
        )

    def _require_given(self, needs: Sequence[str], specs: Mapping[str, LayerSpec], who: str) -> None:
        for name in needs:
            self.checker.require(
                name in specs,
                f"{who} needs `{name}`, which nothing before it gives. {suggest(name, specs)} "
                "Or pass the part that gives it, as before=[PART].",
            )

    def layer_specs(self, optional: bool) -> dict[str, LayerSpec]:
        """What the component is built for, with its optional layers or without."""
        return {name: spec for name, spec in self.specs.items() if optional or name not in self.dispensable}

    def reads(self, case: Case) -> list[str]:
        return [name for name in (*self.needs, *self.optional) if name in self.layer_specs(case.optional)]

    def whole_model(self, size: int) -> Model:
        """For a loss to run."""
        torch.manual_seed(0)
        return self._prepared(whole_model([upstream.choice() for upstream in self._before], size))

    def captures(self, size: int) -> LazyFrames:
        """What `prepare` sees, for a component that is built for `size`."""
        return LazyFrames(self._splits(SIZE if size == SIZE[0] else ODD_SIZE)["train"][:4])

    def sample(self, case: Case) -> Sample:
        """Every layer that could reach the component, and the guidance. What parts give takes a gradient."""
        if case not in self._samples:
            if case.built_for not in self._models:
                self._models[case.built_for] = self._prepared(self._assemble(case.built_for))
            layers, guidance = self._pairs(case)
            with torch.no_grad():
                self._samples[case] = Sample(self._models[case.built_for].run(layers, guidance), guidance)
        layers, guidance = self._samples[case]
        return Sample({name: _fresh(value, name not in _INPUTS) for name, value in layers.items()}, guidance)

    def _splits(self, size: tuple[int, int]) -> Splits:
        if size not in self._data:
            shape = [f"data.size={size[0]}", f"data.aspect={size[1] / size[0]}"]
            overrides = self._overrides or ["data.views=2"] * self._takes_views
            dataset = dataset_from([*overrides, *shape], self._registry, "smoke")
            specs = {name: self.specs.get(name.removeprefix("source_")) for name in self._wanted}
            dataset.expect(specs, self._registry.guidance)
            self._data[size] = Splits(dataset)
        return self._data[size]

    def _pairs(self, case: Case) -> Sample:
        """The guidance stands in for the standard layers, which a real model would predict."""
        data = self._splits(case.size)
        entries = data["train"]
        pairs = [Pair(entries[0], 0, 1), Pair(entries[-1], 1, 2), Pair(entries[0], 2, 0)]
        views = other_views(entries)
        views_differ = self._takes_views and all(views.values())
        try:
            batch = scoring_batch(
                [pairs[index] for index in case.pairs],
                data.dataset.config,
                self._wanted,
                views if views_differ else None,
            )
        except RelightError as error:
            raise RelightError(f'{error} Or pass data that has it, as data=["data.type=NAME"].') from error
        photos, lighting = batch.inputs["source_image"], Lighting.from_vector(batch.inputs["target_light"])
        mask = batch.guidance.get("mask", torch.ones_like(photos[:, :1]))
        layers = {name: value for name, value in batch.guidance.items() if name in STANDARD} | {
            "target_harmonics": lighting_to_harmonics(lighting),
            "target_envmap": lighting_to_envmap(lighting),
            "target_view": View.orbit(torch.zeros(len(photos), 2)).pack(),
            **{name: mask for name, spec in STANDARD.items() if spec.role == "mask"},
            **batch.inputs,
        }
        return Sample(layers | {"source_image": photos * (not case.black)}, batch.guidance)

    def _assemble(self, size: int) -> PartialModel:
        torch.manual_seed(0)
        model = PartialModel(STANDARD, size)
        for part in (upstream.create() for upstream in self._before):
            self._require_given(part.needs, model.specs, f"{part.label} before it")
            model.append(part)
        return model

    def _prepared(self, model: _Model) -> _Model:
        for part in model.parts.values():
            part.prepare(self.captures(model.size))
            part.eval()
        return model


def _fresh(value: Any, takes_gradient: bool) -> Any:
    if not torch.is_tensor(value):
        return value
    # Not a leaf, so that a change in place is named as such and not by autograd's complaint.
    return value.detach().requires_grad_(takes_gradient and value.is_floating_point()).clone()


def _declared(component: Any) -> tuple[list[str], list[str], list[str]]:
    """Needs, optional needs and guidance."""
    if isinstance(component, Loss):
        return [component.config.layer], [], []
    return list(component.needs), list(component.optional), list(component.needs_guidance)


def _resolve(upstream: Upstream, registry: Registry) -> Checker:
    part, settings = upstream if isinstance(upstream, tuple) else (upstream, {})
    if not isinstance(part, str):
        return Checker(part, settings)
    named = {name: entry.component for kind in _ORDER[:-1] for name, entry in registry.entries[kind].items()}
    if part not in named:
        raise RelightError(f"`before`: there is no part named `{part}`. {suggest(part, named)}")
    return Checker(named[part], settings)


def _find_upstream(kind: str, needs: list[str], optional: list[str], registry: Registry) -> list[Checker]:
    """The shortest chain of installed parts that gives the needs that are not standard, and most optional ones."""
    if STANDARD.keys() >= {*needs, *optional}:
        return []
    kinds = _ORDER[: _ORDER.index(kind)]
    flows = {
        entry.component: declared_layers(entry.component)
        for entry in registry.all()
        if entry.component.kind in kinds
    }

    def shortfall(chain: list[type[Component]]) -> tuple[int, int, int, int]:
        known, unfed = set(STANDARD), 0
        for part in chain:
            unfed += sum(name not in known for name in flows[part].needs if name.isidentifier())
            known.update(flows[part].gives)
        return unfed, len({*needs} - known), len({*optional} - known), len(chain)

    choices = [[None, *(part for part in flows if part.kind == upstream)] for upstream in kinds]
    chains = [[part for part in chain if part] for chain in product(*choices)]
    return [Checker(part, {}) for part in min(chains, key=shortfall)]
