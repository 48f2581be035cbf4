"""What a part or a loss is tried on: pairs at several sizes, and the parts that must come before it."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypeVar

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
from relightlab.testing.cases import CASES, ODD_SIZE, SIZE, Case, Size
from relightlab.testing.checker import Checker
from relightlab.testing.models import PartialModel, whole_model
from relightlab.utils.rng import seed_all

#: A part that runs before the checked component: a class or a name, alone or with its settings.
Upstream = type[Part] | str | tuple[type[Part] | str, Mapping[str, Any]]

_Model = TypeVar("_Model", bound=Model)
_ORDER = ("encoder", "renderer", "refiner", "loss")
#: The standard layers that are a model's inputs, and which therefore take no gradient.
_INPUTS = ("source_image", "source_light", "target_light", "target_harmonics", "target_envmap", "target_view")


def splits_at(
    size: Size, overrides: Sequence[str], guidance: Mapping[str, LayerSpec | None], registry: Registry
) -> Splits:
    """Return the data that `overrides` describe, at this size and with this guidance."""
    shape = [f"data.size={size[0]}", f"data.aspect={size[1] / size[0]}"]
    dataset = dataset_from([*overrides, *shape], registry, "smoke")
    dataset.expect(guidance, registry.guidance)
    return Splits(dataset)


class Harness:
    """Makes the inputs of a part or a loss: it reads the data, and runs the parts that come before."""

    def __init__(
        self, checker: Checker, before: Sequence[Upstream] | None, data: Sequence[str], registry: Registry
    ) -> None:
        self._checker, checked = checker, checker.create()
        needs = [checked.config.layer] if isinstance(checked, Loss) else list(checked.needs)
        #: The layers that the component declares, including the optional ones.
        self.declared = [*needs, *getattr(checked, "optional", ())]
        if before is None:
            self._before = _find_upstream(checked.kind, needs, self.declared, registry)
        else:
            self._before = [resolve_upstream(upstream, registry) for upstream in before]
        models = {size: self._assemble(size) for size in (SIZE, ODD_SIZE)}
        upstream = models[SIZE]
        #: Whether it reads what only a step gives. That may be drawn at random for the whole batch.
        self.is_training_only = not set(needs) <= upstream.specs.keys()
        self._specs = {
            name: describe(name, given)
            for part in upstream.parts.values()
            for name, given in part.train_gives.items()
        } | upstream.specs
        self._require_given(needs, self._specs, "it")
        #: The optional layers that a model may lack. It always has the target.
        self._dispensable = [
            name
            for name in self.declared
            if name in self._specs and name not in needs and not name.startswith("target_")
        ]
        bare = Case(f"without its optional {', '.join(self._dispensable)}", optional=False)
        self.cases = (*CASES, bare) if self._dispensable else CASES
        self._takes_views = upstream.has_views or "target_view" in self.declared
        derived = {name for name, one in registry.guidance.items() if one.derive and name in STANDARD}
        #: The guidance that is read, or that stands in for a standard layer.
        self._wanted = {"source_harmonics", "source_envmap", *derived}.union(
            *(
                getattr(reader, member, ())
                for reader in (checked, upstream)
                for member in ("needs_guidance", "train_guidance")
            )
        )
        guidance = {name: self._specs.get(name.removeprefix("source_")) for name in self._wanted}
        overrides = data or ["data.views=2"] * self._takes_views
        self._data = {size: splits_at(size, overrides, guidance, registry) for size in models}
        self._models = {size: self._prepared(model, size) for size, model in models.items()}
        self._samples: dict[tuple[Any, ...], tuple[Layers, Layers]] = {}

    def layer_specs(self, optional: bool) -> dict[str, LayerSpec]:
        """Return the layers that the component is built for, with its optional ones or without."""
        return {name: spec for name, spec in self._specs.items() if optional or name not in self._dispensable}

    def whole_model(self, size: Size) -> Model:
        """Return a model for a loss to run."""
        torch.manual_seed(0)
        return self._prepared(whole_model([upstream.choice() for upstream in self._before], size[0]), size)

    def captures(self, size: Size) -> LazyFrames:
        """Return what `prepare` sees, for a component that is built for `size`."""
        return LazyFrames(self._data[size]["train"][:4])

    def sample(self, case: Case) -> tuple[Layers, Layers]:
        """Return the layers that the component declares, and all guidance. What parts give takes a gradient."""
        key = case.size, case.pairs, case.built_for, case.black
        if key not in self._samples:
            layers, guidance = self._pairs(case)
            seed_all(0)
            with torch.no_grad():
                self._samples[key] = self._models[case.built_for].run(layers, guidance), guidance
        layers, guidance = self._samples[key]
        names = (name for name in self.declared if name in self.layer_specs(case.optional))
        return {name: _fresh(layers[name], name not in _INPUTS) for name in names}, guidance

    def _pairs(self, case: Case) -> tuple[Layers, Layers]:
        """The guidance stands in for the standard layers, which a real model would predict."""
        data = self._data[case.size]
        entries = data["train"]
        pairs = [Pair(entries[0], 0, 1), Pair(entries[-1], 1, 2), Pair(entries[0], 2, 0)]
        views = other_views(entries)
        try:
            batch = scoring_batch(
                [pairs[index] for index in case.pairs],
                data.dataset.config,
                self._wanted,
                views if self._takes_views and all(views.values()) else None,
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
        return layers | {"source_image": photos * (not case.black)}, batch.guidance

    def _assemble(self, size: Size) -> PartialModel:
        torch.manual_seed(0)
        model = PartialModel(STANDARD, size[0])
        for part in (upstream.create() for upstream in self._before):
            self._require_given(part.needs, model.specs, f"{part.label} before it")
            model.append(part)
        return model

    def _require_given(self, needs: Sequence[str], specs: Mapping[str, LayerSpec], who: str) -> None:
        for name in needs:
            self._checker.require(
                name in specs,
                f"{who} needs `{name}`, which nothing before it gives. {suggest(name, specs)} "
                "Or pass the part that gives it, as before=[PART].",
            )

    def _prepared(self, model: _Model, size: Size) -> _Model:
        for part in model.parts.values():
            part.prepare(self.captures(size))
            part.eval()
        return model


def with_mask(guidance: Layers, names: Sequence[str], case: Case) -> Layers:
    """Return the guidance of these names, and the mask that the case asks for."""
    declared = {name: guidance[name] for name in names}
    if case.mask == "empty":
        return declared | {"mask": torch.zeros(len(case.pairs), 1, *case.size)}
    return declared | ({"mask": guidance["mask"]} if case.mask == "given" and "mask" in guidance else {})


def _fresh(value: Any, takes_gradient: bool) -> Any:
    if not torch.is_tensor(value):
        return value
    # Not a leaf, so that a change in place is named as such and not by autograd's complaint.
    return value.detach().requires_grad_(takes_gradient and value.is_floating_point()).clone()


def resolve_upstream(upstream: Upstream, registry: Registry) -> Checker:
    part, settings = upstream if isinstance(upstream, tuple) else (upstream, {})
    if not isinstance(part, str):
        return Checker(part, settings)
    named = {name: entry.component for kind in _ORDER[:-1] for name, entry in registry.entries[kind].items()}
    if part not in named:
        raise RelightError(f"`before`: there is no part named `{part}`. {suggest(part, named)}")
    return Checker(named[part], settings)


def _find_upstream(kind: str, needs: list[str], declared: list[str], registry: Registry) -> list[Checker]:
    """Return the shortest chain of installed parts that gives all the `needs`, and most of what is `declared`."""
    if STANDARD.keys() >= {*declared}:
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
        return unfed, len({*needs} - known), len({*declared} - known), len(chain)

    choices = [[None, *(part for part in flows if part.kind == upstream)] for upstream in kinds]
    chains = [[part for part in chain if part] for chain in product(*choices)]
    return [Checker(part, {}) for part in min(chains, key=shortfall)]
