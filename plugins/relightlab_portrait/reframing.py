"""An augmentation that frames a face a little otherwise, as a face detector does."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from relightlab import Augmenter, Layers, setting
from relightlab.data import BatchRng, Specs
from relightlab.nn import resample
from relightlab.physics import unit


class Reframe(Augmenter):
    """Shifts by whole pixels and zooms both axes alike, which keeps normals true. It is for data of images alone."""

    name = "reframe"

    @dataclass
    class Config:
        shift: float = setting(0.035, "Largest shift, as a fraction of the side.", min=0, max=0.5)
        zoom: float = setting(0.12, "Largest change of scale.", min=0, max=0.4)

    def forward(self, layers: Layers, specs: Specs, rng: BatchRng) -> Layers:
        images = {name: value for name, value in layers.items() if specs[name].space == "image"}
        stack, framed = torch.cat(list(images.values()), dim=1), []
        size = stack.shape[2:]
        for sample, (zoom, down, right) in zip(
            stack.split(1), (2 * rng.uniform(3) - 1).tolist(), strict=True
        ):
            rows, columns = (round(self.config.zoom * zoom * side / 2) for side in size)
            down, right = (
                round(self.config.shift * down * size[0]),
                round(self.config.shift * right * size[1]),
            )
            margins = columns + right, columns - right, rows + down, rows - down
            framed.append(resample(F.pad(sample, margins, mode="replicate"), size, "bicubic"))
        result = dict(
            zip(images, torch.cat(framed).split([each.shape[1] for each in images.values()], 1), strict=True)
        )
        for name, value in result.items():  # bicubic weights overshoot
            if specs[name].role == "normal":
                result[name] = unit(value)
            elif not specs[name].signed:
                result[name] = value.clamp(0, 1 if specs[name].role == "mask" else None)
        return result
