"""The virtual stage as a data set."""

from dataclasses import dataclass

import numpy as np
import torch

from relightlab import Capture, Dataset, Frames, RelightError
from relightlab_stage.casting import SPLITS, split_of, traits_of
from relightlab_stage.rigs import make_rig

RENDERER_VERSION = 1  # raise it with any change to the pixels, so that caches are rendered again


class VirtualStage(Dataset):
    """Synthetic people, ray traced one light at a time, with their true albedo, normals and geometry."""

    name = "virtual_stage"
    uses_processes = True

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        #: Decides who the subjects are and what they do.
        seed: int = 0
        #: Cameras x lights: "6x32" or "8x150".
        rig: str = "6x32"
        #: A tenth of them validate and a tenth test.
        subjects: int = 120
        #: Sequences of each subject, each with its own expression and pose.
        sequences: int = 1
        #: Cameras that see each sequence; null is all of them.
        views: int | None = 1
        #: Lights of each sequence; null is all of them.
        lights: int | None = None
        #: The share of sequences in which a hand is held up.
        occluders: float = 0.12

    config: Config

    def captures(self) -> list[Capture]:
        self._check()
        config = self.config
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
            )
            for number in range(config.subjects)
            for sequence in range(config.sequences)
            for camera in self._cameras(number, sequence)
        ]

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        return {split: [name for name in subjects if split_of(int(name[1:])) == split] for split in SPLITS}

    def load(self, capture: Capture) -> Frames:
        # Imported here, so that commands that render nothing do not wait for SciPy.
        from relightlab_stage.render import render
        from relightlab_stage.subjects import make_subject
        from relightlab_stage.takes import make_take

        config, rig = self.config, make_rig(self.config.rig)
        number, sequence, camera = (int(part.lstrip("seqcam")) for part in capture.name.split("/"))
        lights = self._lights(number, sequence)
        rendering = render(
            make_subject(config.seed, number),
            make_take(config.seed, number, sequence, config.occluders),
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

    def _cameras(self, number: int, sequence: int) -> list[int]:
        rng = np.random.default_rng([self.config.seed, number, 2, sequence])
        return sorted(rng.permutation(len(make_rig(self.config.rig).cameras))[: self.config.views].tolist())

    def _lights(self, number: int, sequence: int) -> list[int]:
        """One lamp from each of equal bands between the front and the back; all cameras share them."""
        rng = np.random.default_rng([self.config.seed, number, 3, sequence])
        count = len(make_rig(self.config.rig).lights)
        return [
            int(rng.choice(band)) for band in np.array_split(np.arange(count), self.config.lights or count)
        ]

    def _check(self) -> None:
        config, rig = self.config, make_rig(self.config.rig)
        limits = {
            "seed": (0, np.inf, "0 or more"),
            "subjects": (3, np.inf, "3 or more, so that each split has one"),
            "sequences": (1, np.inf, "1 or more"),
            "views": (
                1,
                len(rig.cameras),
                f"1 to {len(rig.cameras)} on the rig {config.rig}, or null for all",
            ),
            "lights": (
                3,
                len(rig.lights),
                f"3 to {len(rig.lights)} on the rig {config.rig}, or null for all",
            ),
            "occluders": (0, 1, "a share from 0 to 1"),
        }
        for key, (low, high, fix) in limits.items():
            value = getattr(config, key)
            if value is not None and not low <= value <= high:
                raise RelightError(f"data.{key} is {value}: use {fix}.")
