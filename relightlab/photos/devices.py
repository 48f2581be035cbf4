"""The device on which a model relights photos."""

import torch

from relightlab.model import Model
from relightlab.photos.default import default_model
from relightlab.physics import Lighting, direction
from relightlab.utils.distributed import choose_device, lacks_operations, with_cpu_fallback
from relightlab.utils.rng import seeded


def to_device(model: Model, name: str) -> Model:
    """Move the model to the device of that name. `auto` passes over an Apple GPU on which a trial image fails."""
    device = choose_device(name)
    if name != "auto" or not lacks_operations(device):
        return model.to(device)
    return with_cpu_fallback(lambda device: _tried(model, device), device)


def _tried(model: Model, device: torch.device) -> Model:
    """The pretrained model is tried too, since it holds the network that makes the alpha matte on the same device."""
    lighting = Lighting(direction(torch.tensor([[-30, 40]]), 10), torch.ones(1, 2, 3))
    with seeded(device):
        for each in (model.to(device), default_model(device, model)):
            image = torch.rand(1, 3, each.size, each.size)
            each.relight(image, lighting, view=(20, 0) if each.has_views else None)
    return model
