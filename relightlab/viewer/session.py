"""The images of the runs that the page shows, and the files that it saves. One thread at a time may ask."""

import io
import math
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relightlab.evaluation.images import display_gain, show
from relightlab.imaging.colour import fit_highlights
from relightlab.imaging.encoders import save_pixels
from relightlab.imaging.envmaps import turned
from relightlab.imaging.images import read_photo, to_bytes
from relightlab.imaging.results import STILL_SUFFIXES, source_tag, write_result
from relightlab.model import Model
from relightlab.photos.body import Background
from relightlab.photos.command.files import result_tag
from relightlab.photos.components import components_of
from relightlab.photos.devices import to_device
from relightlab.photos.envmaps import envmap_view
from relightlab.photos.like import light_of
from relightlab.photos.portrait import HeadAloneError, Portrait, Result
from relightlab.physics import FRONTAL, Lighting, direction
from relightlab.reporting.comparison.rows import distinct_names
from relightlab.runs.folder import Run
from relightlab.utils.hardware import memory_advice
from relightlab.viewer.previews import PreviewModel, Quality
from relightlab.viewer.scene import Light, Refusal, Scene
from relightlab.viewer.shelves import File, Shelves

DRAFT_PIXELS = 320 * 320
#: The page's grey, in linear light, which shows where a photo is transparent.
_PAGE = 0.011


class Drawing(NamedTuple):
    content: bytes
    kind: str
    #: The factor by which a faint layer has been brightened.
    gain: int


@dataclass
class _Encoded:
    """A Portrait of a PreviewModel. It is used for as long as the scenes have the same `key`."""

    key: tuple[object, ...]
    portrait: Portrait
    gains: dict[str, int] = field(default_factory=dict)


