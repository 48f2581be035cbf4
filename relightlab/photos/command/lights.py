"""The light that a user asks for: directional lights, an environment map, and how they move."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import torch
from PIL import ImageColor
from torch import Tensor

from relightlab.errors import RelightError, suggest
from relightlab.imaging.envmaps import (
    MOST_STOPS,
    envmap_lighting,
    envmap_view,
    neutral_exposure,
    read_envmap,
    turned,
)
from relightlab.imaging.images import srgb_to_linear
from relightlab.photos.inputs import BRIGHTEST, together
from relightlab.physics import Lighting, direction, harmonics_to_lighting, lighting_to_harmonics

Motion = Literal["orbit", "spiral", "turn"]

MOST_FRAMES = 100_000
_FRAMES = {"orbit": 75, "spiral": 1024, "turn": 75}
_SPIRAL_TURNS = 16
_HARMONICS_MAP = (8, 16)


class Light(NamedTuple):
    """A directional light. Angles are degrees. The colour is a CSS name, #rrggbb, or linear (r, g, b)."""

    azimuth: float
    elevation: float
    intensity: float = 1.0
    colour: str | Sequence[float] = "white"


#: A Light, its fields as a tuple, or as the command takes them: "60,20,0.8,orange".
LightLike = str | Sequence[float | str | Sequence[float]]


def parse_light(light: LightLike) -> Lighting:
    fields: Sequence = [part.strip() for part in light.split(",", 3)] if isinstance(light, str) else light
    try:
        *numbers, colour = Light(*fields)
        azimuth, elevation, intensity = (float(number) for number in numbers)
        if isinstance(colour, str):
            rgb = srgb_to_linear(torch.tensor(ImageColor.getrgb(colour)[:3]) / 255)
        else:
            rgb = torch.tensor(colour).float().view(3)
    except (TypeError, ValueError, RuntimeError) as error:
        raise RelightError(
            f"The light {light!r} is not AZIMUTH,ELEVATION[,INTENSITY[,COLOUR]], such as 60,20 or -45,0,0.5,orange."
        ) from error
    weight = intensity * rgb
    if not (abs(azimuth) <= 360 and abs(elevation) <= 90 and ((weight >= 0) & (weight <= BRIGHTEST)).all()):
        raise RelightError(
            f"The light {light!r} needs an azimuth within ±360, an elevation within ±90, and an intensity from 0 "
            f"to {BRIGHTEST}."
        )
    return Lighting(direction(azimuth, elevation).view(1, 1, 3), weight.view(1, 1, 3))


def orbit(phase: float) -> Tensor:
    """(3,): round the line of sight and 60° from it, from the right over the top, as `phase` runs from 0 to 1."""
    return direction(90 - 360 * phase, 30)[[0, 2, 1]]


def spiral(phase: float) -> Tensor:
    """(3,): from the top of the sphere to its bottom, over equal areas in equal times."""
    return direction(360 * _SPIRAL_TURNS * phase, math.degrees(math.asin(1 - 2 * phase)))


class Target:
    """The sum of fixed lights, an environment map and a moving light, for each of `frames` frames.

    All are `exposure` stops brighter. Where that is None, the map is as bright as one light.
    """

    def __init__(
        self,
        lights: Sequence[LightLike],
        envmap: str | Path | None,
        rotation: float,
        exposure: float | None,
        lamps: int | None,
        motion: Motion | None,
        frames: int | None,
        harmonics: bool,
    ) -> None:
        if motion is not None and motion not in get_args(Motion):
            raise RelightError(f"There is no motion `{motion}`. {suggest(motion, get_args(Motion))}")
        if envmap is None and (motion == "turn" or rotation):
            raise RelightError("--turn and --rotation act on an environment map. Add --envmap FILE.")
        if not abs(exposure or 0) <= MOST_STOPS:
            raise RelightError(f"--exposure takes −{MOST_STOPS} to {MOST_STOPS} stops, not {exposure}.")
        if frames is not None and not (motion and 1 <= frames <= MOST_FRAMES):
            raise RelightError(f"--frames takes 1 to {MOST_FRAMES:,}, with --orbit, --spiral or --turn.")
        self.motion, self.harmonics = motion, harmonics
        self.frames = frames or _FRAMES.get(motion or "", 1)
        #: The factor on all light.
        self.gain = 2.0 ** (exposure or 0)
        #: The lights that stand still.
        self.fixed = [parse_light(light) for light in lights]
        self._map, self._rotation = None, rotation
        if envmap is not None:
            radiance = read_envmap(envmap)
            room = envmap_lighting(radiance, lamps=lamps)
            neutral = neutral_exposure(room) if exposure is None else 0
            self._map = turned(room, rotation, neutral)
            self._view = lru_cache(1)(partial(envmap_view, radiance, exposure=exposure or neutral))

    def at(self, frame: int) -> Lighting | None:
        """The light in this frame, or None if there is none. A motion starts again after its last frame."""
        phase, parts = self._phase(frame), list(self.fixed)
        if self._map is not None:
            parts.append(turned(self._map, self._turn(frame)))
        if self.motion == "orbit":
            parts.append(Lighting.from_vector(orbit(phase)[None]))
        if self.motion == "spiral":
            parts.append(Lighting.from_vector(spiral(phase + 0.5 / self.frames)[None]))
        if not parts:
            return None
        lighting = through_harmonics(together(parts)) if self.harmonics else together(parts)
        return Lighting(lighting.directions, self.gain * lighting.weights)

    def map_view(self, frame: int, size: tuple[int, int]) -> Tensor:
        """The environment map as it stands behind the person in that frame."""
        return self._view(size, self._rotation + self._turn(frame))

    def _phase(self, frame: int) -> float:
        return frame % self.frames / self.frames

    def _turn(self, frame: int) -> float:
        return 360 * self._phase(frame) if self.motion == "turn" else 0


def through_harmonics(lighting: Lighting) -> Lighting:
    """The light that nine harmonics describe, where it is positive, with the best-lit surface as bright as before.

    Subtracting renders for their negative part would leave a model's errors behind as coloured fringes.
    """
    signed = harmonics_to_lighting(lighting_to_harmonics(lighting), _HARMONICS_MAP)
    positive = Lighting(signed.directions, signed.weights.clamp(min=0))
    before, after = (
        ((signed.directions @ one.directions.mT).clamp(min=0) @ one.weights).amax(1, keepdim=True)
        for one in (lighting, positive)
    )
    return Lighting(positive.directions, positive.weights * before / after.clamp(min=1e-12))
