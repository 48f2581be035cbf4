"""What `check` and `stereo` share: the data set that reads a folder, and the captures asked for."""

from dataclasses import fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from relightlab.errors import RelightError, suggest

if TYPE_CHECKING:
    from relightlab.capture import Verdict
    from relightlab.data.captures import Capture, Frames
    from relightlab.data.dataset import Dataset

Folder = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="One capture's folder, or a folder of captures.")
]
Only = Annotated[
    str, typer.Option(metavar="PATTERN", help="Only these subjects or captures, such as 'anna/*'.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def open_folder(
    folder: Path, overrides: list[str], plugins: list[Path], only: str, size: int
) -> tuple["Dataset", list["Capture"]]:
    """Without `data.type`, the first data set with a `root` that finds captures there reads the folder."""
    from relightlab.config.experiment import dataset_from
    from relightlab.config.loading import parse_overrides
    from relightlab.interfaces.component import schema
    from relightlab.registry import Registry

    if not folder.is_dir():
        raise RelightError(f"{folder} is not a folder. Give the folder that holds the frames.")
    registry = Registry(plugins)
    readers = [
        entry.component
        for entry in registry.entries["dataset"].values()
        if "root" in {field.name for field in fields(schema(entry.component))}
    ]
    readers.sort(key=lambda reader: not getattr(reader, "reads_any_folder", False))
    names = [reader.name for reader in readers]
    given = parse_overrides(overrides).get("data")
    given = given if isinstance(given, dict) else {}
    if "type" in given:
        if str(given["type"]) not in names:
            raise RelightError(
                f"data.type={given['type']} reads no folder. {suggest(str(given['type']), names)}"
            )
        names = [given["type"]]
    problems = []
    for name in names:
        try:
            dataset = dataset_from(
                [f"data.type={name}", f"data.size={size}", "data.root=.", *overrides], registry
            )
            # The tools report faults, where a run stops at them.
            lenient = {"check": False} if hasattr(dataset.config, "check") else {}
            dataset = type(dataset)(replace(dataset.config, root=folder.resolve(), **lenient))
            captures = sorted(dataset.captures(), key=lambda capture: capture.name)
        except RelightError as problem:
            problems.append(problem)
            continue
        chosen = [c for c in captures if any(n == only or fnmatchcase(n, only) for n in (c.name, c.subject))]
        if chosen:
            return dataset, chosen
        if captures:
            raise RelightError(
                f"--only {only} fits no capture. {suggest(only, {c.subject for c in captures})}"
            )
    raise (
        problems[0]
        if problems
        else RelightError(f"No data set reads {folder}. Install one, or set data.type.")
    )


def verdict_on(dataset: "Dataset", capture: "Capture", frames: "Frames") -> "Verdict":
    """The data set's own, if it has an `examine`: it knows its settings and its files' names."""
    from relightlab.capture import examine

    return dataset.examine(capture, frames) if hasattr(dataset, "examine") else examine(frames, axes=None)
