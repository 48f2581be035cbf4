"""Each pixel is a point (colour, position, normal). Move the photo's points onto a reference's; keep the colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab import Frames, Inputs, Layers, Renderer, setting
from relightlab.data import linear_to_srgb, resize, srgb_to_linear
from relightlab_papers import SHU_2017
from relightlab_references.mean_face import take_saved_shapes
from relightlab_transport.references import gather_references, resized_crop, working_size
from relightlab_transport.sliced import random_axes, transport

# Brightness, red against green and yellow against blue: orthonormal, so its transpose undoes it.
_OPPONENTS = F.normalize(torch.tensor([[1.0, 1, 1], [1, -1, 0], [1, 1, -2]]), dim=1)


class MassTransport(Renderer):
    """Transfers the lighting of a training subject's frame from the light nearest to the target. Nothing trains."""

    name = "mass_transport"
    paper = SHU_2017
    needs = ("source_image", "target_light")
    gives = {"image": 3}
    presets = {"smoke": {"steps": 4}, "paper": {"size": 128}}

    @dataclass
    class Config:
        position: float = setting(6.0, "Weight of position, −1..1, beside 1 for colour.", min=0, max=20)
        normal: float = setting(6.0, "Weight of the normal.", min=0, max=20)
        smoothing: float = setting(0.8, "Standard deviation of the points' blur.", min=0.001, max=10)
        steps: int = setting(80, "Sets of axes along which the points are matched.", min=1, max=10_000)
        size: int = setting(64, "A photo of more than size² pixels is solved at that many.", min=4, max=512)

    normals: Tensor  # (3, h, w), of the mean face
    lights: Tensor  # (K, 3)
    portraits: Tensor  # (K, 3, h, w)
    axes: Tensor  # (steps, 8, 8)

    def build(self, inputs: Inputs) -> None:
        facing = torch.tensor([0.0, 0.0, 1.0])
        self.register_buffer("normals", facing.view(3, 1, 1).clone())
        self.register_buffer("lights", facing[None])
        self.register_buffer("portraits", torch.zeros(1, 3, 1, 1))
        self.register_buffer("axes", random_axes(self.config.steps, 8))
        self.register_load_state_dict_pre_hook(partial(take_saved_shapes, ("normals", "lights", "portraits")))

    def prepare(self, captures: Sequence[Frames]) -> None:
        self.load_state_dict(gather_references(captures, self.config.size), strict=False)

    def forward(self, layers: Layers) -> Layers:
        target = layers["target_light"]
        lamp = (target[:, None] * F.normalize(self.lights, dim=1)).sum(2).argmax(1)
        gain = target.norm(dim=1) / self.lights[lamp].norm(dim=1)
        return {"image": self.transfer(layers["source_image"], self.portraits[lamp] * gain.view(-1, 1, 1, 1))}

    def transfer(self, photos: Tensor, references: Tensor) -> Tensor:
        """Linear RGB `photos` (B, 3, H, W), lit as `references` (B, 3, any, any) that are cropped alike."""
        size = working_size(photos.shape[2], photos.shape[3], self.config.size)
        photos = linear_to_srgb(photos.float())
        with torch.no_grad(), torch.autocast(photos.device.type, enabled=False):
            opponents, geometry = _OPPONENTS.to(photos.device), self._geometry(size)
            changes = []
            for pair in zip(
                resize(photos, size), linear_to_srgb(resized_crop(references.float(), size)), strict=True
            ):
                points, target = (torch.cat([opponents @ picture.flatten(1), geometry]) for picture in pair)
                moved = transport(points, target, self.axes, self.config.smoothing)
                changes.append((opponents.T @ (moved - points)[:3]).unflatten(1, size))
            change = F.interpolate(torch.stack(changes), photos.shape[2:], mode="bilinear")
        return srgb_to_linear((photos + change).clamp(0, 1))

    def _geometry(self, size: tuple[int, int]) -> Tensor:
        """Each pixel's weighted position and normal, (5, h · w)."""
        pixels = torch.cartesian_prod(*(torch.arange(side) + 0.5 - side / 2 for side in size)).T
        position = pixels.to(self.normals) * 2 / max(size)
        normals = resized_crop(self.normals, size).flatten(1)
        return torch.cat([self.config.position * position, self.config.normal * normals])
