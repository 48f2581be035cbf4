"""Environment maps as targets. Each becomes a colour for each of a capture's lights, and so for each OLAT frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.data.dataset import MapSet
from relightlab.data.fingerprints import file_digests
from relightlab.data.mixing import gather
from relightlab.errors import RelightError
from relightlab.imaging.envmaps import envmap_lighting, neutral_exposure, read_envmap, turned
from relightlab.physics import Lighting, envmap_to_lighting, random_envmap
from relightlab.physics.light_sets import fewer_lights
from relightlab.physics.skies import REVISION, builtin_maps
from relightlab.utils.files import digest

_SUFFIXES = (".hdr", ".exr")


@dataclass(frozen=True)
class EnvmapTarget:
    """An environment map at one rotation, in the place of a pair's target frame."""

    name: str
    #: (K, 3): the ground truth is the sum of the capture's K frames, each times its colour.
    colours: Tensor = field(compare=False, repr=False)


class Envmaps:
    """The built-in environment maps or a folder's, each as 64×32 lights. `key` names the setting, for messages."""

    def __init__(self, source: MapSet, key: str) -> None:
        if isinstance(source, Path):
            files = _files_in(source, key)
            self.maps = {path.name: _read(path) for path in files}
            content: object = file_digests(files)
        else:
            self.maps = {name: envmap_lighting(one, lamps=None) for name, one in builtin_maps().items()}
            content = REVISION
        #: The same for every copy of the maps.
        self.fingerprint = digest(list(self.maps), content)

    def targets(self, lights: Tensor, rotations: int, usable: Tensor) -> list[EnvmapTarget]:
        """Turn each map to evenly spaced rotations, and put it on those `lights` (K, 3) that `usable` (K,) marks."""
        targets = []
        for name, lighting in self.maps.items():
            for degrees in (360 * step / rotations for step in range(rotations)):
                colours = torch.zeros_like(lights)
                colours[usable] = colours_on(lights[usable], turned(lighting, degrees))
                targets.append(EnvmapTarget(f"{name} at {degrees:.4g}°", colours))
        return targets


def random_target(
    lights: Tensor, maps: Envmaps | None, count: int, sharpness: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Choose at most `count` frames, (L,), and their colours, (L, 3), to stand for a random environment map."""
    if maps is None:
        lighting = envmap_to_lighting(random_envmap(generator, sharpness))
    else:
        choices: Sequence[Lighting] = list(maps.maps.values())
        which, turn = torch.rand(2, generator=generator).tolist()
        lighting = turned(choices[int(which * len(choices))], 360 * turn)
    colours = colours_on(lights, fewer_lights(lighting, count))
    frames = colours.any(1).nonzero()[:, 0]
    return frames, colours[frames]


def colours_on(lights: Tensor, lighting: Lighting) -> Tensor:
    """Return the factors (K, 3) with which the `lights` (K, 3) stand for `lighting`, exposed like one unit light."""
    gathered = gather(lighting, F.normalize(lights, dim=1))
    return (
        gathered.weights[0]
        * 2 ** neutral_exposure(gathered)
        / lights.norm(dim=1, keepdim=True).clamp(min=1e-6)
    )


def _files_in(folder: Path, key: str) -> list[Path]:
    listed = sorted(folder.iterdir(), key=lambda path: path.name) if folder.is_dir() else []
    files = [path for path in listed if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")]
    if not files:
        raise RelightError(
            f"`{key}` is {folder}, which is no folder with .hdr or .exr files. Give one, or write {key}=builtin."
        )
    return files


def _read(path: Path) -> Lighting:
    envmap = read_envmap(path)
    try:
        lighting = envmap_lighting(envmap, lamps=None)
    except RelightError as error:
        raise RelightError(f"{path}: {error}") from error
    if not lighting.weights.any():
        raise RelightError(f"The environment map {path} is black. Take it out of its folder.")
    return lighting