class Session:
    """The page shows photos with at most `longest_side` pixels. The models are moved to the `device`."""

    def __init__(self, runs: Sequence[tuple[Run, Model]], longest_side: int, device: str = "cpu") -> None:
        self._id = secrets.token_hex(8)
        self._models = [to_device(model, device) for _, model in runs]
        self.shelves = Shelves(longest_side, components_of(self._models[0]).detector)
        self._names = distinct_names([run for run, _ in runs])
        #: The last Portrait of each run, by the run's id and by whether it is the small one for drafts.
        self._portraits: dict[tuple[int, bool], _Encoded] = {}

    def contents(self) -> dict[str, Any]:
        """Describe the session for the page. The `id` tells it whether the choices that it remembers still hold."""
        runs = [
            {
                "id": index,
                "name": name,
                "detail": f"{model.size} px, {' + '.join(part.name for part in model.parts.values())}",
                "layers": _image_layers(model),
                "has_views": model.has_views,
                "can_correct": "cast" in model.given,
            }
            for index, (name, model) in enumerate(zip(self._names, self._models, strict=True))
        ]
        shelves = {name: list(shelf.entries.values()) for name, shelf in self.shelves.by_name.items()}
        return {"id": self._id, "runs": runs, **shelves}

    def remove(self, shelf: str, key: int) -> None:
        self.shelves.by_name[shelf].remove(key)
        if shelf == "photos":
            self._portraits = {place: one for place, one in self._portraits.items() if one.key[0] != key}

    def draw(self, scene: Scene, is_unwanted: Callable[[], bool] = lambda: False) -> Drawing:
        """A small JPEG while something moves, and otherwise a PNG. It gives up as soon as it `is_unwanted`."""
        with _called_off(self._model(scene), is_unwanted):
            pixels, gain = self._pixels(scene)
        file = io.BytesIO()
        if scene.moving:
            Image.fromarray(pixels).save(file, "JPEG", quality=92, subsampling=0)
        else:
            Image.fromarray(pixels).save(file, "PNG", compress_level=1)
        return Drawing(file.getvalue(), "image/jpeg" if scene.moving else "image/png", gain)

    def prepare_drafts(self, scene: Scene) -> None:
        """Encode the photo at the size of a draft, so that the next drag starts at once."""
        if scene.layer != "photo":
            self._encoded(scene, is_draft=True)

    def save(self, scene: Scene) -> File:
        """Render the scene from the photo's own file, and write it as `relightlab relight` would."""
        model, photo, gain = self._model(scene), self.shelves.photos[scene.photo], 1
        suffix = photo.file.suffix if photo.file.suffix in STILL_SUFFIXES else ".png"
        with photo.file.on_disk() as path, memory_advice("Open a smaller photo."):
            out = path.with_name(f"out{suffix}")
            if scene.layer == "photo":
                pixels, alpha = read_photo(path)
                write_result(out, [pixels], alpha, path, source_tag(path))
            else:
                faces, tag = photo.faces(scene.faces, shrunk=False), result_tag(path, model)
                portrait = Portrait(model, path, box=faces, **_portrait_options(scene))
                if scene.layer == "image":
                    write_result(out, *self._result(portrait, scene, is_saved=True), path, tag)
                else:
                    gain, out = self._gain(scene), out.with_suffix(".png")
                    save_pixels(out, self._layer(portrait, scene, gain), signed=tag)
            return File(self._file_name(scene, gain) + out.suffix, out.read_bytes())

    def _file_name(self, scene: Scene, gain: int) -> str:
        parts = [Path(self.shelves.photos[scene.photo].file.name).stem]
        if len(self._models) > 1 and scene.layer != "photo":
            parts.append(self._names[scene.run])
        parts.append({"image": "relit", "photo": "original"}.get(scene.layer, scene.layer))
        return re.sub(r'[\x00-\x1f\\/:*?"<>|]', "_", "-".join(parts)) + f"-x{gain}" * (gain > 1)

    def _model(self, scene: Scene) -> Model:
        if not 0 <= scene.run < len(self._models):
            raise Refusal("This run is no longer open. Reload the page.")
        if scene.layer not in ("photo", *_image_layers(self._models[scene.run])):
            raise Refusal(f"This method has no {scene.layer.replace('_', ' ')} layer.")
        return self._models[scene.run]

    def _pixels(self, scene: Scene) -> tuple[np.ndarray, int]:
        """The scene as (H, W, 3) of uint8, and the gain by which it is brightened."""
        if scene.layer == "photo":
            photo = self.shelves.photos[scene.photo]
            return _on_page(photo.pixels, photo.alpha), 1
        portrait = self._encoded(scene, is_draft=bool(scene.moving)).portrait
        cast(PreviewModel, portrait.model).quality = _quality(scene, self._model(scene))
        if scene.layer != "image":
            gain = self._gain(scene)
            return self._layer(portrait, scene, gain), gain
        bands, alpha = self._result(portrait, scene, is_saved=False)
        return _on_page(fit_highlights(torch.cat([*bands], 1)), alpha), 1

    def _encoded(self, scene: Scene, is_draft: bool) -> _Encoded:
        photo = self.shelves.photos[scene.photo]
        height, width = photo.pixels.shape[1:]
        draft_scale = math.sqrt(DRAFT_PIXELS / (height * width))
        is_small = is_draft and draft_scale < 1
        place, key = (scene.run, is_small), (scene.photo, scene.faces, _portrait_options(scene))
        if place not in self._portraits or self._portraits[place].key != key:
            portrait = Portrait(
                cast(Model, PreviewModel(self._model(scene))),
                photo.array(),
                box=photo.faces(scene.faces, shrunk=True),
                longest_side=round(max(height, width) * draft_scale) if is_small else None,
                **_portrait_options(scene),
            )
            self._portraits[place] = _Encoded(key, portrait)
        return self._portraits[place]

    def _result(self, portrait: Portrait, scene: Scene, is_saved: bool) -> Result:
        backdrop, light = None, scene.light
        if scene.backdrop == "map" and light.map is not None:
            room = self.shelves.maps[light.map]
            backdrop = envmap_view(room.envmap, portrait.size, light.rotation, room.exposure + light.exposure)
        elif isinstance(scene.backdrop, int):
            chosen = self.shelves.backdrops[scene.backdrop]
            backdrop = chosen.read() if is_saved else chosen.pixels
        try:
            return portrait.result(**self._light_and_view(scene), strength=scene.strength, backdrop=backdrop)
        except HeadAloneError as error:
            raise Refusal(
                "This viewpoint shows the head alone. Turn less, or set Strength to 100% and choose no "
                "image or map as the backdrop."
            ) from error

    def _light_and_view(self, scene: Scene) -> dict[str, Any]:
        """The arguments of `Portrait.layers`."""
        target = self._lighting(scene.light)
        view = scene.view if any(scene.view) and self._model(scene).has_views else None
        return {"target": target, "view": view, "even": 2**scene.light.exposure if target is None else 0.0}

    def _lighting(self, light: Light) -> Lighting | None:
        if light.map is not None:
            room = self.shelves.maps[light.map]
            return turned(room.lighting, light.rotation, room.exposure + light.exposure)
        if light.lamps:
            rows = torch.tensor([light.lamps])
            return Lighting(direction(rows[..., 0], rows[..., 1]), rows[..., 2:].clamp(min=0))
        if light.like is None:
            return None
        photo = self.shelves.photos[light.like]
        if light.faces not in photo.lights:
            faces = photo.faces(light.faces, shrunk=True)
            photo.lights[light.faces] = light_of(
                photo.array(), box=faces, device=self._models[0].device, model=self._models[0]
            )
        return turned(photo.lights[light.faces], 0, light.exposure)

    def _layer(self, portrait: Portrait, scene: Scene, gain: int) -> np.ndarray:
        layers = portrait.layers(**self._light_and_view(scene))
        if scene.layer not in layers:
            name = scene.layer.replace("_", " ")
            raise Refusal(f"The {name} layer differs from one light to the next. Use a single light.")
        return show(gain * layers[scene.layer], portrait.model.specs[scene.layer])[0]

    def _gain(self, scene: Scene) -> int:
        """Measure a layer's gain on the draft under a frontal light, so that it stays the same as the light moves."""
        draft = self._encoded(scene, is_draft=True)
        if scene.layer not in draft.gains:
            layer = draft.portrait.layers(torch.tensor(FRONTAL))[scene.layer]
            draft.gains[scene.layer] = display_gain(layer, self._model(scene).specs[scene.layer])
        return draft.gains[scene.layer]


