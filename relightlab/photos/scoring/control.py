"""The control of the photo measures: a model that knows nothing of a face, sent through the same photo pipeline."""

import torch

from relightlab.config.schema import Choice, ModelSettings
from relightlab.interfaces.component import schema
from relightlab.interfaces.layers import Layers
from relightlab.interfaces.methods import Renderer
from relightlab.model import Model


class _Ramp(Renderer):
    """A grey image that brightens steadily towards the light, whatever the photo shows."""

    name = "control"
    needs = ("source_image", "target_light")
    gives = {"image": 3}

    def forward(self, layers: Layers) -> Layers:
        photos, light = layers["source_image"], layers["target_light"][..., None, None]
        x = torch.linspace(-1, 1, photos.shape[3]).to(photos)
        y = torch.linspace(1, -1, photos.shape[2]).to(photos)[:, None]
        ramp = 0.25 * (light[:, 2] + 2 * (x * light[:, 0] + y * light[:, 1]))
        return {"image": ramp.clamp(min=0)[:, None].expand_as(photos)}


def ramp_model(size: int) -> Model:
    """Return a model without weights or geometry, whose only layer is a ramp towards the light."""
    model = Model(ModelSettings(renderer=Choice(_Ramp, schema(_Ramp)(), "relightlab")), size)
    # The face spans half of the crop, so the ramp is as steep across it whichever model is being scored.
    model.appearance = {"face": [0, 0, 0.5], "cut_out": False}
    return model.eval()
