"""The runs, photos and maps that the page shows, and its pictures. One thread at a time may use them."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from PIL import Image
from torch import Tensor

from relightlab.api import load
from relightlab.comparison.discovery import find_runs
from relightlab.console import say
from relightlab.data.faces import Face, find_face
from relightlab.errors import RelightError
from relightlab.evaluation.pictures import data_uri, show
from relightlab.imaging.envmaps import envmap_lighting, neutral_exposure, read_envmap, turned
from relightlab.imaging.images import read_photo, to_bytes
from relightlab.imaging.window import Box, cut
from relightlab.model import Model
from relightlab.photos.outputs import fit_highlights
from relightlab.photos.portrait import Portrait
from relightlab.physics import Lighting
from relightlab.pretrained import locate
from relightlab.registry import Plugin
from relightlab.runs.folder import Run
from relightlab.viewer.previews import PreviewModel
from relightlab.viewer.scene import Scene

MAX_RUNS = 12
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Photo:
    pixels: Tensor
    alpha: Tensor | None
    face: Face | None


class Session:
    """`contents` describes for the page all that it holds. Photos are shrunk to `longest_side` pixels."""

    def __init__(self, runs: Sequence[tuple[Run, Model]], longest_side: int) -> None:
        self.longest_side = longest_side
        self._models = [model for _, model in runs]
        self._photos: list[Photo] = []
        self._maps: list[Lighting] = []
        #: For each run, its last photo and box, and what was made of them.
        self._portraits: dict[int, tuple[object, Portrait, PreviewModel]] = {}
        names = Counter(run.path.resolve().name for run, _ in runs)
        self.contents: dict[str, list[dict[str, Any]]] = {"runs": [], "photos": [], "maps": []}
        for run, model in runs:
            name, parts = run.path.resolve().name, " + ".join(part.name for part in model.parts.values())
            self._list(
                "runs",
                name=name if names[name] == 1 else str(run.path),
                detail=f"{model.size} px, {parts}",
                layers=_picture_layers(model),
                has_views=model.has_views,
            )

    def add_photo(self, path: Path, name: str) -> dict[str, Any]:
        """A photo without a face that can be found is kept too: the page then asks where it is."""
        pixels, alpha = read_photo(path)
        pixels = _shrunk(pixels, self.longest_side)
        alpha = None if alpha is None else _shrunk(alpha, self.longest_side)
        face = find_face(pixels)
        thumbnail = data_uri(show(_shrunk(pixels, 128)[None])[0])
        self._photos.append(Photo(pixels, alpha, face))
        return self._list("photos", name=name, thumbnail=thumbnail, has_face=face is not None)

    def add_map(self, source: Path | Tensor, name: str) -> dict[str, Any]:
        envmap = source if isinstance(source, Tensor) else read_envmap(source)
        lighting = envmap_lighting(envmap)
        exposure = round(neutral_exposure(lighting), 1)
        exposed = _shrunk(envmap, 384) * 2 ** (exposure + 1)
        thumbnail = data_uri(show((exposed / (1 + exposed))[None])[0])
        self._maps.append(lighting)
        return self._list("maps", name=name, thumbnail=thumbnail, exposure=exposure)

    def draw(self, scene: Scene) -> tuple[bytes, str]:
        """The picture's file and its media type: a quick JPEG while something moves, and otherwise a PNG."""
        file, picture = io.BytesIO(), Image.fromarray(self._picture(scene))
        if scene.moving:
            picture.save(file, "JPEG", quality=92, subsampling=0)
        else:
            picture.save(file, "PNG", compress_level=1)
        return file.getvalue(), "image/jpeg" if scene.moving else "image/png"

    def _picture(self, scene: Scene) -> np.ndarray:
        model, photo = _item(self._models, scene.run), _item(self._photos, scene.photo)
        if scene.layer == "photo":
            return to_bytes(photo.pixels).numpy()
        if scene.layer not in _picture_layers(model):
            raise RelightError(f"This method has no {scene.layer} layer.")
        light: Tensor | Lighting
        light = lamps = scene.lamps or turned(_item(self._maps, scene.map), scene.rotation, scene.exposure)
        view = scene.view if model.has_views else None
        portrait, preview = self._portrait(scene, model, photo)
        is_stored = scene.layer == "image" and not (scene.moving == "view" and model.has_views)
        preview.quality = "exact" if not scene.moving else "stored" if is_stored else "rough"
        if scene.layer == "image":
            return to_bytes(fit_highlights(portrait.relight(light, view))).numpy()
        spec = model.specs[scene.layer]
        if spec.role != "radiance":  # no sum over lamps: one lamp shows it best, and many cannot change it
            preview.quality = "rough"
            light = lamps.to_vector()[0] if lamps.weights.shape[1] == 1 else lamps
        layers = portrait.layers(light, view)
        if scene.layer not in layers:
            raise RelightError(f"The {scene.layer} layer differs from lamp to lamp. Choose a single one.")
        return show(layers[scene.layer], spec)[0]

    def _portrait(self, scene: Scene, model: Model, photo: Photo) -> tuple[Portrait, PreviewModel]:
        key = scene.photo, scene.box
        if scene.run not in self._portraits or self._portraits[scene.run][0] != key:
            preview = PreviewModel(model)
            portrait = Portrait(
                cast(Model, preview), photo.pixels, box=scene.box or photo.face, mask=photo.alpha
            )
            self._portraits[scene.run] = key, portrait, preview
        return self._portraits[scene.run][1:]

    def _list(self, kind: str, **entry: Any) -> dict[str, Any]:
        self.contents[kind].append({"id": len(self.contents[kind]), **entry})
        return self.contents[kind][-1]


