"""Your own captures, in the folder layout of docs/guides/captures.md. An RTI folder is one as it stands."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from relightlab import Capture, Dataset, Frames, RelightError, setting
from relightlab.capture import Layout, Take, Verdict, examine, load_take, motion_of, reads_as_in_format_1
from relightlab.console import say
from relightlab_datasets.faults import stop_at_sure_faults

_REPLACEABLE = ("axes", "encoding", "match")


class Folder(Dataset):
    """Your own captures: folders of frames with a light table."""

    name = "folder"
    #: The capture tools try this dataset first on a folder, and report its error if no other fits.
    reads_any_folder = True

    @dataclass(kw_only=True)
    class Config(Dataset.Config):
        root: Path | None = setting(None, "The folder of captures, or one capture's.")
        manifest: Path | None = setting(None, "A capture.yaml kept elsewhere, for read-only data.")
        lights: Path | None = setting(None, "A light table for every capture, in place of the folder's.")
        axes: str | None = setting(None, "The table's axes that point right, up and to the camera: x,-y,-z.")
        encoding: Literal["auto", "linear", "srgb"] | None = setting(
            None, "How frames' values relate to light."
        )
        match: Literal["name", "order"] | None = setting(None, "`order` ignores the names in the table.")
        motion_limit: float | None = setting(
            0.05, "Drop a sequence whose fully lit frames differ by more; null keeps all.", min=0
        )
        check: bool = setting(True, "Stop at a fault that `relightlab data check` is sure of.")
        pair_offsets: list[int] = setting(
            [], "The scored pairs; by default the manifest's, or else [7].", min=1
        )

    @cached_property
    def layout(self) -> Layout:
        config = self.config
        if config.root is None or not config.root.is_dir():
            problem = "is not set" if config.root is None else f"is {config.root}, which is not a folder"
            raise RelightError(f"data.root {problem}. Set it to the folder of your captures.")
        changes = {key: value for key in _REPLACEABLE if (value := getattr(config, key)) is not None}
        return Layout(config.root, config.manifest, config.lights, **changes)

    @cached_property
    def takes(self) -> dict[str, Take]:
        """The captures that pass the motion filter. Says what it leaves out."""
        for reason in self.layout.passed_over:
            say(f"Passed over: {reason}")
        if absent := self.layout.subjects.absent:
            say(
                f"{self.layout.manifest_path} names what the folder lacks: {len(absent)}, such as `{absent[0]}`."
            )
        if untidy := [take for take in self.layout.takes if take.unused]:
            count = sum(len(take.unused) for take in untidy)
            say(f"Images without a light are left out: {count}, such as {untidy[0].unused[0]}.")
        moved = self._moved()
        takes = {take.name: take for take in self.layout.takes if take.sequence not in moved}
        if not takes:
            raise RelightError(
                "The subject moved in every sequence. Raise data.motion_limit, or set it to null."
            )
        return takes

    def captures(self) -> list[Capture]:
        offsets = self.config.pair_offsets or self.layout.manifest.pair_offsets
        self.config = replace(self.config, pair_offsets=offsets)
        return [self._capture(take) for take in self.takes.values()]

    def load(self, capture: Capture) -> Frames:
        frames = load_take(self.takes[capture.name], self.layout.manifest, self.config.frame_size, self.gives)
        if self.config.check:
            frames.check(capture.name)
            stop_at_sure_faults(capture, self.examine(capture, frames))
        return frames

    def examine(self, capture: Capture, frames: Frames) -> Verdict:
        """What `relightlab data check` reports."""
        return examine(frames, self.layout.manifest.axes, self.layout.misnumbering(self.takes[capture.name]))

    def split(self, subjects: list[str]) -> dict[str, list[str]]:
        """The manifest's split, if it has one. Where that lists no `train`, the other subjects train."""
        own = self.layout.manifest.split
        if own is None:
            return super().split(subjects)
        chosen = dict(self.layout.subjects.split)
        if not own.train:
            chosen["train"] = set(subjects) - chosen["val"] - chosen["test"]
        return {split: [name for name in subjects if name in names] for split, names in chosen.items()}

    def _moved(self) -> set[str]:
        limit, moved = self.config.motion_limit, set()
        for take in self.layout.takes if limit is not None else ():
            motion = None if take.sequence in moved else motion_of(take, self.layout.manifest.encoding)
            if motion is not None and motion > limit:
                moved.add(take.sequence)
                say(
                    f"Dropped {take.sequence}: the fully lit frames of {take.name} differ by {motion:.3f}, "
                    f"past data.motion_limit={limit}."
                )
        return moved

    def _capture(self, take: Take) -> Capture:
        files = (*take.frames, *take.extras.values())
        for file in files:
            if not file.is_file():
                raise RelightError(f"{file} is a link to nothing, or not a file. Restore or remove it.")
        format_1 = self._format_1(take, files)
        return Capture(take.subject, take.name, files, take.version, take.groups, take.sequence, format_1)

    def _format_1(self, take: Take, files: tuple[Path, ...]) -> tuple[str, tuple[Path, ...]] | None:
        """None where those runs saw other pixels in the same files."""
        manifest, path = self.layout.manifest, self.layout.manifest_path
        if not reads_as_in_format_1(take, manifest.encoding):
            return None
        version = f"1 {manifest.axes} {manifest.encoding} {manifest.match}"
        return version, (*files, take.table, *([path] if path else []))
