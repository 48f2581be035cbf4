"""An Encoder, a Renderer and Refiners, assembled, checked against one another, and run on batches of pairs."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import cloudpickle
import torch
from torch import Tensor, nn

from relightlab.config.schema import ModelSettings
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.layers import STANDARD, Inputs, Layers, LayerSpec, describe
from relightlab.interfaces.methods import Part
from relightlab.physics import Lighting, View, lighting_to_envmap, lighting_to_harmonics
from relightlab.physics.light_sets import coloured, tinted

_TARGET_FORMS = {"target_harmonics": lighting_to_harmonics, "target_envmap": lighting_to_envmap}
_TARGETS = {name: STANDARD[name] for name in ("target_light", "target_view", *_TARGET_FORMS)}
_PIXELS_AT_ONCE = 16 * 64 * 64


class Pipeline(nn.Module):
    def __init__(self, settings: ModelSettings, size: int) -> None:
        """Assemble the parts for training at `size` pixels; a need that nothing gives is a RelightError."""
        super().__init__()
        #: The height in pixels of the images that it was trained on.
        self.size = size
        self.uses_source_light = settings.source_light
        #: The description of every layer, in the order in which they arise.
        self.specs = self._source_specs()
        #: The layers that parts give, as opposed to the inputs.
        self.given: list[str] = []
        #: By their key under `model`, such as `encoder` or `refiner.0`.
        self.parts: dict[str, Part] = {}
        #: By dotted key, the settings that can change after training.
        self.inference = settings.inference()
        self._reads: dict[str, list[str]] = {}
        self._frozen: list[nn.Module] = []
        for key, choice in settings.parts().items():
            self._add(key, choice.create())
        if isinstance(settings.refiner, list):
            self.refiner = nn.ModuleList(part for part in self.parts.values() if part.kind == "refiner")
        if "image" not in self.specs:
            raise RelightError(
                "Nothing in the model gives `image`. Set model.renderer.type to a renderer that does."
            )
        self.train()

    def _source_specs(self) -> dict[str, LayerSpec]:
        names = ("source_image", "source_light") if self.uses_source_light else ("source_image",)
        return {name: STANDARD[name] for name in names}

    def _add(self, key: str, part: Part) -> None:
        self.specs |= {} if part.kind == "encoder" else _TARGETS
        for name in (*part.needs, *part.optional):
            if part.kind == "encoder" and name.startswith("target_"):
                raise RelightError(
                    f"encoder {part.name} needs `{name}`, but an encoder runs before a target is known."
                )
            if name in part.needs and name not in self.specs:
                fix = (
                    "Choose an earlier part that gives it." if name in STANDARD else suggest(name, self.specs)
                )
                fix = "Set model.source_light=true." if name == "source_light" else fix
                raise RelightError(f"{part.label} needs `{name}`, which nothing before it gives. {fix}")
        self._reads[key] = [name for name in (*part.needs, *part.optional) if name in self.specs]
        oracle = {name: describe(name, STANDARD.get(name, 1)) for name in part.needs_guidance}
        part.build(Inputs({name: self.specs[name] for name in self._reads[key]} | oracle, self.size))
        self._frozen += [module.requires_grad_(False) for module in _frozen_modules(key, part)]
        self.specs |= {name: describe(name, given) for name, given in part.gives.items()}
        self.given = [name for name in self.given if name not in part.gives] + list(part.gives)
        self.parts[key] = part
        if key == part.kind:
            self.add_module(key, part)

    @property
    def needs_guidance(self) -> set[str]:
        return {name for part in self.parts.values() for name in part.needs_guidance}

    @property
    def train_guidance(self) -> set[str]:
        return {name for part in self.parts.values() for name in part.train_guidance}

    @property
    def is_oracle(self) -> bool:
        return bool(self.needs_guidance)

    @property
    def has_views(self) -> bool:
        """Whether it can show the head from another viewpoint."""
        return self.reads("target_view")

    def reads(self, name: str) -> bool:
        return any(name in names for names in self._reads.values())

    @property
    def sums_lights(self) -> bool:
        """Whether it renders each light apart, rather than an environment map or harmonics in one pass."""
        return self.reads("target_light")

    def under_many_lights(self, specs: Mapping[str, LayerSpec], in_step: bool = False) -> set[str]:
        """Name the layers that have a value under several lights. One light's cast shadow, for one, has none."""
        later = [part for part in self.parts.values() if part.kind != "encoder"]
        per_light = set(_TARGET_FORMS).union(*(part.gives for part in later))
        per_light = per_light.union(*(part.train_gives for part in later if in_step))
        return {
            name
            for name, spec in specs.items()
            if not (self.sums_lights and name in per_light) or spec.adds_up or spec.light_invariant
        }

    def can_repeat(self, encoded: Layers) -> bool:
        """Whether these layers can be repeated along the batch. Only a part knows how to do so with opaque ones."""
        specs = self.specs | self.train_specs(self.train_guidance) if self.training else self.specs
        return all(specs[name].space != "opaque" for name in encoded)

    def train_specs(self, guidance: Collection[str]) -> dict[str, LayerSpec]:
        """Describe the layers of a training step on data that has this `guidance`."""
        specs = self._source_specs()
        for key, part in self.parts.items():
            specs |= {} if part.kind == "encoder" else _TARGETS
            for name in (name for name in self._reads[key] if name not in specs):
                raise RelightError(
                    f"{part.label} needs `{name}`, which nothing before it gives in training. Add it to the "
                    "`train_gives` of the part that gives it."
                )
            gives = part.step_gives if part.uses_forward_train(guidance) else part.gives
            specs |= {name: describe(name, given) for name, given in gives.items()}
        return specs

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:  # or their batch statistics would still move
            module.eval()
        return self

    def __getstate__(self) -> Any:
        """Parts from a plugin file or a function cannot be imported by name, so they go by value."""
        classes = (type(part) for part in self.parts.values())
        by_value = any(
            cls.__module__.startswith("relightlab_plugin_") or "<" in cls.__qualname__ for cls in classes
        )
        return cloudpickle.dumps(super().__getstate__()) if by_value else super().__getstate__()

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(cloudpickle.loads(state) if isinstance(state, bytes) else state)

    def forward_train(self, inputs: Layers, guidance: Layers) -> Layers:
        """Compute every layer of a training step. Nothing else calls a part's `forward_train`."""
        return self.render_pairs(
            self.encode_pairs(inputs, guidance, in_step=True), inputs, guidance, in_step=True
        )

    def forward_pairs(self, inputs: Layers, guidance: Layers) -> Layers:
        """Compute every layer as it is scored. Only an oracle's parts are shown any `guidance`."""
        return self.render_pairs(self.encode_pairs(inputs, guidance), inputs, guidance)

    def encode_pairs(self, inputs: Layers, guidance: Layers, in_step: bool = False) -> Layers:
        layers = {name: inputs[name] for name in self._source_specs()}
        return self._apply_part("encoder", layers, guidance, in_step) if "encoder" in self.parts else layers

    def render_pairs(
        self, encoded: Layers, inputs: Layers, guidance: Layers, in_step: bool = False
    ) -> Layers:
        """Render the targets of any pairs whose sources gave the `encoded` layers."""
        view = {"target_view": inputs["target_view"]} if "target_view" in inputs else {}
        if "target_lamps" not in inputs:
            return self._render(encoded | view, inputs["target_light"], guidance, in_step)
        lights, colours = inputs["target_lamps"], inputs["target_colours"]
        if self.sums_lights:
            layers = self._render_sum(encoded | view, lights, colours, guidance, in_step)
        else:
            layers = self._render(encoded | view, coloured(lights, colours), guidance, in_step)
        return layers | {"target_light": inputs["target_light"]}

    def _render_sum(
        self, encoded: Layers, lights: Tensor, colours: Tensor, guidance: Layers, in_step: bool
    ) -> Layers:
        """Sum colour × render over each pair's (B, K, 3) lights. A layer that does not add up is the first light's."""
        layers = self._render(encoded, lights[:, 0], guidance, in_step)
        specs = self.train_specs(guidance) if in_step else self.specs
        sums = {
            name: value * tinted(colours[:, 0], value.shape[1])[..., None, None]
            for name, value in layers.items()
            if specs[name].adds_up and value is not encoded.get(name)
        }
        pairs, others = colours[:, 1:].any(2).nonzero().T
        if is_plain := self.can_repeat(encoded):  # then dark lights cost nothing
            passes = [(pairs, others + 1)] if len(pairs) else []
        else:
            passes = [(torch.arange(len(lights)).to(pairs), light + 1) for light in others.unique()]
        shown = (self.needs_guidance | self.train_guidance | {"mask"}) & guidance.keys()
        for rows, slots in passes:
            own = (
                {name: value.index_select(0, rows) for name, value in encoded.items()}
                if is_plain
                else encoded
            )
            known = {name: guidance[name][rows] for name in shown}
            more = self._render(own, lights[rows, slots], known, in_step)
            for name, total in sums.items():
                factors = tinted(colours[rows, slots], total.shape[1])[..., None, None]
                sums[name] = total.index_add(0, rows, more[name] * factors)
        return layers | sums

    def _render(
        self, layers: Layers, target: Tensor | Lighting, guidance: Layers, in_step: bool = False
    ) -> Layers:
        lighting = target if isinstance(target, Lighting) else Lighting.from_vector(target)
        layers = layers | {name: form(lighting) for name, form in _TARGET_FORMS.items() if self.reads(name)}
        if not isinstance(target, Lighting):
            layers["target_light"] = target
        if self.has_views and "target_view" not in layers:
            layers["target_view"] = View.orbit(lighting.weights.new_zeros(len(lighting.weights), 2)).pack()
        for key in (key for key in self.parts if key != "encoder"):
            layers = self._apply_part(key, layers, guidance, in_step)
        return layers

    def _render_lighting(self, encoded: Layers, lighting: Lighting) -> Layers:
        """Light adds up: sum the radiance layers of one render per light. Other per-light layers have no sum."""
        if not self.sums_lights:
            return self._render(encoded, lighting, {})
        total: Layers = {}
        for chunk, layers in self._render_each(encoded, lighting.directions):
            for name, value in layers.items():
                if self.specs[name].light_invariant:
                    total[name] = value[:, 0]
                elif self.specs[name].role == "radiance":
                    for frame, weight in zip(
                        value.unbind(1), lighting.weights[:, chunk].unbind(1), strict=True
                    ):
                        so_far = total.get(name, frame.new_zeros(()))
                        total[name] = so_far.addcmul(frame, weight[..., None, None])
        return encoded | total

    def _render_each(self, encoded: Layers, lights: Tensor) -> Iterator[tuple[slice, Layers]]:
        """Yield a few of the (B, K, 3) lights at a time: their slice, and the new images, (B, k, C, H, W)."""
        photos = encoded["source_image"]
        at_once = max(1, _PIXELS_AT_ONCE // photos[:, 0].numel()) if self.can_repeat(encoded) else 1
        later = [name for part in self.parts.values() if part.kind != "encoder" for name in part.gives]
        images = [name for name in later if self.specs[name].is_picture]
        for start in range(0, lights.shape[1], at_once):
            chunk = slice(start, start + at_once)
            count = lights[:, chunk].shape[1]
            repeated = {
                name: value.repeat_interleave(count, dim=0) if count > 1 else value
                for name, value in encoded.items()
            }
            layers = self._render(repeated, lights[:, chunk].flatten(0, 1), {})
            layers["image"] = layers["image"].clamp(min=0)
            yield chunk, {name: layers[name].unflatten(0, (-1, count)) for name in images}

    def _apply_part(self, key: str, layers: Layers, guidance: Layers, in_step: bool) -> Layers:
        part = self.parts[key]
        seen = {name: layers[name] for name in self._reads[key]}
        seen |= {name: guidance[name] for name in part.needs_guidance}
        try:
            if in_step and part.uses_forward_train(guidance):
                seen |= {name: layers[name] for name in part.optional if name in layers}
                shown = {name: guidance[name] for name in (*part.train_guidance, "mask") if name in guidance}
                declared, given = part.step_gives, part.forward_train(seen, shown)
            else:
                declared, given = part.gives, part(seen)
        except KeyError as error:
            name = error.args[0] if error.args and isinstance(error.args[0], str) else ""
            if name in self.specs.keys() - seen.keys():
                raise RelightError(f"{part.label} reads the layer {error}. Add it to its `needs`.") from error
            if in_step and part.uses_forward_train(guidance) and name in (*guidance, *STANDARD):
                raise RelightError(f"{part.label} reads {error}. Add it to its `train_guidance`.") from error
            raise
        if not isinstance(given, Mapping) or set(given) != set(declared):
            found = sorted(given) if isinstance(given, Mapping) else type(given).__name__
            raise RelightError(
                f"{part.label} declares that it gives {sorted(declared)}, but returned {found}."
            )
        return layers | {
            name: _checked(value, describe(name, declared[name]), name, part.label)
            for name, value in given.items()
        }


def _frozen_modules(key: str, part: Part) -> list[nn.Module]:
    if not isinstance(part.config.frozen, list):
        return [part] if part.config.frozen else []
    modules = dict(part.named_modules())
    for name in set(part.config.frozen) - modules.keys():
        own = dict(part.named_children())
        raise RelightError(f"model.{key}.frozen: {part.label} has no module `{name}`. {suggest(name, own)}")
    return [modules[name] for name in part.config.frozen]


def _checked(value: Tensor, spec: LayerSpec, name: str, part: str) -> Tensor:
    """Check the layer's shape, and return it in float32, whatever precision its network ran in."""
    if not spec.is_picture and spec.space != "vector":
        return value
    if value.dim() != (4 if spec.is_picture else 2) or value.shape[1] != spec.channels:
        shape = f"(B, {spec.channels}, H, W)" if spec.is_picture else f"(B, {spec.channels})"
        raise RelightError(f"{part} declares `{name}` as {shape}, but returned {tuple(value.shape)}.")
    return value.float()