def open_runs(
    paths: Iterable[str | os.PathLike[str]], plugins: Sequence[Plugin], overrides: Sequence[str] = ()
) -> list[tuple[Run, Model]]:
    """The runs at `paths`, and the finished ones in other folders, less those of these that cannot relight.

    Each of the `overrides` goes to the runs that have that inference setting.
    """
    folders = [locate(path) for path in paths]
    named = {folder.resolve() for folder in folders}
    found: dict[Path, Run] = {}
    for path in folders:
        runs = [Run(path)] if (path / "run.json").is_file() else find_runs([path])[0]
        found |= {run.path.resolve(): run for run in runs}
    opened = []
    for place, run in found.items():
        model = None if run.record.get("outside") else load(run, plugins=plugins)
        if model is None or model.is_oracle:
            cause = f"{run.path} is {'an oracle' if model else 'an outside method'}, which cannot relight a photo."
            if place in named:
                raise RelightError(f"{cause} Leave it out.")
            say(f"{cause} It is left out.")
        else:
            opened.append((run, model))
        if len(opened) > MAX_RUNS:
            raise RelightError(f"The page shows at most {MAX_RUNS} runs. Name those that you want.")
    if not opened:
        raise RelightError("None of these runs can relight a photo. Give a trained model's folder.")
    unknown = [one for one in overrides if not any(_has_setting(model, one) for _, model in opened)]
    for index, (run, model) in enumerate(opened):
        if own := [one for one in overrides if _has_setting(model, one)] + unknown:  # which `load` refuses
            opened[index] = run, load(run, own, plugins=plugins)
    return opened


def _has_setting(model: Model, override: str) -> bool:
    return override.partition("=")[0] in model.inference


def _picture_layers(model: Model) -> list[str]:
    return [name for name in model.given if model.specs[name].is_picture]


def _shrunk(picture: Tensor, longest_side: int) -> Tensor:
    height, width = picture.shape[1:]
    if (scale := longest_side / max(height, width)) >= 1:
        return picture
    return cut(
        picture, Box(0, 0, width, height), (max(1, round(height * scale)), max(1, round(width * scale)))
    )


def _item(items: Sequence[_Item], index: int) -> _Item:
    if not 0 <= index < len(items):
        raise RelightError("The viewer has restarted since this page was opened. Reload it.")
    return items[index]
