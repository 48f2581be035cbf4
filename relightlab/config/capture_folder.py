"""The dataset that reads a given folder, and the captures asked for in it."""

from collections.abc import Sequence
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from pathlib import Path

from relightlab.config.experiment import dataset_from
from relightlab.config.loading import parse_overrides
from relightlab.data.captures import Capture
from relightlab.data.dataset import Dataset
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.component import schema
from relightlab.interfaces.settings.trees import flatten
from relightlab.registry import Plugin, Registry


def open_folder(
    folder: Path, overrides: Sequence[str], plugins: Sequence[Plugin], only: str, size: int
) -> tuple[Dataset, list[Capture]]:
    """Without `data.type`, the first dataset with a `root` that finds captures there reads the folder."""
    if not folder.is_dir():
        raise RelightError(f"{folder} is not a folder. Give the folder that holds the frames.")
    registry = Registry(plugins)
    problems = []
    for name in _readers(registry, overrides):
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
    if problems:
        raise problems[0]
    raise RelightError(f"No dataset reads {folder}. Install one, or set data.type.")


def _readers(registry: Registry, overrides: Sequence[str]) -> list[str]:
    """The names of the datasets to try, in order."""
    datasets = [entry.component for entry in registry.entries["dataset"].values()]
    datasets = [dataset for dataset in datasets if getattr(dataset, "has_lights", True)]
    datasets.sort(key=lambda dataset: not getattr(dataset, "reads_any_folder", False))
    names = [
        dataset.name for dataset in datasets if "root" in {field.name for field in fields(schema(dataset))}
    ]
    given = flatten(parse_overrides(overrides)).get("data.type")
    if given is not None and given not in names:
        raise RelightError(f"data.type={given} reads no folder of captures. {suggest(str(given), names)}")
    return [given] if given else names
