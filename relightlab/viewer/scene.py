"""What the page asks to see."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from relightlab.errors import RelightError
from relightlab.photos.body import Background

MAX_LIGHTS = 8

_Number = Annotated[float, Field(ge=-1e5, le=1e5)]
#: Azimuth, elevation, and the weights of red, green and blue.
_DirectionalLight = tuple[_Number, _Number, _Number, _Number, _Number]
#: Left, top, width and height in the file's pixels. A face that was found, and not marked, has its roll too.
Boxes = tuple[Annotated[tuple[_Number, ...], Field(min_length=4, max_length=5)], ...]


class Refusal(RelightError):
    """An error in the viewer's own words. The page shows no other error's text, which speaks of options and paths."""


class Light(BaseModel):
    """Directional lights, an environment `map`, or the light on the `faces` of the photo `like`.

    With none of these the light is even.
    """

    lamps: list[_DirectionalLight] = Field(default=[], min_length=1, max_length=MAX_LIGHTS)
    map: int | None = None
    like: int | None = None
    faces: Boxes = ()
    rotation: _Number = 0.0
    #: In stops, counted from the exposure that lights a face as one light of intensity 1 does.
    exposure: float = Field(default=0.0, ge=-10, le=10)


class Scene(BaseModel):
    """One image on the page. Runs, photos, environment maps and backdrops go by their ids."""

    run: int
    photo: int
    layer: str = "image"
    faces: Boxes = ()
    #: The only one of the faces to relight, counted from 1.
    face: int | None = None
    light: Light = Light()
    strength: float = Field(default=1.0, ge=0, le=1)
    auto_correct: bool = False
    backdrop: int | Background | Literal["map"] = "auto"
    view: tuple[_Number, _Number] = (0, 0)
    #: What is being dragged, which allows a quick draft.
    moving: Literal["light", "view"] | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            raise Refusal("The page asked for no image that the viewer knows. Reload it.") from error

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.layer != "photo" and not self.faces) or (
            self.light.like is not None and not self.light.faces
        ):
            raise ValueError("a photo needs its faces")
        if self.backdrop == "map" and self.light.map is None:
            raise ValueError("that backdrop needs an environment map")
        return self
