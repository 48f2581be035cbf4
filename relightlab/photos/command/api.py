"""The call behind `relightlab.relight` and the command of that name."""

import os
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Literal

from relightlab.api import load
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.envmaps import DEFAULT_LAMPS
from relightlab.imaging.images import Encoding
from relightlab.model import Model
from relightlab.photos.backdrop import Background
from relightlab.photos.command.files import check_outputs, check_suffix, identity, plan
from relightlab.photos.command.jobs import Job
from relightlab.photos.command.lights import LightLike, Motion, Target, lamp
from relightlab.photos.crops import device_of
from relightlab.photos.devices import to_device
from relightlab.photos.inputs import BRIGHTEST, Place, read_picture
from relightlab.photos.like import light_of
from relightlab.photos.portrait import check_strength
from relightlab.registry import Plugin

File = str | os.PathLike[str]


def relight(
    run: File | Model,
    photo: File | Array,
    out: File,
    *,
    lights: Sequence[LightLike] = (),
    envmap: File | None = None,
    rotation: float = 0.0,
    exposure: float | None = None,
    lamps: int | None = DEFAULT_LAMPS,
    like: File | None = None,
    even: bool = False,
    strength: float = 1.0,
    auto_correct: bool = False,
    motion: Motion | None = None,
    frames: int | None = None,
    fps: float = 25,
    harmonics: bool = False,
    view: Sequence[float] | None = None,
    box: Place | Sequence[Place] | None = None,
    face: int | None = None,
    mask: File | None = None,
    background: Background = "auto",
    backdrop: File | None = None,
    source: LightLike | None = None,
    no_flash: File | None = None,
    encoding: Encoding = "auto",
    format: str | None = None,
    layers: File | None = None,
    layer_format: Literal["exr", "png"] = "exr",
    keep_location: bool = False,
    force: bool = False,
    device: str | None = None,
    overrides: Sequence[str] = (),
    plugins: Iterable[Plugin] = (),
) -> list[Path]:
    """Relight a photo, a video or a folder of them, and return the files written. The options are the command's.

    `photo` may also be a PIL image or a numpy array. A run is loaded onto a GPU where there is one, and a loaded
    model stays where it is unless a `device` is named.
    In a folder, each bad file is named and the rest are done; a RelightError at the end lists the bad ones.
    """
    photo, out = photo if isinstance(photo, Array) else Path(photo), Path(out)
    envmap = None if envmap is None else Path(envmap)
    target = Target(lights, envmap, rotation, exposure, lamps, motion, frames, harmonics)
    if not (lights or envmap or motion or like or even):
        raise RelightError(
            "Say which light you want: --light AZ,EL, --envmap FILE, --like FILE, --even, --orbit or --spiral."
        )
    check_strength(strength)
    if even * target.gain > BRIGHTEST:
        raise RelightError(f"--even can be at most {BRIGHTEST} times as bright. Lower --exposure.")
    shows_map = backdrop == "envmap"
    if (shows_map and envmap is None) or (backdrop is not None and background != "auto"):
        raise RelightError(
            "--backdrop takes a FILE, or `envmap` with --envmap FILE. It goes without --background."
        )
    backdrop = None if shows_map else backdrop
    if not 1 <= fps <= 240:
        raise RelightError(f"--fps takes 1 to 240, not {fps}.")
    if layer_format not in ("exr", "png") or (layers is not None and motion):
        raise RelightError("--layers writes exr or png, for one photo under a light that does not move.")
    if view is not None and not (len(view) == 2 and abs(view[0]) <= 180 and abs(view[1]) <= 90):
        raise RelightError(f"The view {view} must be an azimuth within ±180 and an elevation within ±90.")
    extras = [Path(path) for path in (envmap, mask, no_flash, like, backdrop) if path is not None]
    if overrides and isinstance(run, Model):
        raise RelightError("A loaded model takes no overrides. Pass them to relightlab.load.")
    for path in (photo, *extras):
        if isinstance(path, Path) and not path.exists():
            raise RelightError(f"{path} does not exist. Check the path.")
    if isinstance(photo, Path):
        results = plan(photo, out, format, bool(motion), {identity(path) for path in extras})
    else:
        results = {}
        check_suffix(out.suffix, bool(motion), str(out))
    check = partial(check_outputs, inputs={identity(path) for path in (*results, *extras)}, force=force)
    for original, result in results.items() or [(photo, out)]:
        check([result], source=original)
    if isinstance(run, Model):
        model = run if device is None else to_device(run, device)
    else:
        model = to_device(load(run, overrides, plugins=plugins), device or "auto")
    if like is not None:
        target.fixed.append(light_of(like, device=device_of(model)))
    behind = None if backdrop is None else read_picture(backdrop, "backdrop")[0]

    def look(frame: int, size: tuple[int, int]) -> dict[str, Any]:
        return {
            "target": target.at(frame),
            "view": view,
            "even": even * target.gain,
            "strength": strength,
            "backdrop": target.map_view(frame, size) if shows_map else behind,
        }

    job = Job(
        model=model,
        options={
            "box": box,
            "face": face,
            "mask": mask,
            "source": None if source is None else lamp(source).to_vector(),
            "ambient": no_flash,
            "auto_correct": auto_correct,
            "background": background,
            "encoding": encoding,
        },
        look=look,
        frames=target.frames if motion else None,
        rate=Fraction(fps).limit_denominator(1001),
        layer_suffix=f".{layer_format}",
        keep_location=keep_location,
        check_outputs=check,
    )
    if not (isinstance(photo, Path) and photo.is_dir()):
        return job.do(photo, out, None if layers is None else Path(layers))
    written, failed = [], []
    for path, result in results.items():
        try:
            written += job.do(path, result, None if layers is None else Path(layers, path.name))
        except (RelightError, OSError) as error:
            say(f"Skipped {path.name}: {error}")
            failed.append(path.name)
        else:
            say(f"Relit {path.name}")
    if failed:
        done = f" The other {len(results) - len(failed)} are in {out}." if written else ""
        raise RelightError(
            f"{len(failed)} of {len(results)} files were not relit: {', '.join(failed)}.{done}"
        )
    return written
