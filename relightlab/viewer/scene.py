"""What the page asks to see."""

import json
import math
from dataclasses import dataclass
from typing import Any

import torch

from relightlab.errors import RelightError
from relightlab.physics import Lighting, direction

MAX_LAMPS = 8
_MAX_VALUE = 1e5


@dataclass(frozen=True)
class Scene:
    """One picture. `run`, `photo` and `map` count from 0; the light is `lamps`, or else the map."""

    run: int
    photo: int
    box: tuple[float, ...] | None
    layer: str
    view: tuple[float, float] | None
    #: "light" or "view" while it is dragged, and otherwise None.
    moving: str | None
    lamps: Lighting | None = None
    map: int = 0
    rotation: float = 0.0
    exposure: float = 0.0

    @classmethod
    def parse(cls, body: bytes) -> "Scene":
        try:
            return cls._from(json.loads(body))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
            raise RelightError(f"The request describes no picture ({error!r}). Reload the page.") from error

    @classmethod
    def _from(cls, fields: dict[str, Any]) -> "Scene":
        azimuth, elevation = _numbers(fields.get("view", (0, 0)), 2)
        shared = (
            int(fields["run"]),
            int(fields["photo"]),
            _numbers(fields["box"], 4) if fields.get("box") else None,
            str(fields.get("layer", "image")),
            (azimuth, elevation) if azimuth or elevation else None,
            fields.get("moving"),
        )
        if envmap := fields.get("map"):
            rotation, exposure = _numbers((envmap["rotation"], envmap["exposure"]), 2)
            return cls(*shared, None, int(envmap["id"]), rotation, exposure)
        if not 1 <= len(fields["lamps"]) <= MAX_LAMPS:
            raise ValueError(f"1 to {MAX_LAMPS} lamps")
        rows = torch.tensor([[_numbers(lamp, 5) for lamp in fields["lamps"]]])  # azimuth, elevation, RGB
        return cls(*shared, Lighting(direction(rows[..., 0], rows[..., 1]), rows[..., 2:].clamp(min=0)))


def _numbers(values: Any, count: int) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if len(numbers) != count or not all(math.fabs(number) <= _MAX_VALUE for number in numbers):
        raise ValueError(f"{count} numbers up to {_MAX_VALUE:g}")
    return numbers