@contextmanager
def _called_off(model: Model, is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Raise CancelledError before any of the model's parts runs in vain: an environment map takes dozens of renders."""

    def check(*_: object) -> None:
        if is_unwanted():
            raise CancelledError

    check()
    with ExitStack() as hooks:
        for part in model.parts.values():
            hooks.enter_context(part.register_forward_pre_hook(check))
        yield


def _quality(scene: Scene, model: Model) -> Quality:
    """A layer that does not add up over the lights gains nothing from many of them."""
    if scene.layer != "image":
        return "exact" if not scene.moving and model.specs[scene.layer].adds_up else "rough"
    is_stored = scene.light.map is not None and not (scene.moving == "view" and model.has_views)
    return "exact" if not scene.moving else "stored" if is_stored else "rough"


def _on_page(image: Tensor, alpha: Tensor | None) -> np.ndarray:
    return to_bytes(image if alpha is None else torch.lerp(torch.tensor(_PAGE), image, alpha)).numpy()


def _portrait_options(scene: Scene) -> dict[str, Any]:
    background = scene.backdrop if scene.backdrop in get_args(Background) else "auto"
    return {"face": scene.face, "background": background, "auto_correct": scene.auto_correct}


def _image_layers(model: Model) -> list[str]:
    return [name for name in model.given if model.specs[name].is_picture]
