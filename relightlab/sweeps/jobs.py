"""Reading a sweep file, and spelling out its experiments × grid × seeds."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from relightlab.config.loading import find_experiment, parse_overrides, read_yaml
from relightlab.config.schema import Experiment
from relightlab.errors import RelightError
from relightlab.settings.fields import fill
from relightlab.shell import command_line

MAX_RUNS = 1000


@dataclass(kw_only=True)
class _Entry:
    experiment: str
    name: str | None = None
    overrides: list[Any] | None = None
    init_from: dict[str, str] | None = None


@dataclass(kw_only=True)
class _SweepFile:
    experiments: list[Any] | None = None
    overrides: list[Any] | None = None
    grid: dict[str, Any] | None = None
    seeds: list[int] | None = None


@dataclass(frozen=True)
class Job:
    """One run of a sweep, before its settings are loaded."""

    experiment: Path
    #: The row's label, if the sweep gives one.
    name: str | None
    overrides: list[str]
    #: Its place in the grid, as text by key.
    point: dict[str, str]
    #: By part, the earlier row that gives its first weights.
    init_from: dict[str, str]


def read_sweep(path: Path, overrides: Sequence[str] = ()) -> list[Job]:
    """Every run, seed by seed, so that a whole table exists early. `overrides` win, also over the grid."""
    tree = read_yaml(path)
    if "experiments" not in tree and tree.keys() & {"extends", *Experiment.__dataclass_fields__}:
        command = command_line("relightlab", "run", path)
        raise RelightError(f"{path} is an experiment, not a sweep. Train it with: {command}")
    if "name" in parse_overrides(overrides):
        raise RelightError(
            "`name` would give every run of the sweep one name. Name the rows in the sweep file."
        )
    try:
        return _jobs(fill(_SweepFile, tree, ""), path, list(overrides))
    except RelightError as error:
        raise RelightError(f"{path}: {error}") from error


def _jobs(file: _SweepFile, path: Path, given: list[str]) -> list[Job]:
    if not file.experiments:
        raise RelightError("It lists no experiment. Add a line such as `experiments: [ours_dssim]`.")
    axes = _axes(file, given)
    count = len(file.experiments) * math.prod(len(values) for values in axes.values())
    if count > MAX_RUNS:
        raise RelightError(f"It makes {count:,} runs, past the limit of {MAX_RUNS:,}. Divide it.")
    shared = _overrides(file.overrides, "overrides")
    listed = [_entry(item, f"experiments[{index}]") for index, item in enumerate(file.experiments)]
    seeds = [[f"seed={seed}"] for seed in axes.pop("seed", [])] or [[]]
    jobs = []
    for seed, entry, values in product(seeds, listed, product(*axes.values())):
        point = dict(zip(axes, values, strict=True))
        varied = [override for key, value in point.items() for override in _as_overrides(key, value)]
        jobs.append(
            Job(
                find_experiment(entry.experiment, path.parent),
                entry.name,
                [*shared, *(entry.overrides or ()), *varied, *seed, *given],
                {key: _as_text(value) for key, value in point.items()},
                entry.init_from or {},
            )
        )
    return jobs


def _axes(file: _SweepFile, given: list[str]) -> dict[str, list[Any]]:
    axes = dict(file.grid or {})
    if file.seeds is not None:
        if "seed" in axes:
            raise RelightError("Both `seeds` and `grid.seed` are set. Keep `seeds`.")
        axes["seed"] = file.seeds
    for key, values in axes.items():
        where = "seeds" if key == "seed" else f"grid.{key}"
        if not isinstance(values, list) or not values:
            raise RelightError(
                f"`{where}` must be a list of values. Write an axis as `optimizer.lr: [0.001, 0.003]`."
            )
        if len({_as_text(value) for value in values}) < len(values):
            raise RelightError(f"`{where}` holds a value twice. Remove one.")
    for key, _, text in (override.partition("=") for override in given):
        if key.strip() in axes:
            axes[key.strip()] = [text]
    return axes


def _entry(item: Any, key: str) -> _Entry:
    if not isinstance(item, str | dict):
        raise RelightError(f"`{key}` is {item!r}. Write a file name, or {{experiment: FILE, name: LABEL}}.")
    entry = _Entry(experiment=item) if isinstance(item, str) else fill(_Entry, item, key)
    entry.overrides = _overrides(entry.overrides, f"{key}.overrides")
    return entry


def _overrides(items: list[Any] | None, key: str) -> list[str]:
    for item in items or ():
        if not isinstance(item, str):
            raise RelightError(f"`{key}` holds {item!r}. Write key=value, in quotes if it has a colon.")
    parse_overrides(items or ())
    return items or []


def _as_overrides(key: str, value: Any) -> list[str]:
    if isinstance(value, dict) and value:
        return [override for name, item in value.items() for override in _as_overrides(f"{key}.{name}", item)]
    return [f"{key}={_as_json(value)}"]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
