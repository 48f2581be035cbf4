"""`capture.yaml`, which describes a folder of captures. Every key is optional, and so is the file."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Literal

from relightlab.capture.axes import Camera, Vector, axes_matrix
from relightlab.errors import RelightError
from relightlab.imaging.images import Encoding
from relightlab.interfaces.settings.fields import fill, setting
from relightlab.interfaces.settings.trees import Tree
from relightlab.interfaces.settings.yaml_io import read_mapping

MANIFEST = "capture.yaml"
#: The layout's version. A release opens every version up to its own.
VERSION = 1
MAX_MANIFEST_BYTES = 4_000_000
FIELDS = ("subject", "sequence", "camera")


@dataclass(kw_only=True)
class Split:
    train: list[str] = setting([])
    val: list[str] = setting([])
    test: list[str] = setting([])


@dataclass(kw_only=True)
class Manifest:
    version: int = setting(VERSION, "The layout's version.", min=1)
    folders: str = setting(
        "",
        "Where captures lie, with {subject}, {sequence}, {camera} and *; by default they are sought four deep.",
    )
    frames: str = setting("*", "Which of a folder's images belong to the capture.")
    mask: str = setting(
        "*mask.*",
        "The mask: a pattern in the capture's folder or, with a /, from the root. It may use the three fields.",
    )
    ambient: str = setting("*ambient.*", "Likewise, the frame with every light off.")
    full: str = setting("full_*", "Likewise, the fully lit frames.")
    full_every: int = setting(0, "Frames 0, n, 2n … in natural order are fully lit.", min=0)
    full_at: list[int] = setting([], "These frames, counted from 0 in natural order, are fully lit.", min=0)
    encoding: Encoding = setting("auto", "auto goes by the tags; untagged 8 bits are sRGB, and more linear.")
    exposure: float = setting(
        1.0, "A factor on every frame. Models see values from 0 to 1.", min=1e-9, max=1e9
    )
    lights: str = setting("", "The light table's name or pattern, if it is not a usual one.")
    match: Literal["name", "order"] = setting("name", "`order` ignores the table's names.")
    axes: str = setting(
        "x,y,z",
        "The table's axes that point right, up and to the camera. OpenCV's are x,-y,-z; with z up and the "
        "camera at −y, they are x,z,-y.",
    )
    centre: Vector = setting(
        (0.0, 0.0, 0.0), "The head's position, where the table holds the lights' positions."
    )
    cameras: dict[str, Camera] = setting(
        {}, "Each camera's pose. With it, lights are in the stage's frame, and are turned into each camera's."
    )
    camera_axes: str = setting("x,y,z", "As `axes`, for the frame that a camera's rotation leads to.")
    subjects: dict[str, str] = setting(
        {}, "Whom a folder shows, as {take1: anna}, which keeps one person's sequences in one split."
    )
    groups: dict[str, dict[str, str]] = setting(
        {}, "Labels by which scores are also reported, as {anna: {skin_tone: V-VI}}."
    )
    split: Split | None = setting(
        None,
        "The lists train, val and test. Without train, the other subjects train. By default a tenth validates "
        "and a tenth tests.",
    )
    pair_offsets: list[int] = setting([7], "The scored pairs, unless data.pair_offsets is set.", min=1)


def read_manifest(path: Path) -> Manifest:
    """Values stay text until their type is known, so that a subject 10 or 1.50 keeps its name."""
    if (written := read_mapping(path, MAX_MANIFEST_BYTES, nulls=())) is None:
        raise RelightError(f"{path} must hold keys and values, such as `version: {VERSION}`.")
    values = _without_nulls(written)
    try:
        # The version comes first: a newer layout may have keys that this release does not know.
        version = fill(Manifest, {"version": values.get("version", VERSION)}, "").version
        if version > VERSION:
            raise RelightError(
                f"the layout is version {version}; this release reads up to {VERSION}. Upgrade."
            )
        return _checked(fill(Manifest, values, ""))
    except RelightError as error:
        raise RelightError(f"{path}: {error}") from error


def _without_nulls(tree: Tree) -> Tree:
    kept = {key: value for key, value in tree.items() if value not in ("null", "~")}
    return {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _checked(manifest: Manifest) -> Manifest:
    for key in ("folders", "frames", "mask", "ambient", "full", "lights"):
        pattern = getattr(manifest, key).replace("\\", "/")
        setattr(manifest, key, pattern)
        if PureWindowsPath(pattern).anchor or ".." in pattern.split("/"):
            raise RelightError(f"`{key}` is {pattern}, which leaves the folder. Give a path inside it.")
        for name in set(re.findall(r"\{(.*?)\}", pattern)) - set(FIELDS):
            raise RelightError(f"`{key}` has {{{name}}}. Use {{subject}}, {{sequence}} or {{camera}}.")
    if "/" in manifest.frames:
        raise RelightError("`frames` is a pattern for file names. Put the folders in `folders`.")
    axes, camera_axes = axes_matrix(manifest.axes), axes_matrix(manifest.camera_axes, "camera_axes")
    for name, camera in manifest.cameras.items():
        camera.from_table(axes, camera_axes, f"cameras.{name}")
    return manifest
