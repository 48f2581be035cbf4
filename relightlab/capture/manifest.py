"""`capture.yaml`, which describes a folder of captures. Every key is optional, and so is the file."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import yaml

from relightlab.capture.axes import Camera, Vector, axes_matrix
from relightlab.errors import RelightError
from relightlab.imaging.images import Encoding
from relightlab.settings.fields import fill, setting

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
    folders: str = setting("", "Where captures lie, such as {camera}/{subject}_{sequence}.")
    frames: str = setting("*", "Which of a folder's images belong to the capture.")
    mask: str = setting("*mask.*", "The mask.")
    ambient: str = setting("*ambient.*", "The frame with every lamp off.")
    full: str = setting("full_*", "The fully lit frames.")
    full_every: int = setting(0, "Frames 0, n, 2n … in natural order are fully lit.", min=0)
    full_at: list[int] = setting([], "These frames, counted from 0 in natural order, are fully lit.", min=0)
    encoding: Encoding = setting("auto", "How the frames' values relate to light.")
    exposure: float = setting(1.0, "A factor on every frame.", min=1e-9, max=1e9)
    lights: str = setting("", "The light table, if it has another name.")
    match: Literal["name", "order"] = setting("name", "Whether the table's names count.")
    axes: str = setting("x,y,z", "The table's axes that point right, up and to the camera.")
    centre: Vector = setting((0.0, 0.0, 0.0), "The head's position in the table's frame.")
    cameras: dict[str, Camera] = setting({}, "Poses, where lights are in the stage's frame.")
    camera_axes: str = setting("x,y,z", "The axes that a camera's rotation leads to.")
    subjects: dict[str, str] = setting({}, "Whom a folder shows, where its name does not say.")
    groups: dict[str, dict[str, str]] = setting({}, "Labels by subject or capture.")
    split: Split | None = setting(None, "The subjects of each split.")
    pair_offsets: list[int] = setting([7], "The scored pairs.", min=1)


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text, so that subject 010 keeps its name. Refuses aliases and repeated keys."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            line = self.line + 1
            raise yaml.YAMLError(f"line {line} has a value that starts with *, which needs quotes")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats `{key.value}`")
            seen.add(key.value)
        return {key: value for key, value in mapping.items() if value not in ("null", "~")}


def read_manifest(path: Path) -> Manifest:
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise RelightError(f"{path} is past the limit of {MAX_MANIFEST_BYTES:,} bytes. Shorten it.")
        values = yaml.load(path.read_bytes(), _TextLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise RelightError(
            f"{path} cannot be read ({cause}). Correct it; quote patterns with * or {{."
        ) from error
    if not isinstance(values, dict):
        raise RelightError(f"{path} must hold keys and values, such as `version: {VERSION}`.")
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
