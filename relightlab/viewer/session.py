"""The pictures of the runs that the page shows, and the files that it saves. One thread at a time may ask."""

import io
import math
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from relightlab.evaluation.pictures import display_gain, show
from relightlab.imaging.colour import fit_highlights
from relightlab.imaging.encoders import save_pixels
from relightlab.imaging.envmaps import turned
from relightlab.imaging.images import read_photo, to_bytes
from relightlab.imaging.results import STILL_SUFFIXES, source_tag, write_result
from relightlab.model import Model
from relightlab.photos.backdrop import Background
from relightlab.photos.crops import device_of
from relightlab.photos.devices import to_device
from relightlab.photos.envmaps import envmap_view
from relightlab.photos.like import light_of
from relightlab.photos.portrait import Portrait, Result
from relightlab.photos.views import HeadAloneError
from relightlab.physics import FRONTAL, Lighting
from relightlab.reporting.comparison.rows import distinct_names
from relightlab.runs.folder import Run
from relightlab.utils.hardware import memory_advice
from relightlab.viewer.previews import PreviewModel
from relightlab.viewer.scene import Light, Refusal, Scene
from relightlab.viewer.shelves import File, Shelves

DRAFT_PIXELS = 320 * 320
#: The page's grey, in linear light, which shows where a photo is transparent.
_PAGE = 0.011


class Drawing(NamedTuple):
    content: bytes
    kind: str
    #: By which a faint layer has been brightened.
    gain: int


@dataclass
class _Sitting:
    """A Portrait, with what it was made of and the model that it draws with."""

    key: tuple[object, ...]
    portrait: Portrait
    preview: PreviewModel
    gains: dict[str, int] = field(default_factory=dict)


