"""Spelling out a sweep's experiments × grid × seeds × folds."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from relightlab.config.loading import find_experiment, parse_overrides
from relightlab.config.schema import Experiment
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.trees import flatten
from relightlab.runs.folder import Run
from relightlab.sweeps.file import Entry, SweepFile, error_context
from relightlab.utils.pretrained import is_named

MAX_RUNS = 1000


@dataclass(frozen=True)
class Job:
    """One run of a sweep, before its settings are loaded."""

    #: An experiment file, or a finished run, which is only scored.
    source: Path | Run
    #: The row's label, if the sweep gives one.
    name: str | None
    overrides: list[str]
    #: Its place in the grid, as text by key.
    point: dict[str, str]
    #: By part, the earlier row that gives its first weights.
    init_from: dict[str, str]
    #: Of all stages together, under the quick preset.
    steps: int | None
    #: Whether the grid or the command line sets its learning rate, which is then not searched.
    has_rate: bool
    #: Factors on the steps and on the learning rates.
    length: float = 1.0
    rate: float = 1.0
    #: The settings that have been loaded for it and for its variants, by their overrides. Loading is slow.
    loaded: dict[tuple[str, ...], Experiment] = field(default_factory=dict, compare=False, repr=False)


def list_jobs(
    file: SweepFile, path: Path, overrides: Sequence[str] = (), only: Sequence[str] = ()
) -> list[Job]:
    """Every run, by seed and then by fold, so that a table exists early. `overrides` win, also over the grid."""
    if "name" in parse_overrides(overrides):
        raise RelightError(
            "`name` would give every run of the sweep one name. Name the rows in the sweep file."
        )
    with error_context(path):
        return _jobs(file, path, list(overrides), only)


def _jobs(file: SweepFile, path: Path, given: list[str], only: Sequence[str]) -> list[Job]:
    axes = _axes(file, given)
    listed = [(entry, _source(entry, path.parent)) for entry in file.experiments or ()]
    listed = _chosen(listed, only) if only else listed
    folds = axes.pop("data.test_fold") if file.folds else [None]
    seeds = axes.pop("seed", [None])
    rows = len(listed) * math.prod(len(values) for values in axes.values())
    if (count := rows * len(folds) * len(seeds)) > MAX_RUNS:
        raise RelightError(f"It makes {count:,} runs, past the limit of {MAX_RUNS:,}. Divide it.")
    if file.search and (count := rows * len(file.search.factors)) > MAX_RUNS:
        raise RelightError(
            f"`search.factors` makes up to {count:,} trials, past the limit of {MAX_RUNS:,}. List fewer factors."
        )
    jobs = []
    for seed, fold, (entry, source), values in product(seeds, folds, listed, product(*axes.values())):
        if isinstance(source, Run) and seed != seeds[0]:
            continue
        point = dict(zip(axes, values, strict=True))
        varied = [override for key, value in point.items() for override in as_overrides(key, value)]
        own = [*(entry.overrides or ()), *varied]
        own += [] if seed is None else [f"seed={seed}"]
        own += [] if fold is None else [f"data.test_fold={fold}", *[f"seed={fold[0] - 1}"] * (seed is None)]
        jobs.append(
            Job(
                source,
                entry.name,
                [*(file.overrides or ()), *own, *given],
                {key: _as_text(value) for key, value in point.items()},
                entry.init_from or {},
                None if _sets("train.steps", [*own, *given]) else entry.steps,
                _sets("optimizer.lr", [*varied, *given]),
            )
        )
    return jobs


def _sets(key: str, overrides: list[str]) -> bool:
    """Whether the overrides set this key, for the whole run or for a stage."""
    return any(name.endswith(key) for name in flatten(parse_overrides(overrides)))


def _source(entry: Entry, beside: Path) -> Path | Run:
    if entry.run is None:
        return find_experiment(str(entry.experiment), beside)
    return Run(entry.run if is_named(entry.run) else beside / Path(entry.run).expanduser())


def _chosen(listed: list[tuple[Entry, Path | Run]], only: Sequence[str]) -> list[tuple[Entry, Path | Run]]:
    """The rows that have these names or files, and those that they start from. Any other file is a new row."""
    names = [entry.name or Path(source).stem for entry, source in listed]
    kept = {index for index, name in enumerate(names) if name in only}
    added: dict[Path, Entry] = {}
    for wanted in (wanted for wanted in only if wanted not in names):
        try:
            file = find_experiment(wanted).resolve()
        except RelightError as error:
            raise RelightError(
                f"--only {wanted} is neither a row nor an experiment file. {suggest(wanted, names)}"
            ) from error
        found = {index for index, (_, source) in enumerate(listed) if Path(source).resolve() == file}
        kept |= found
        added |= {} if found else {file: Entry()}
    for index in reversed(range(len(listed))):
        parents = (listed[index][0].init_from or {}).values() if index in kept else ()
        kept |= {earlier for earlier in range(index) if names[earlier] in parents}
    return [*(listed[index] for index in sorted(kept)), *((entry, file) for file, entry in added.items())]


def _axes(file: SweepFile, given: list[str]) -> dict[str, list[Any]]:
    axes = dict(file.grid or {})
    for name, key, values in (("seeds", "seed", file.seeds), ("folds", "data.test_fold", file.folds)):
        if values is not None and key in axes:
            raise RelightError(f"Both `{name}` and `grid.{key}` are set. Keep `{name}`.")
    axes |= {} if file.seeds is None else {"seed": file.seeds}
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
    return axes | ({"data.test_fold": _folds(file.folds, given)} if file.folds else {})


def _folds(count: int, given: list[str]) -> list[list[int]]:
    """All of them, or the one that the command line names."""
    folds = [[fold, count] for fold in range(1, count + 1)]
    settings = flatten(parse_overrides(given))
    if "data.test_fold" not in settings:
        return folds
    if named := [fold for fold in folds if list(map(str, fold)) == settings["data.test_fold"]]:
        return named
    raise RelightError(f"It has {count} folds. Name one as data.test_fold=[1,{count}], or leave that out.")


def as_overrides(key: str, value: Any) -> list[str]:
    if isinstance(value, dict) and value:
        return [override for name, item in value.items() for override in as_overrides(f"{key}.{name}", item)]
    return [f"{key}={_as_json(value)}"]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
