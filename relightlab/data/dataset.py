"""The Dataset interface, and the settings that every dataset has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

from relightlab.data.captures import Capture, Frames
from relightlab.data.specs import Guidance, is_standard
from relightlab.errors import RelightError
from relightlab.interfaces.component import Component
from relightlab.interfaces.layers import LayerSpec
from relightlab.interfaces.settings.fields import plain, setting
from relightlab.physics.stereo import Method
from relightlab.utils.files import digest

#: The built-in environment maps, or a folder of them.
MapSet = Literal["builtin"] | Path


@dataclass(kw_only=True)
class Augmentation:
    """The settings under `data.augment`, which change training pairs only.

    Lengths are fractions of the image's side. A dataset gives its own defaults in its `Config`.

    Example:
        >>> from relightlab.data import Augmentation
        >>> options = Augmentation(flip_horizontal=0)
        >>> options.flip_horizontal, options.intensity
        (0, (0.6, 1.1))
    """

    flip_horizontal: float = setting(0.5, "Chance of mirroring left and right.", min=0, max=1)
    flip_vertical: float = setting(0.0, "Chance of mirroring top and bottom.", min=0, max=1)
    intensity: tuple[float, float] = setting(
        (0.6, 1.1),
        "Range of the factor on a frame and its light, drawn apart for input and target.",
        min=0,
        max=1000,
    )
    light_noise: float = setting(
        0.01, "Standard deviation of the noise on the lights that the model is told.", min=0, max=10
    )
    crop: bool = setting(True, "Crop anywhere in the frame, not at its centre.")
    shift: float = setting(0.03, "Largest further shift of the crop.", min=0, max=0.5)
    zoom: float = setting(0.05, "Largest change of scale.", min=0, max=0.5)
    warp: float = setting(0.015, "Standard deviation of a smooth random warp.", min=0, max=0.2)
    texture: float = setting(0.1, "Contrast of a random texture multiplied into the albedo.", min=0, max=2)
    mix: float = setting(
        0.0, "Chance that the input is a sum of frames under a random coloured environment.", min=0, max=1
    )
    mix_sharpness: float = setting(
        100.0, "From 1, smooth environments only, to hard lights too.", min=1, max=1e6
    )
    fill: float = setting(
        0.0, "Chance that such an environment has a soft light from the front.", min=0, max=1
    )
    target_mix: float = setting(0.0, "Chance that the target is lit by an environment map.", min=0, max=1)
    target_maps: MapSet | None = setting(
        None,
        "Those environment maps: builtin, a folder, or null for random ones, which leave the scored maps unseen.",
    )
    target_lamps: int = setting(4, "The most lights that stand for such an environment map.", min=2, max=2048)
    backdrop: float = setting(0.0, "Chance of a random background outside the input's mask.", min=0, max=1)
    camera: float = setting(
        0.0, "Chance of a camera's tint, tone curve, blur and noise on the input.", min=0, max=1
    )
    new_view: float = setting(
        0.5, "Chance that the target is another camera's, for a model that takes a view.", min=0, max=1
    )
    extra: Any = setting(None, "A further augmentation by its `type`, or a list of them that run in order.")


@dataclass(kw_only=True)
class DataSettings:
    size: int = setting(128, "Height in pixels of what a model sees.", min=16, max=4096)
    aspect: float = setting(
        1.0, "Its width over its height. Frames are resized to cover that, and cropped.", min=0.25, max=4
    )
    margin: float = setting(
        0.0, "How much larger than the crop frames are kept. 135 rows for 128 are 0.055.", min=0, max=1
    )
    train: list[str] | None = setting(None, "Training subjects. One who is named leaves their usual split.")
    val: list[str] | None = setting(None, "Validation subjects, likewise.")
    test: list[str] | None = setting(None, "Test subjects, likewise.")
    test_fold: tuple[int, int] | None = setting(
        None, "As [2, 4], divide the splits' subjects anew into four folds, and test on the second.", min=1
    )
    pair_offsets: list[int] = setting(
        [7],
        "Of n frames, frame i is scored as relit to (i + offset) mod n. Offsets that n divides are dropped, "
        "and 1 serves if none is left.",
        min=1,
    )
    envmaps: MapSet | None = setting(
        None, "Score under environment maps in place of single lights: builtin, or a folder of them."
    )
    envmap_rotations: int = setting(
        6, "At how many rotations each environment map is scored.", min=1, max=360
    )
    envmap_sources: int = setting(4, "How many of a capture's frames are relit to each of those.", min=1)
    hold_out_lights: bool = setting(
        False, "Keep a quarter of the directions out of training, and score on them."
    )
    guidance: Literal["auto", "truth", "stereo"] = setting(
        "auto", "Where albedo and normals come from; auto takes the ground truth where the data has it."
    )
    stereo: Method = setting(
        "robust",
        "The photometric-stereo fit. robust discounts shadows and highlights, and lit is least squares over "
        "the frames that light a pixel.",
    )
    shadow_fraction: float = setting(
        0.5, "Visibility is 0 below this fraction of the diffuse render.", min=0, max=1
    )
    register: bool = setting(
        False,
        "Shift frames onto their capture's mean position for guidance and training, but not for scoring.",
    )
    background: float = setting(
        0.0,
        "The losses' weight outside the mask, where a model otherwise paints anything. Scores ignore it.",
        min=0,
        max=1,
    )
    augment: Augmentation = setting(Augmentation())

    @property
    def crop_size(self) -> tuple[int, int]:
        return self.size, round(self.size * self.aspect)

    @property
    def frame_size(self) -> tuple[int, int]:
        """Frames are resized until they just cover this (H, W)."""
        height, width = self.crop_size
        return round(height * (1 + self.margin)), round(width * (1 + self.margin))


class Dataset(Component):
    """A source of captures. The core resizes them, adds guidance, caches them and makes the pairs.

    A subclass sets `name` and implements `captures` and `load`.

    Example:
        >>> import torch
        >>> from relightlab import Capture, Dataset, Frames
        >>> class Grey(Dataset):
        ...     name = "grey"
        ...
        ...     def captures(self):
        ...         return [Capture(name, name, version="1") for name in ("anna", "ben", "cara")]
        ...
        ...     def load(self, capture):
        ...         return Frames(torch.full((3, 3, 16, 16), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> dataset = Grey(Grey.Config())
        >>> dataset.split([capture.subject for capture in dataset.captures()])
        {'train': ['ben'], 'val': ['anna'], 'test': ['cara']}
    """

    kind = "dataset"
    Common = DataSettings
    #: False for one that loads `Frames.photo`, so that the capture tools do not take a folder for it.
    has_lights: ClassVar[bool] = True
    #: Call `load` in a process on each core. It pays when loading is slow, as rendering is.
    uses_processes: ClassVar[bool] = False
    #: Whatever its settings, its images are synthetic or published, so W&B gets some unasked. Not inherited.
    public: ClassVar[bool] = False
    #: Its faces' framing, where that is known or too tight to be found, as a run's `appearance`: `face` is their
    #: bounding box's centre x and y, from the image's centre, and its side, in image heights. Photos are
    #: then cropped alike.
    appearance: ClassVar[dict[str, Any] | None] = None
    #: Describes its `truth` and `frame_truth`: by name, channels or a LayerSpec. Standard layers need no entry.
    gives: Mapping[str, int | LayerSpec] = {}
    #: What plugins derive from its guidance. `expect` fills it.
    derived: Mapping[str, Guidance] = {}

    @dataclass(kw_only=True)
    class Config(DataSettings):
        pass

    def captures(self) -> Sequence[Capture]:
        """List every capture, without reading pixels."""
        raise self._lacks("captures")

    def load(self, capture: Capture) -> Frames:
        """Read one capture at any size. To save memory, shrink each frame to `cover` `config.frame_size`."""
        raise self._lacks("load")

    def population(self) -> str:
        """Return text that is the same wherever one name means one person. By default the settings decide it."""
        return digest(self.own_settings())

    def own_settings(self) -> dict[str, Any]:
        common = {field.name for field in fields(DataSettings)}
        return {name: value for name, value in plain(self.config).items() if name not in common}

    def expect(self, wanted: Mapping[str, LayerSpec | None], offered: Mapping[str, Guidance]) -> None:
        """Before any capture is read, the core completes `gives` for the guidance that a run will read.

        What the dataset does not describe, a plugin may, or else the model's layers do, in `wanted`.
        """
        gives, derived = dict(self.gives), dict(self.derived)
        for full_name, implied in sorted(wanted.items()):
            name = full_name.removeprefix("source_")
            own = offered.get(name)
            if own and own.derive:
                derived[name] = own
            if not (is_standard(name) or is_standard(full_name)) and (spec := own.spec if own else implied):
                gives.setdefault(name, spec)
        self.gives, self.derived = gives, derived

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        """Divide the sorted subjects into `train`, `val` and `test`. By default an evenly spaced tenth validates
        and another tests.
        """
        if len(subjects) < 3:
            return {"train": [], "val": [], "test": subjects}
        count = 2 * max(1, round(len(subjects) / 10))
        held = [subjects[(i + 1) * len(subjects) // count - 1] for i in range(count)]
        return {"train": sorted(set(subjects) - set(held)), "val": held[0::2], "test": held[1::2]}


def load_frames(dataset: Dataset, capture: Capture) -> Frames:
    """Load a capture, and raise a RelightError unless it is well formed."""
    frames = dataset.load(capture)
    if not isinstance(frames, Frames):
        raise RelightError(f"dataset {dataset.name}: load() must return Frames, not {type(frames).__name__}.")
    frames.check(capture.name)
    return frames
