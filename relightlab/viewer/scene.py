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
_MAX_STOPS = 10
_BACKDROPS = ("auto", "relight", "keep", "black", "map")

#: Left, top, width and height in the file's pixels. A face that was found, and not marked, has its roll too.
Boxes = tuple[tuple[float, ...], ...]


class Refusal(RelightError):
    """In the viewer's own words. The page shows no other error's text, which speaks of options and paths."""


@dataclass(frozen=True)
class Light:
    """The `lamps`, or the `map`, or that of the photo `like` with its `faces`. With none of them it is even."""

    lamps: Lighting | None = None
    map: int | None = None
    like: int | None = None
    faces: Boxes = ()
    rotation: float = 0.0
    #: In stops, from what lights a face as one lamp does.
    exposure: float = 0.0


@dataclass(frozen=True)
class Scene:
    """One picture. Runs, photos, maps and backdrops go by their ids."""

    run: int
    photo: int
    layer: str
    faces: Boxes
    #: The only one of them to relight, counted from 1.
    face: int | None
    light: Light
    strength: float
    auto_correct: bool
    #: A picture, or one of _BACKDROPS.
    backdrop: int | str
    view: tuple[float, float] | None
    #: "light" or "view" while it is dragged, and otherwise None.
    moving: str | None

    @classmethod
    def parse(cls, body: bytes) -> "Scene":
        try:
            return cls._from(json.loads(body))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
            raise Refusal("The page asked for no picture that the viewer knows. Reload it.") from error

    @classmethod
    def _from(cls, fields: dict[str, Any]) -> "Scene":
        azimuth, elevation = _numbers(fields.get("view", (0, 0)), 2)
        layer, backdrop = str(fields.get("layer", "image")), fields.get("backdrop", "auto")
        light = _light(fields.get("light", {}))
        strength = float(fields.get("strength", 1))
        if not 0 <= strength <= 1 or (backdrop == "map" and light.map is None):
            raise ValueError("a strength from 0 to 1, and a map if that is the backdrop")
        return cls(
            run=int(fields["run"]),
            photo=int(fields["photo"]),
            layer=layer,
            faces=() if layer == "photo" else _boxes(fields["faces"]),
            face=int(fields["face"]) if fields.get("face") else None,
            light=light,
            strength=strength,
            auto_correct=bool(fields.get("auto_correct")),
            backdrop=backdrop if backdrop in _BACKDROPS else int(backdrop),
            view=(azimuth, elevation) if azimuth or elevation else None,
            moving=fields.get("moving"),
        )


def _light(fields: dict[str, Any]) -> Light:
    if "lamps" in fields:
        if not 1 <= len(fields["lamps"]) <= MAX_LAMPS:
            raise ValueError(f"1 to {MAX_LAMPS} lamps")
        rows = torch.tensor([[_numbers(lamp, 5) for lamp in fields["lamps"]]])  # azimuth, elevation, RGB
        return Light(Lighting(direction(rows[..., 0], rows[..., 1]), rows[..., 2:].clamp(min=0)))
    [exposure] = _numbers([fields.get("exposure", 0)], 1, most=_MAX_STOPS)
    if "map" in fields:
        return Light(map=int(fields["map"]), rotation=_numbers([fields["rotation"]], 1)[0], exposure=exposure)
    if "like" in fields:
        return Light(like=int(fields["like"]), faces=_boxes(fields["faces"]), exposure=exposure)
    return Light(exposure=exposure)


def _boxes(values: Any) -> Boxes:
    if not values:
        raise ValueError("no face")
    return tuple(_numbers(box, 5 if len(box) == 5 else 4) for box in values)


def _numbers(values: Any, count: int, most: float = _MAX_VALUE) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if len(numbers) != count or not all(math.fabs(number) <= most for number in numbers):
        raise ValueError(f"{count} numbers up to {most:g}")
    return numbers