class Session:
    """The page shows photos with at most `longest_side` pixels. The models are moved to the `device`."""

    def __init__(self, runs: Sequence[tuple[Run, Model]], longest_side: int, device: str = "cpu") -> None:
        self.shelves = Shelves(longest_side)
        self._id = secrets.token_hex(8)
        self._models = [to_device(model, device) for _, model in runs]
        self._names = distinct_names([run for run, _ in runs])
        #: The last one of each run, for sharp pictures and for drafts.
        self._sittings: dict[tuple[int, bool], _Sitting] = {}

    def contents(self) -> dict[str, Any]:
        """For the page. By the `id` it knows whether the choices that it remembers were made in this session."""
        runs = [
            {
                "id": index,
                "name": name,
                "detail": f"{model.size} px, {' + '.join(part.name for part in model.parts.values())}",
                "layers": _picture_layers(model),
                "has_views": model.has_views,
                "can_correct": "cast" in model.given,
            }
            for index, (name, model) in enumerate(zip(self._names, self._models, strict=True))
        ]
        shelves = {name: shelf.entries for name, shelf in self.shelves.by_name.items()}
        return {"id": self._id, "runs": runs, **shelves}

    def remove(self, shelf: str, key: int) -> None:
        self.shelves.by_name[shelf].remove(key)
        if shelf == "photos":
            self._sittings = {place: one for place, one in self._sittings.items() if one.key[0] != key}

    def draw(self, scene: Scene, is_unwanted: Callable[[], bool] = lambda: False) -> Drawing:
        """A small JPEG while something moves, and otherwise a PNG. It gives up as soon as it `is_unwanted`."""
        with _called_off(self._model(scene), is_unwanted):
            pixels, gain = self._picture(scene)
        file = io.BytesIO()
        if scene.moving:
            Image.fromarray(pixels).save(file, "JPEG", quality=92, subsampling=0)
        else:
            Image.fromarray(pixels).save(file, "PNG", compress_level=1)
        return Drawing(file.getvalue(), "image/jpeg" if scene.moving else "image/png", gain)

    def prepare_drafts(self, scene: Scene) -> None:
        """So that the next drag starts at once."""
        if scene.layer != "photo":
            self._sitting(replace(scene, moving="light"))

    def save(self, scene: Scene) -> File:
        """The scene from the photo's own file, written as `relightlab relight` writes it."""
        model, photo, gain = self._model(scene), self.shelves.photos[scene.photo], 1
        suffix = photo.file.suffix if photo.file.suffix in STILL_SUFFIXES else ".png"
        with photo.file.on_disk() as path, memory_advice("Open a smaller photo."):
            out = path.with_name(f"out{suffix}")
            if scene.layer == "photo":
                pixels, alpha = read_photo(path)
                write_result(out, [pixels], alpha, path, source_tag(path))
            else:
                faces = photo.faces(scene.faces, shrunk=False)
                portrait = Portrait(model, path, box=faces, **_portrait_options(scene))
                if scene.layer == "image":
                    write_result(out, *self._result(portrait, scene, is_saved=True), path, source_tag(path))
                else:
                    gain, out = self._gain(scene), out.with_suffix(".png")
                    save_pixels(out, self._layer(portrait, scene, gain), signed=True)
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
        if scene.layer not in ("photo", *_picture_layers(self._models[scene.run])):
            raise Refusal(f"This method has no {scene.layer.replace('_', ' ')} layer.")
        return self._models[scene.run]

    def _picture(self, scene: Scene) -> tuple[np.ndarray, int]:
        if scene.layer == "photo":
            photo = self.shelves.photos[scene.photo]
            return _on_page(photo.pixels, photo.alpha), 1
        sitting = self._sitting(scene)
        portrait, model = sitting.portrait, self._model(scene)
        if scene.layer != "image":
            is_exact = not scene.moving and model.specs[scene.layer].adds_up
            sitting.preview.quality = "exact" if is_exact else "rough"
            gain = self._gain(scene)
            return self._layer(portrait, scene, gain), gain
        is_stored = scene.light.map is not None and not (scene.moving == "view" and model.has_views)
        sitting.preview.quality = "exact" if not scene.moving else "stored" if is_stored else "rough"
        bands, alpha = self._result(portrait, scene, is_saved=False)
        return _on_page(fit_highlights(torch.cat([*bands], 1)), alpha), 1

    def _sitting(self, scene: Scene) -> _Sitting:
        photo = self.shelves.photos[scene.photo]
        height, width = photo.pixels.shape[1:]
        is_small = bool(scene.moving) and height * width > DRAFT_PIXELS
        place = scene.run, is_small
        key = scene.photo, scene.faces, _portrait_options(scene)
        if place not in self._sittings or self._sittings[place].key != key:
            preview = PreviewModel(self._model(scene))
            draft_side = round(max(height, width) * math.sqrt(DRAFT_PIXELS / (height * width)))
            portrait = Portrait(
                cast(Model, preview),
                photo.array(),
                box=photo.faces(scene.faces, shrunk=True),
                longest_side=draft_side if is_small else None,
                **_portrait_options(scene),
            )
            self._sittings[place] = _Sitting(key, portrait, preview)
        return self._sittings[place]

    def _result(self, portrait: Portrait, scene: Scene, is_saved: bool) -> Result:
        backdrop, light = None, scene.light
        if scene.backdrop == "map" and light.map is not None:
            room = self.shelves.maps[light.map]
            backdrop = envmap_view(room.envmap, portrait.size, light.rotation, room.exposure + light.exposure)
        elif isinstance(scene.backdrop, int):
            backdrop = self.shelves.backdrops[scene.backdrop].pixels
            if is_saved:
                with self.shelves.backdrops[scene.backdrop].file.on_disk() as path:
                    backdrop = read_photo(path)[0]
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
        view = scene.view if self._model(scene).has_views else None
        return {"target": target, "view": view, "even": 2**scene.light.exposure if target is None else 0.0}

    def _lighting(self, light: Light) -> Lighting | None:
        if light.map is not None:
            room = self.shelves.maps[light.map]
            return turned(room.lighting, light.rotation, room.exposure + light.exposure)
        if light.like is None:
            return light.lamps
        photo = self.shelves.photos[light.like]
        if light.faces not in photo.lights:
            faces = photo.faces(light.faces, shrunk=True)
            photo.lights[light.faces] = light_of(photo.array(), box=faces, device=device_of(self._models[0]))
        return turned(photo.lights[light.faces], 0, light.exposure)

    def _layer(self, portrait: Portrait, scene: Scene, gain: int) -> np.ndarray:
        layers = portrait.layers(**self._light_and_view(scene))
        if scene.layer not in layers:
            name = scene.layer.replace("_", " ")
            raise Refusal(f"The {name} layer differs from lamp to lamp. Light the photo with a single lamp.")
        return show(gain * layers[scene.layer], portrait.model.specs[scene.layer])[0]

    def _gain(self, scene: Scene) -> int:
        """From the draft under a frontal lamp, so that it stays the same while the light moves and after."""
        sitting = self._sitting(replace(scene, moving="light"))
        if scene.layer not in sitting.gains:
            layer = sitting.portrait.layers(torch.tensor(FRONTAL))[scene.layer]
            sitting.gains[scene.layer] = display_gain(layer, self._model(scene).specs[scene.layer])
        return sitting.gains[scene.layer]


@contextmanager
def _called_off(model: Model, is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Raise CancelledError before any of the model's parts runs in vain: a map takes dozens of renders."""

    def check(*_: object) -> None:
        if is_unwanted():
            raise CancelledError

    check()
    with ExitStack() as hooks:
        for part in model.parts.values():
            hooks.enter_context(part.register_forward_pre_hook(check))
        yield


def _on_page(image: Tensor, alpha: Tensor | None) -> np.ndarray:
    return to_bytes(image if alpha is None else torch.lerp(torch.tensor(_PAGE), image, alpha)).numpy()


def _portrait_options(scene: Scene) -> dict[str, Any]:
    background = scene.backdrop if scene.backdrop in get_args(Background) else "auto"
    return {"face": scene.face, "background": background, "auto_correct": scene.auto_correct}


def _picture_layers(model: Model) -> list[str]:
    return [name for name in model.given if model.specs[name].is_picture]
