"""The call behind `relightlab.relight` and the command of that name."""

import os
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

from relightlab.api import load
from relightlab.errors import RelightError
from relightlab.imaging.arrays import Array
from relightlab.imaging.envmaps import DEFAULT_LAMPS
from relightlab.imaging.images import Encoding
from relightlab.model import Model
from relightlab.photos.body import Background
from relightlab.photos.command.files import check_outputs, identity, plan
from relightlab.photos.command.jobs import Job
from relightlab.photos.command.lights import LightLike, Motion, Target, parse_light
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
    """Relight a photo, a video or a folder of them, as the command `relight` does.

    The lights that you give add up. In a folder, each bad file is named and the rest are done.

    Args:
        run: A run folder, `pretrained:NAME`, `hf://USER/REPO`, or a loaded model.
        photo: A photo, a video, a folder of them, a PIL image, or a numpy array (H, W, 3).
        out: The result, whose suffix decides its format, or a folder for the results of a folder.
        lights: Directional lights, each (azimuth, elevation[, intensity[, colour]]) in degrees, or the same as text.
        envmap: An environment map (HDRI) in latitude-longitude form.
        rotation: Degrees that are added to the environment map's azimuths.
        exposure: Stops that are added to the new light. Without it, an environment map is as bright as one light.
        lamps: How many directional lights stand for the environment map. None takes one for each of 64×32 pixels.
        like: Another portrait, whose light is copied.
        even: Add shadowless light from all round.
        strength: A blend from 0, the photo, to 1, the new light.
        auto_correct: Also correct the photo's white balance and exposure.
        motion: `orbit` or `spiral` adds a moving light, and `turn` rotates the environment map.
        frames: The length of that motion: 75 frames by default, or 1024 for the spiral.
        fps: The frame rate of a photo under a moving light.
        harmonics: First project the light to second-order spherical harmonics.
        view: The azimuth and elevation of a new viewpoint, for a method that has one.
        box: A face's bounding box (left, top, width, height), or a list of them. By default faces are detected.
        face: Relight only this face, counted from 1 and from the left.
        mask: An alpha matte that is white on the people. By default one is estimated.
        background: `relight`, `keep` or `black`. `auto` keeps it if you give a mask or a face, and else relights it.
        backdrop: An image to put behind the people, or "envmap" for the environment map.
        source: The photo's own light, for a model that asks for it.
        no_flash: The same shot without flash, which is subtracted.
        encoding: `linear` or `srgb`. `auto` goes by the file's tags, and takes untagged integers as sRGB.
        format: The format of a folder's results, such as "png".
        layers: A folder for the layers of the face crop, such as its albedo and normals.
        layer_format: The format of those layers.
        keep_location: Also keep the GPS position in the EXIF data.
        force: Also replace files that are not earlier results of the same photo.
        device: cpu, cuda, cuda:N or mps. By default a run takes a GPU if there is one, and a model stays in place.
        overrides: Inference settings of the run, such as "photo.upsampler.type=none".
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The files that were written. The software tag of each names the upsampler that made it.

    Example:
        >>> import relightlab
        >>> written = relightlab.relight("pretrained:portrait", "photo.jpg", "relit.jpg", lights=[(60, 20)])
        >>> [path.name for path in written]
        ['relit.jpg']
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
    inputs = {identity(path) for path in extras}
    results = plan(photo, out, format, bool(motion), inputs)
    inputs |= {identity(path) for path, _ in results if isinstance(path, Path)}
    check = partial(check_outputs, inputs=inputs, force=force)
    for original, result in results:
        check([result], source=original)
    if isinstance(run, Model):
        model = run if device is None else to_device(run, device)
    else:
        model = to_device(load(run, overrides, plugins=plugins), device or "auto")
    if like is not None:
        target.fixed.append(light_of(like, device=model.device, model=model))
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
            "source": None if source is None else parse_light(source).to_vector(),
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
    layers = None if layers is None else Path(layers)
    if isinstance(photo, Path) and photo.is_dir():
        return job.do_folder(cast(Sequence[tuple[Path, Path]], results), layers)
    return job.do(photo, out, layers)
