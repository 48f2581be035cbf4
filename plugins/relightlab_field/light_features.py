"""The feature loss of a network that tells where a frame's light comes from (after Meka et al. 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from relightlab import Frames, Inputs, Loss, RelightError, setting
from relightlab.console import progress
from relightlab.data import centre_crop, cover
from relightlab.nn import feature_distance
from relightlab_field.network import Cells, conv
from relightlab_papers import MALLIKARJUN_2021, MEKA_2019

_CAPTURES_A_STEP, _FRAMES_OF_EACH = 8, 2


class LightFeatures(Loss):
    """Mean absolute difference of the features of a VGG-style network, which first learns the lights of the data."""

    name = "light_features"
    paper = MALLIKARJUN_2021
    builds_on = MEKA_2019
    presets = {
        "smoke": {"widths": [4, 4], "steps": 2},
        "paper": {"widths": [64, 128, 256, 512], "steps": 5000},
    }

    @dataclass
    class Config:
        widths: list[int] = setting(
            [8, 16, 32, 32], "Channels of each block of two convolutions.", min=1, max=2048
        )
        steps: int = setting(
            300, "Steps of 16 frames in which it learns, before the model does.", min=1, max=10**6
        )

    def build(self, inputs: Inputs) -> None:
        widths, self.size = self.config.widths or [8], inputs.size
        if not self.spec.is_picture or self.spec.channels != 3:
            raise RelightError(f"light_features compares RGB images, which `{self.config.layer}` is not.")
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(before, after), conv(after, after), nn.MaxPool2d(2, ceil_mode=True))
            for before, after in zip([3, *widths[:-1]], widths, strict=True)
        )
        self.answer = nn.Sequential(Cells(), nn.Flatten(), nn.Linear(16 * widths[-1], 3))
        self.requires_grad_(False)

    def train(self, mode: bool = True) -> "LightFeatures":
        """The network's batch statistics stay as `prepare` leaves them."""
        super().train(False)
        return self

    def prepare(self, captures: Sequence[Frames]) -> None:
        self.blocks.train()
        self.requires_grad_(True)
        optimizer = torch.optim.AdamW(self.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=self.config.steps + 10)
        with progress("Learning the lights", self.config.steps) as advance:
            for _ in range(self.config.steps):
                chosen = torch.randint(len(captures), (_CAPTURES_A_STEP,)).tolist()
                images, lights = zip(*(self._sample(captures[index]) for index in chosen), strict=True)
                guess = self.direction(torch.cat(images).to(next(self.parameters()).device))
                loss = (guess - F.normalize(torch.cat(lights).to(guess), dim=1)).norm(dim=1).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                advance()
        optimizer.zero_grad()
        self.eval().requires_grad_(False)

    def _sample(self, frames: Frames) -> tuple[Tensor, Tensor]:
        """A few frames, masked as the loss will see them, and their lights."""
        chosen = torch.randperm(len(frames.images))[:_FRAMES_OF_EACH]
        mask = frames.truth.get("face_mask", frames.mask)
        images = frames.images[chosen].clamp(0, 1) * (1 if mask is None else mask)
        size = self.size, self.size
        return centre_crop(cover(images, size), size), frames.lights[chosen]

    def direction(self, pictures: Tensor) -> Tensor:
        """The unit vector towards each image's light, (B, 3)."""
        return F.normalize(self.answer(self._features(pictures)[-1]), dim=1)

    def _features(self, pictures: Tensor) -> list[Tensor]:
        features = [(4 * pictures).contiguous(memory_format=torch.channels_last)]
        for block in self.blocks:
            features.append(block(features[-1]))
        return features[1:]

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        if mask is not None:
            prediction, target = prediction * mask, target * mask
        return feature_distance(self._features(prediction), self._features(target))
