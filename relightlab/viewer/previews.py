"""Quick, approximate renders, for as long as something is being dragged."""

from typing import Any, Literal

import torch
from torch import Tensor

from relightlab.interfaces.layers import Layers
from relightlab.model import Model
from relightlab.physics import Lighting, fibonacci_sphere
from relightlab.physics.light_sets import fewer_lights

Quality = Literal["exact", "stored", "rough"]

BASIS_LIGHTS = 192
ROUGH_LIGHTS = 4
_BASIS = fibonacci_sphere(BASIS_LIGHTS)  # about 15° apart


class PreviewModel:
    """Stands in for a model in one Portrait, and renders many lights at its `quality`.

    exact   as the model does, one render per light
    stored  `image` as a weighted sum of OLAT frames, which are rendered once; `rough` in a new view
    rough   under a few lights that stand for all
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.quality: Quality = "exact"
        # A model that takes a whole environment map or its harmonics needs one render anyway.
        self._per_light = any(
            "target_light" in (*part.needs, *part.optional) for part in model.parts.values()
        )
        #: By each person's encoded layers, which live as long as the Portrait: the unlit layers and the frames.
        self._stored: dict[int, tuple[Layers, Tensor]] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def render(
        self, encoded: Layers, target: Tensor | Lighting, view: tuple[float, float] | None = None
    ) -> Layers:
        is_slow = self._per_light and isinstance(target, Lighting) and target.weights.shape[1] > ROUGH_LIGHTS
        if self.quality == "exact" or not is_slow:
            return self.model.render(encoded, target, view)
        assert isinstance(target, Lighting)
        if self.quality == "rough" or view is not None:
            return self.model.render(encoded, fewer_lights(target, ROUGH_LIGHTS), view)
        if id(encoded) not in self._stored:
            unlit = self.model.render(encoded, Lighting(_BASIS[None, :1], torch.zeros(1, 1, 3)))
            frames = self.model.one_light_frames(encoded, _BASIS)[0].transpose(0, 1).contiguous()
            self._stored[id(encoded)] = unlit, frames
        unlit, frames = self._stored[id(encoded)]
        image = _basis_weights(target).T[:, None].to(frames) @ frames.flatten(2)
        return unlit | {"image": image.view_as(unlit["image"])}


def _basis_weights(lighting: Lighting) -> Tensor:
    """(BASIS_LIGHTS, 3): each light shared among its three nearest stored ones.

    A share is 0 just when the fourth nearest takes its place, so the image never jumps as a light moves.
    """
    distances, nearest = torch.cdist(lighting.directions[0], _BASIS).topk(4, largest=False)
    shares = distances[:, 3:] - distances + 1e-6
    shares = torch.zeros(len(shares), BASIS_LIGHTS).scatter(1, nearest, shares / shares.sum(1, keepdim=True))
    return shares.T @ lighting.weights[0]
