"""Finding the captures in a folder, and the part that each file plays. No pixel is read."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from glob import escape
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.capture.axes import axes_matrix, axes_text
from relightlab.capture.filenames import (
    NoCapture,
    image_files,
    list_folder,
    match_by_name,
    match_pattern,
    short_list,
)
from relightlab.capture.manifest import FIELDS, MANIFEST, Manifest, read_manifest
from relightlab.capture.numbering import Misnumbering, Numbering, misnumbering, numbering_of
from relightlab.capture.orientation import Orientation
from relightlab.capture.subjects import Subjects
from relightlab.capture.tables import LightTable, read_light_table
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.fields import plain
from relightlab.utils.files import digest

#: A folder that holds a file of this name is passed over. The tools put one beside their results.
IGNORE = ".not-a-capture"
GROUND_TRUTH_TENSORS = "truth.safetensors"
GROUND_TRUTH_IMAGES = ("albedo", "normals")
_TABLES = ("lights.csv", "lights.tsv", "lights.txt", "lights.npy", "*.lp")
_ROLES = ("mask", "ambient", "full")
_MIN_FRAMES = 3
_MAX_DEPTH = 4
#: Raise this when a change to the reader alters the frames, so that cached ones are made again.
_READER_VERSION = 2


@dataclass(frozen=True)
class Take:
    """One capture's files and lights, as `Layout` finds them. `load_take` reads its pixels.

    Example:
        >>> from pathlib import Path
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import Layout, write_capture
        >>> frames = Frames(torch.full((3, 3, 8, 8), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> write_capture(frames, Path("captures/anna"))
        >>> take = Layout(Path("captures")).takes[0]
        >>> take.frames[2].name, take.directions[2]
        ('front.exr', tensor([0., 0., 1.]))
    """

    #: Its folder's path from the root, such as "anna/smile/cam2".
    name: str
    #: Whom it shows.
    subject: str
    #: Shared by the cameras that took it at the same time.
    sequence: str
    #: Its light table.
    table: Path
    #: Its K OLAT frames, in the order of the lights.
    frames: list[Path]
    directions: Tensor  # (K, 3), unit, in camera space
    colours: Tensor  # (K, 3), intensity × colour
    #: A digest of all that decides its pixels and lights, besides the content of `frames` and `extras`.
    version: str = ""
    #: Its fully lit frames, by which motion is measured.
    full: list[Path] = field(default_factory=list)
    #: Those of `mask`, `ambient`, `albedo`, `normals` and `tensors` that it has.
    extras: dict[str, Path] = field(default_factory=dict)
    #: The labels by which its scores are also reported.
    groups: dict[str, str] = field(default_factory=dict)
    #: Images in its folder that play no part.
    unused: list[Path] = field(default_factory=list)
    #: Where its frames are numbered, and take their lights by order.
    numbering: Numbering | None = None

    def orientation(self) -> Orientation:
        """Work out which way up its images are read, from every frame's header."""
        return Orientation(self.frames, [*self.full, *filter(None, [self.extras.get("ambient")])])


class Layout:
    """Find the captures in a folder, and the part that each file plays, without reading a pixel.

    Args:
        root: A folder of captures, or one capture's folder.
        manifest: A manifest to use in place of the folder's capture.yaml.
        lights: A light table for every capture, in place of those in the folder.
        **changes: Values that replace the manifest's, such as `axes="x,-y,-z"`.

    Example:
        >>> from pathlib import Path
        >>> import torch
        >>> from relightlab import Frames
        >>> from relightlab.capture import Layout, write_capture
        >>> frames = Frames(torch.full((3, 3, 8, 8), 0.5), torch.eye(3), ["right", "top", "front"])
        >>> write_capture(frames, Path("captures/anna"))
        >>> [(take.name, len(take.frames)) for take in Layout(Path("captures")).takes]
        [('anna', 3)]
    """

    def __init__(
        self, root: Path, manifest: Path | None = None, lights: Path | None = None, **changes: Any
    ) -> None:
        self.root, self._lights = root, lights
        self._entries, self._read_table = cache(list_folder), cache(read_light_table)
        here = self._entries(root)
        own = [path for name in (MANIFEST, "capture.yml") for path in match_pattern(here, name)]
        self.manifest_path = manifest or _at_most_one(own, "manifests")
        described = read_manifest(self.manifest_path) if self.manifest_path else Manifest()
        self.manifest = replace(described, **changes)
        #: Why folders with images were passed over.
        self.passed_over: list[str] = []
        takes = self._by_pattern() if self.manifest.folders else self._search(root, 0)
        del self._entries, self._read_table  # these caches cannot be pickled for a worker process
        if not takes:
            raise RelightError(
                next(iter(self.passed_over), None)
                or f"{root} holds no folder{' like ' * bool(described.folders)}{described.folders} with "
                f"{_MIN_FRAMES} or more frames. Point to the folder of your captures."
            )
        folders = {take.name: take.subject for take in takes}
        try:
            self.subjects = Subjects(self.manifest, folders, {path.name for path in here})
        except RelightError as error:
            raise RelightError(f"{self.manifest_path}: {error}") from error
        #: The captures, each as a `Take`.
        self.takes = [
            replace(take, subject=self.subjects.person[take.name], groups=self.subjects.groups[take.name])
            for take in takes
        ]

    def misnumbering(self, take: Take) -> Misnumbering | None:
        """Say how the numbers in a take's file names disagree with the order of its lights, if they do."""
        others = [other.numbering for other in self.takes if other.numbering]
        return misnumbering(take.numbering, others) if take.numbering else None

    def _search(self, folder: Path, depth: int) -> list[Take]:
        """Take the folder as a capture or, failing that, find the captures below it."""
        parts = folder.relative_to(self.root).parts or (self.root.resolve().name,)
        fields = {"subject": parts[0], "sequence": "/".join(parts[1:-1] or parts[1:]), "camera": parts[-1]}
        if len(parts) == 2 and self.manifest.cameras:  # SUBJECT/CAMERA, not SUBJECT/SEQUENCE
            fields["sequence"] = ""
        problem = None
        try:
            if take := self._take(folder, "/".join(parts), fields):
                return [take]
        except RelightError as error:
            problem = error
        below = self._subfolders(folder) if depth < _MAX_DEPTH else []
        takes = [take for child in below for take in self._search(child, depth + 1)]
        if problem and not takes and not isinstance(problem, NoCapture):
            raise problem
        if problem:
            self.passed_over.append(str(problem))
        return takes

    def _by_pattern(self) -> list[Take]:
        places: list[tuple[Path, dict[str, str]]] = [(self.root, {})]
        for part in Path(self.manifest.folders).parts:
            pieces = re.split(r"\{(\w+)\}", part)
            text = "(.+?)".join(re.escape(piece).replace(r"\*", ".*") for piece in pieces[::2])
            places = [
                (child, fields | dict(zip(pieces[1::2], match.groups(), strict=True)))
                for folder, fields in places
                for child in self._subfolders(folder)
                if (match := re.fullmatch(text, child.name, re.IGNORECASE))
            ]
        takes: list[Take] = []
        for folder, fields in places:
            name = "/".join(folder.relative_to(self.root).parts) or self.root.resolve().name
            unnamed = {"subject": self.root.resolve().name, "sequence": "", "camera": ""}
            try:
                takes += filter(None, [self._take(folder, name, unnamed | fields)])
            except NoCapture as problem:
                self.passed_over.append(str(problem))
        return takes

    def _subfolders(self, folder: Path) -> list[Path]:
        return [path for path in self._entries(folder) if path.is_dir() and not (path / IGNORE).exists()]

    def _take(self, folder: Path, name: str, fields: dict[str, str]) -> Take | None:
        manifest, here = self.manifest, self._entries(folder)
        images = match_pattern(image_files(here), _fill_pattern(manifest.frames, fields))
        if len(images) < _MIN_FRAMES:
            return None
        table = self._table_for(folder, fields)
        found = {role: image_files(self._find(getattr(manifest, role), folder, fields)) for role in _ROLES}
        if any(path.suffix.lower() == ".npy" for path in images):  # an unreadable mask is then an error
            found["mask"] = found["mask"] or match_pattern(self._find(manifest.mask, folder, fields), "*.npy")
        found |= {role: match_pattern(image_files(here), f"{role}.*") for role in GROUND_TRUTH_IMAGES}
        found["tensors"] = match_pattern(here, GROUND_TRUTH_TENSORS)
        special = {path for paths in found.values() for path in paths}
        numbering = None
        if table.names and manifest.match == "name":
            named = match_by_name(table, images, folder)
            found = {role: [path for path in paths if path not in named] for role, paths in found.items()}
            frames, full = named, self._tracking_frames([p for p in images if p not in special], folder)
        else:
            counted = [path for path in images if path not in special]
            full = self._tracking_frames(counted, folder)
            frames = [path for path in counted if path not in full]
            if len(frames) != len(table):
                raise RelightError(
                    f"{table.path} has {len(table)} lights, but {folder} has {len(frames)} frames "
                    f"({short_list([path.name for path in frames[:2] + frames[2:][-2:]])}). "
                    f"Move other images away, name the frames in the table, or set `frames` in {MANIFEST}."
                )
            numbering = numbering_of(counted, frames, table.index)
        full += found.pop("full")
        chosen = {role: _at_most_one(paths, f"files for the {role}") for role, paths in found.items()}
        extras = {role: path for role, path in chosen.items() if path}
        return Take(
            name=name,
            subject=fields["subject"],
            sequence="/".join(filter(None, (fields["subject"], fields["sequence"]))),
            table=table.path,
            frames=frames,
            directions=self._directions(table, fields["camera"]),
            colours=table.colours,
            version=self._version(table, fields["camera"], list(extras)),
            full=full,
            extras=extras,
            unused=sorted(set(images) - special - {*frames, *full}),
            numbering=numbering,
        )

    def _version(self, table: LightTable, camera: str, roles: list[str]) -> str:
        """Digest the numbers as they were parsed, since computed ones would differ between machines."""
        manifest = self.manifest
        pose = manifest.cameras.get(camera)
        axes = [manifest.axes, *([manifest.camera_axes] if pose and pose.rotation else [])]
        lights = [table.numbers, [axes_text(axes_matrix(text)) for text in axes], manifest.centre, pose]
        return digest(_READER_VERSION, roles, plain(lights), manifest.encoding, manifest.exposure)

    def _tracking_frames(self, frames: list[Path], folder: Path) -> list[Path]:
        """The fully lit frames that are numbered among the others."""
        every, places = self.manifest.full_every, set(self.manifest.full_at)
        if places and max(places) >= len(frames):
            raise RelightError(
                f"`full_at` has {max(places)}, but {folder} has {len(frames)} frames. Count from 0."
            )
        return [path for i, path in enumerate(frames) if i in places or (every and i % every == 0)]

    def _find(self, pattern: str, folder: Path, fields: dict[str, str]) -> list[Path]:
        """List the files that fit a pattern. One with a slash starts at the root, and one without looks in `folder`."""
        found = [self.root if "/" in pattern else folder]
        for part in Path(_fill_pattern(pattern, fields)).parts:
            folders = filter(Path.is_dir, found)
            found = [path for parent in folders for path in match_pattern(self._entries(parent), part)]
        return found

    def _table_for(self, folder: Path, fields: dict[str, str]) -> LightTable:
        """The nearest table at or above `folder`, within the root."""
        if self._lights:
            return self._read_table(self._lights)
        patterns = [self.manifest.lights] if self.manifest.lights else _TABLES
        for step in (folder.relative_to(self.root), *folder.relative_to(self.root).parents):
            above = self.root / step
            rti_builder = match_pattern(self._subfolders(above), "assembly-files")
            for place in (above, *rti_builder):
                found = [path for pattern in patterns for path in self._find(pattern, place, fields)]
                if path := _at_most_one(found, "light tables"):
                    return self._read_table(path)
        raise NoCapture(
            f"{folder} has images but no light table ({', '.join(patterns)}). Add one, name one with "
            "data.lights=FILE, or make one with `relightlab data calibrate`."
        )

    def _directions(self, table: LightTable, camera: str) -> Tensor:
        manifest = self.manifest
        matrix = axes_matrix(manifest.axes, "data.axes")
        if manifest.cameras:
            if camera not in manifest.cameras:
                raise RelightError(
                    f"{self.manifest_path} has no pose for camera `{camera}`. "
                    f"{suggest(camera, manifest.cameras)}"
                )
            matrix = manifest.cameras[camera].from_table(matrix, axes_matrix(manifest.camera_axes), camera)
        vectors = table.vectors - torch.tensor(manifest.centre)
        if not vectors.norm(dim=1).all():
            raise RelightError(f"{table.path} has a light at the head's position. Correct `centre`.")
        return F.normalize(vectors @ matrix.T, dim=1)


def _fill_pattern(pattern: str, fields: dict[str, str]) -> str:
    return re.sub(rf"\{{({'|'.join(FIELDS)})\}}", lambda match: escape(fields[match[1]]), pattern)


def _at_most_one(paths: list[Path], what: str) -> Path | None:
    if len(paths) > 1:
        raise RelightError(
            f"{paths[0].parent} has {len(paths)} {what}: {short_list([path.name for path in paths])}. Keep one."
        )
    return paths[0] if paths else None
