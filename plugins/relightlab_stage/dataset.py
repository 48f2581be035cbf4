"""The virtual stage as a dataset."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from relightlab import Capture, Dataset, Frames, LayerSpec, RelightError, setting
from relightlab.physics import evenly_lit
from relightlab_stage.demographics import SPLITS, split_of, traits_of
from relightlab_stage.rigs import make_rig

if TYPE_CHECKING:
    from relightlab_stage.sequences import Take
    from relightlab_stage.subjects import Subject

RENDERER_VERSION = 2  # raise it with any change to the pixels, so that caches are rendered again

_MOST_CAPTURES = 100_000


class VirtualStage(Dataset):
    """Synthetic people, ray traced one light at a time (OLAT), with ground-truth albedo, normals and geometry."""

    name = "virtual_stage"
    uses_processes = True
    public = True
    gives = {
        "face_mask": LayerSpec(1, role="mask", light_invariant=True),
        "head_shape": LayerSpec(64, "vector", "geometry"),
        "head_expression": LayerSpec(52, "vector", "geometry"),
        "head_colour": LayerSpec(64, "vector", "geometry"),
        "head_pose": LayerSpec(6, "vector", "geometry"),
    }
    presets = {"smoke": {"subjects": 4, "lights": 8}}

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        seed: int = setting(0, "Decides who the subjects are and what they do.", min=0)
        rig: str = setting("6x32", "Cameras × lights: 6x32, 8x150 or 1x150.")
        subjects: int = setting(144, "People; a tenth of them validate and a tenth test.", min=3, max=10_000)
        sequences: int = setting(
            1, "Sequences of each subject, each with its expression and pose.", min=1, max=1000
        )
        views: int | None = setting(1, "Cameras that see each sequence; null is all of them.", min=1)
        lights: int | None = setting(None, "Lights of each sequence; null is all of them.", min=3)
        occluders: float = setting(0.12, "The share of sequences with a hand held up.", min=0, max=1)
        background: float = setting(0.25, "The losses' weight outside the mask.", min=0, max=1)

    config: Config

    def captures(self) -> list[Capture]:
        self._check()
        config, cameras = self.config, len(make_rig(self.config.rig).cameras)
        settings = (
            RENDERER_VERSION,
            config.seed,
            config.rig,
            config.lights,
            config.occluders,
            config.frame_size,
        )
        return [
            Capture(
                subject=f"s{number:03d}",
                name=f"s{number:03d}/seq{sequence}/cam{camera}",
                version=" ".join(map(str, settings)),
                groups=traits_of(number)._asdict(),
                scene=f"s{number:03d}/seq{sequence}",
            )
            for number in range(config.subjects)
            for sequence in range(config.sequences)
            for camera in self._cameras(number, sequence, cameras)
        ]

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        return {split: [name for name in subjects if split_of(int(name[1:])) == split] for split in SPLITS}

    def population(self) -> str:
        return f"seed {self.config.seed}"

    def load(self, capture: Capture) -> Frames:
        # Imported here, so that commands that render nothing do not wait for SciPy.
        from relightlab_stage.render import render

        config, rig = self.config, make_rig(self.config.rig)
        number, sequence, camera = (int(part.lstrip("seqcam")) for part in capture.name.split("/"))
        lights = self._lights(number, sequence)
        rendering = render(
            *self._cast(number, sequence),
            rig.cameras[camera],
            rig.lights[lights],
            config.frame_size,
            noise=np.random.default_rng([config.seed, number, 4, sequence, camera]),
        )
        return Frames(
            images=torch.from_numpy(rendering.images),
            lights=torch.from_numpy(rendering.lights),
            names=[rig.names[light] for light in lights],
            mask=torch.from_numpy(rendering.mask),
            truth={name: torch.from_numpy(value) for name, value in rendering.truth.items()},
            frame_truth={"visibility": torch.from_numpy(rendering.visibility)},
        )

    def _cast(self, number: int, sequence: int) -> tuple["Subject", "Take"]:
        from relightlab_stage.sequences import make_take
        from relightlab_stage.subjects import make_subject

        config = self.config
        return make_subject(config.seed, number), make_take(config.seed, number, sequence, config.occluders)

    def _cameras(self, number: int, sequence: int, count: int) -> list[int]:
        rng = np.random.default_rng([self.config.seed, number, 2, sequence])
        return sorted(rng.permutation(count)[: self.config.views].tolist())

    def _lights(self, number: int, sequence: int) -> list[int]:
        """One light from each of equal bands between the front and the back; all cameras share them."""
        rng = np.random.default_rng([self.config.seed, number, 3, sequence])
        count = len(make_rig(self.config.rig).lights)
        return [
            int(rng.choice(band)) for band in np.array_split(np.arange(count), self.config.lights or count)
        ]

    def _check(self) -> None:
        config, rig = self.config, make_rig(self.config.rig)
        for key, most in (("views", len(rig.cameras)), ("lights", len(rig.lights))):
            value = getattr(config, key)
            if value is not None and value > most:
                raise RelightError(
                    f"data.{key} is {value}, but the rig {config.rig} has {most}. "
                    f"Use at most {most}, or null for all, or another data.rig."
                )
        count = config.subjects * config.sequences * (config.views or len(rig.cameras))
        if count > _MOST_CAPTURES:
            raise RelightError(
                f"data.subjects × data.sequences × data.views makes {count:,} captures, and the limit is "
                f"{_MOST_CAPTURES:,}. Lower one of them."
            )


class VariedStage(VirtualStage):
    """The virtual stage with glasses, shiny skin and turned heads, framed as the photo pipeline frames a face."""

    name = "varied_stage"
    public = True
    appearance = {"face": [0, 0.035, 0.65]}
    gives = VirtualStage.gives | {"even": LayerSpec(3, role="reflectance")}

    @dataclass(kw_only=True)
    class Config(VirtualStage.Config):
        rig: str = setting("1x150", "Cameras × lights: 6x32, 8x150 or 1x150.")
        lights: int | None = setting(28, "Lights of each sequence; null is all of them.", min=3)
        occluders: float = setting(0.05, "The share of sequences with a hand held up.", min=0, max=1)
        glasses: float = setting(0.18, "The share of people who wear glasses.", min=0, max=1)
        shiny: float = setting(0.5, "The share of people whose skin is shinier than usual.", min=0, max=1)
        turned: float = setting(
            0.35, "The share of heads turned by up to 50°, and 22° up or down.", min=0, max=1
        )

    config: Config

    def captures(self) -> list[Capture]:
        variety = f" varied {self.config.glasses} {self.config.shiny} {self.config.turned}"
        return [replace(capture, version=capture.version + variety) for capture in super().captures()]

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        """Only among the first 200 are any held out."""
        splits = super().split([name for name in subjects if int(name[1:]) < 200])
        return splits | {"train": splits["train"] + [name for name in subjects if int(name[1:]) >= 200]}

    def _cast(self, number: int, sequence: int) -> tuple["Subject", "Take"]:
        from relightlab_stage.varied import Variety

        config, (subject, take) = self.config, super()._cast(number, sequence)
        variety = Variety(config.glasses, config.shiny, config.turned)
        return (
            variety.subject(np.random.default_rng([config.seed, number, 5]), subject),
            variety.take(np.random.default_rng([config.seed, number, 6, sequence]), take),
        )

    def load(self, capture: Capture) -> Frames:
        frames = super().load(capture)
        frames.truth["even"] = evenly_lit(
            frames.images, frames.lights, frames.truth["albedo"], frames.truth["normals"]
        )
        return frames
