"""A method: an Encoder, a Renderer and a Refiner, assembled and checked against one another."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from relightlab.config.schema import ModelSettings
from relightlab.data.captures import BRIGHTEST_MEAN
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.layers import STANDARD, Inputs, Layers, LayerSpec, describe
from relightlab.interfaces.methods import Part
from relightlab.physics import Lighting, View, lighting_to_envmap, lighting_to_harmonics

_TARGET_FORMS = {"target_harmonics": lighting_to_harmonics, "target_envmap": lighting_to_envmap}
_PIXELS_AT_ONCE = 16 * 64 * 64

Angles = Tensor | Sequence[float] | None


class Model(nn.Module):
    """Relights pictures. `relightlab.load` returns one."""

    def __init__(self, settings: ModelSettings, size: int) -> None:
        """Assemble the parts for training at `size` pixels; a need that nothing gives is a RelightError."""
        super().__init__()
        #: The height in pixels of the pictures that it was trained on.
        self.size = size
        #: How those pictures were framed and coloured, where its run has recorded that.
        self.appearance: dict[str, Any] | None = None
        self.uses_source_light = settings.source_light
        #: The description of every layer, in the order in which they arise.
        self.specs = {name: STANDARD[name] for name in ("source_image", "source_light")}
        if not settings.source_light:
            del self.specs["source_light"]
        #: The layers that parts give, as opposed to the inputs.
        self.given: list[str] = []
        self.parts: dict[str, Part] = {}
        self._reads: dict[str, list[str]] = {}
        for kind, choice in settings.parts().items():
            if kind != "encoder":
                self.specs |= {
                    name: STANDARD[name] for name in ("target_light", "target_view", *_TARGET_FORMS)
                }
            self._add(kind, choice.create(), size)
        if "image" not in self.given:
            raise RelightError(
                "Nothing in the model gives `image`. Set model.renderer.type to a renderer that does."
            )
        self.train()  # which puts frozen parts in eval mode

    def _add(self, kind: str, part: Part, size: int) -> None:
        for name in (*part.needs, *part.optional):
            if kind == "encoder" and name.startswith("target_"):
                raise RelightError(
                    f"encoder {part.name} needs `{name}`, but an encoder runs before a target is known."
                )
            if name in part.needs and name not in self.specs:
                fix = "Set model.source_light=true." if name == "source_light" else suggest(name, self.specs)
                fix = (
                    "Choose an earlier part that gives it."
                    if name in STANDARD and name != "source_light"
                    else fix
                )
                raise RelightError(f"{kind} {part.name} needs `{name}`, which nothing before it gives. {fix}")
        self._reads[kind] = [name for name in (*part.needs, *part.optional) if name in self.specs]
        oracle = {name: describe(name, STANDARD.get(name, 1)) for name in part.needs_guidance}
        part.build(Inputs({name: self.specs[name] for name in self._reads[kind]} | oracle, size))
        if part.config.frozen:
            part.requires_grad_(False)
        self.specs |= {name: describe(name, given) for name, given in part.gives.items()}
        self.given = [name for name in self.given if name not in part.gives] + list(part.gives)
        self.parts[kind] = part
        self.add_module(kind, part)

    @property
    def needs_guidance(self) -> set[str]:
        return {name for part in self.parts.values() for name in part.needs_guidance}

    @property
    def is_oracle(self) -> bool:
        return bool(self.needs_guidance)

    @property
    def has_views(self) -> bool:
        """Whether it can show the head from another viewpoint."""
        return self._is_read("target_view")

    def __getstate__(self) -> Any:
        """Parts from a plugin file or a function cannot be imported by name, so they go by value."""
        classes = (type(part) for part in self.parts.values())
        by_value = any(
            cls.__module__.startswith("relightlab_plugin_") or "<" in cls.__qualname__ for cls in classes
        )
        return cloudpickle.dumps(super().__getstate__()) if by_value else super().__getstate__()

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(cloudpickle.loads(state) if isinstance(state, bytes) else state)

    def train(self, mode: bool = True) -> "Model":
        super().train(mode)
        for part in self.parts.values():
            if part.config.frozen:  # or its batch statistics would still move
                part.eval()
        return self

    def forward(self, inputs: Layers, guidance: Layers | None = None) -> Layers:
        """Every layer for a batch of pairs. Only an oracle's parts are shown any `guidance`."""
        return self.render_pairs(self.encode_pairs(inputs, guidance), inputs, guidance)

    def encode_pairs(self, inputs: Layers, guidance: Layers | None = None) -> Layers:
        """The first half of `forward`."""
        return self._encode(inputs["source_image"], inputs["source_light"], guidance)

    def render_pairs(self, encoded: Layers, inputs: Layers, guidance: Layers | None = None) -> Layers:
        """Its second half, for any pairs that have those sources."""
        view = {"target_view": inputs["target_view"]} if "target_view" in inputs else {}
        return self._render(encoded | view, inputs["target_light"], guidance)

    def relight(
        self, images: Tensor, target: Tensor | Lighting, source: Tensor | None = None, view: Angles = None
    ) -> Tensor:
        """Linear RGB (B, 3, H, W) under the `target` light: (B, 3), one (3,) for all, or a Lighting.

        `source` is the input's light. A model that was trained with one takes None as a frontal light.
        `view` moves the camera round the head to an (azimuth, elevation) in degrees, or (B, 2) of them, where the
        model `has_views`. Lights stay in the input's camera space, so they do not move with it.
        """
        return self.decompose(images, target, source, view)["image"]

    def decompose(
        self, images: Tensor, target: Tensor | Lighting, source: Tensor | None = None, view: Angles = None
    ) -> Layers:
        """Like `relight`, but every layer by name."""
        layers = self.render(self.encode(images, source), target, view)
        return {
            name: value.to(images.device) if torch.is_tensor(value) else value
            for name, value in layers.items()
        }

    def encode(self, images: Tensor, source: Tensor | None = None) -> Layers:
        """The first half of `decompose`: the layers that no target changes, on the model's device."""
        if self.is_oracle:
            raise RelightError(
                "This method is an oracle: it reads the guidance, so it cannot relight a new photo."
            )
        if not (
            torch.is_tensor(images)
            and images.dim() == 4
            and images.shape[1] == 3
            and images.is_floating_point()
        ):
            raise RelightError(
                "`images` must be a float tensor (B, 3, H, W) of linear RGB, where 1 is white."
            )
        if not images.mean() <= BRIGHTEST_MEAN:
            raise RelightError(
                f"`images` has a mean of {images.mean():.3g}. Pass finite linear RGB, where 1 is white."
            )
        device = next((t.device for t in (*self.parameters(), *self.buffers())), images.device)
        photos = images.to(device, torch.float32)
        source = _per_image(source if source is not None else (0.0, 0.0, 1.0), "source", photos)
        with self._in_use():
            return self._encode(photos.clamp(0, 1), source, None)  # clamped, as in training

    def render(self, encoded: Layers, target: Tensor | Lighting, view: Angles = None) -> Layers:
        """The second half of `decompose`, for the result of `encode`."""
        photos = encoded["source_image"]
        encoded, turn = self._seen_from(encoded, view)
        with self._in_use():
            if isinstance(target, Lighting):
                directions, weights = (
                    part.to(photos).expand(len(photos), -1, -1)
                    for part in (target.directions, target.weights)
                )
                layers = self._render_lamps(encoded, Lighting(directions @ turn, weights))
            else:
                layers = self._render(
                    encoded, (_per_image(target, "target", photos)[:, None] @ turn)[:, 0], None
                )
        return layers | {"image": layers["image"].clamp(min=0)}

    def one_light_frames(self, encoded: Layers, lights: Tensor, view: Angles = None) -> Tensor:
        """(B, K, 3, H, W): the result of `encode` under each of the (K, 3) `lights`."""
        photos = encoded["source_image"]
        encoded, turn = self._seen_from(encoded, view)
        with self._in_use():
            chunks = self._render_each(encoded, lights.to(photos).expand(len(photos), -1, -1) @ turn)
            return torch.cat([layers["image"] for _, layers in chunks], dim=1)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        was_training = self.training
        if was_training:
            self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            if was_training:
                self.train()

    def _seen_from(self, encoded: Layers, view: Angles) -> tuple[Layers, Tensor]:
        """The layers with `target_view`, and the matrix that takes rows of lights into that view's space."""
        photos = encoded["source_image"]
        if view is None:
            return encoded, torch.eye(3, device=photos.device)
        if not self.has_views:
            raise RelightError(
                "This method keeps the photo's viewpoint. Leave out the view, or use one that takes "
                "`target_view`, such as reflectance_field."
            )
        orbit = View.orbit(_per_image(view, "view", photos, 2))
        return encoded | {"target_view": orbit.pack()}, orbit.rotation.mT

    def _encode(self, images: Tensor, source: Tensor, guidance: Layers | None) -> Layers:
        layers = {"source_image": images} | ({"source_light": source} if self.uses_source_light else {})
        return self._apply_part("encoder", layers, guidance)

    def _render(self, layers: Layers, target: Tensor | Lighting, guidance: Layers | None) -> Layers:
        lighting = target if isinstance(target, Lighting) else Lighting.from_vector(target)
        layers = layers | {
            name: form(lighting) for name, form in _TARGET_FORMS.items() if self._is_read(name)
        }
        if not isinstance(target, Lighting):
            layers["target_light"] = target
        if self.has_views and "target_view" not in layers:
            layers["target_view"] = View.orbit(lighting.weights.new_zeros(len(lighting.weights), 2)).pack()
        return self._apply_part("refiner", self._apply_part("renderer", layers, guidance), guidance)

    def _render_lamps(self, encoded: Layers, lighting: Lighting) -> Layers:
        """Light adds up: sum the radiance layers of one render per lamp. Other per-lamp layers have no sum."""
        if not self._is_read("target_light"):
            return self._render(encoded, lighting, None)
        total: Layers = {}
        for lamps, layers in self._render_each(encoded, lighting.directions):
            for name, value in layers.items():
                if self.specs[name].light_invariant:
                    total[name] = value[:, 0]
                elif self.specs[name].role == "radiance":
                    weighted = value * lighting.weights[:, lamps, :, None, None]
                    total[name] = total.get(name, 0) + weighted.sum(1)
        return encoded | total

    def _render_each(self, encoded: Layers, lights: Tensor) -> Iterator[tuple[slice, Layers]]:
        """For a few of the (B, K, 3) lights at a time: which they are, and the new pictures, (B, k, C, H, W)."""
        photos = encoded["source_image"]
        # Only a part knows how its opaque layers hold a batch.
        is_plain = all(self.specs[name].space != "opaque" for name in encoded)
        at_once = max(1, _PIXELS_AT_ONCE // photos[:, 0].numel()) if is_plain else 1
        for start in range(0, lights.shape[1], at_once):
            lamps = slice(start, start + at_once)
            count = lights[:, lamps].shape[1]
            repeated = {
                name: value.repeat_interleave(count, dim=0) if count > 1 else value
                for name, value in encoded.items()
            }
            layers = self._render(repeated, lights[:, lamps].flatten(0, 1), None)
            layers["image"] = layers["image"].clamp(min=0)
            later = [name for kind, part in self.parts.items() if kind != "encoder" for name in part.gives]
            yield (
                lamps,
                {
                    name: layers[name].unflatten(0, (-1, count))
                    for name in later
                    if self.specs[name].is_picture
                },
            )

    def _is_read(self, name: str) -> bool:
        return any(name in names for names in self._reads.values())

    def _apply_part(self, kind: str, layers: Layers, guidance: Layers | None) -> Layers:
        if kind not in self.parts:
            return layers
        part = self.parts[kind]
        seen = {name: layers[name] for name in self._reads[kind]}
        seen |= {name: (guidance or {})[name] for name in part.needs_guidance}
        try:
            given = part(seen)
        except KeyError as error:
            if error.args and error.args[0] in self.specs.keys() - seen.keys():
                raise RelightError(
                    f"{kind} {part.name} reads the layer {error}. Add it to its `needs`."
                ) from error
            raise
        if not isinstance(given, Mapping) or set(given) != set(part.gives):
            found = sorted(given) if isinstance(given, Mapping) else type(given).__name__
            raise RelightError(
                f"{kind} {part.name} declares that it gives {sorted(part.gives)}, but returned {found}."
            )
        label = f"{kind} {part.name}"
        return layers | {
            name: _checked(value, describe(name, part.gives[name]), name, label)
            for name, value in given.items()
        }


def _checked(value: Tensor, spec: LayerSpec, name: str, part: str) -> Tensor:
    """The layer in float32, whatever precision its network ran in."""
    if not spec.is_picture and spec.space != "vector":
        return value
    if value.dim() != (4 if spec.is_picture else 2) or value.shape[1] != spec.channels:
        shape = f"(B, {spec.channels}, H, W)" if spec.is_picture else f"(B, {spec.channels})"
        raise RelightError(f"{part} declares `{name}` as {shape}, but returned {tuple(value.shape)}.")
    return value.float()


def _per_image(values: Tensor | Sequence[float], name: str, images: Tensor, width: int = 3) -> Tensor:
    values = torch.as_tensor(values).to(images)
    if values.shape not in ((width,), (1, width), (len(images), width)):
        each = "light" if width == 3 else "azimuth and elevation"
        raise RelightError(
            f"`{name}` must be ({len(images)}, {width}), one {each} per image, not {tuple(values.shape)}."
        )
    return values.expand(len(images), width)
