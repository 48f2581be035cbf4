"""The models round a checked component. Both are assembled as a run's model is."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from relightlab.config.schema import Choice, ModelSettings
from relightlab.interfaces.component import schema
from relightlab.interfaces.layers import Inputs, Layers, LayerSpec
from relightlab.interfaces.methods import Encoder, Part, Renderer
from relightlab.model import Model
from relightlab.physics import lambert, unit


class PartialModel(Model):
    """A few parts, which find the layers in `specs` already there."""

    def __init__(self, specs: Mapping[str, LayerSpec], size: int) -> None:
        self._known = dict(specs)
        super().__init__(ModelSettings(), size)

    def _source_specs(self) -> dict[str, LayerSpec]:
        return dict(self._known)

    def append(self, part: Part) -> None:
        self._add(f"{part.kind}.{len(self.parts)}" if part.kind in self.parts else part.kind, part)

    def run(self, layers: Layers, guidance: Layers) -> Layers:
        """The layers in use, and beside them those that only `forward_train` gives."""
        for key, part in self.parts.items():
            in_step = self._apply_part(key, layers, guidance, True) if part.train_gives else {}
            layers = in_step | self._apply_part(key, layers, guidance, False)
        return layers


class _TinyEncoder(Encoder):
    name = "tiny"
    needs = ("source_image",)
    gives = {"albedo": 3, "normals": 3}

    def build(self, inputs: Inputs) -> None:
        self.network = nn.Conv2d(3, 6, 3, padding=1)

    def forward(self, layers: Layers) -> Layers:
        albedo, normals = self.network(layers["source_image"]).float().chunk(2, dim=1)
        facing = normals.new_tensor([0, 0, 2])[:, None, None]
        return {"albedo": albedo.sigmoid(), "normals": unit(normals + facing)}


class _TinyRenderer(Renderer):
    name = "tiny"
    needs = ("source_image", "target_light")
    optional = ("albedo", "normals")
    gives = {"shading": 1, "diffuse": 3, "image": 3}

    def build(self, inputs: Inputs) -> None:
        self.network = nn.Conv2d(3, 3, 1)

    def forward(self, layers: Layers) -> Layers:
        photo = layers["source_image"]
        shading = lambert(layers.get("normals", unit(torch.ones_like(photo))), layers["target_light"])
        diffuse = layers.get("albedo", photo) * shading
        return {"shading": shading, "diffuse": diffuse, "image": self.network(diffuse).sigmoid()}


def whole_model(parts: Sequence[Choice], size: int) -> Model:
    """A model that relights. A tiny network stands in for an encoder or a renderer that `parts` lacks."""
    tiny = [Choice(part, schema(part)(), "relightlab") for part in (_TinyEncoder, _TinyRenderer)]
    last = {choice.component.kind: choice for choice in (*tiny, *parts)}
    refiners = [choice for choice in parts if choice.component.kind == "refiner"]
    return Model(
        ModelSettings(encoder=last["encoder"], renderer=last["renderer"], refiner=refiners or None), size
    )
