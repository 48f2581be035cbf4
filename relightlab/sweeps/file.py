"""What a sweep file may hold."""

from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relightlab.config.loading import parse_overrides, read_yaml
from relightlab.config.schema import Experiment
from relightlab.errors import RelightError
from relightlab.interfaces.settings.fields import fill, setting
from relightlab.interfaces.settings.trees import flatten
from relightlab.utils.shell import command_line

#: Of `score_on` and of each `overrides`. Every run pays for every entry.
MAX_ENTRIES = 100


@dataclass(kw_only=True)
class Entry:
    """A row, or one for each place in the grid."""

    experiment: str | None = None
    #: In place of an experiment, a finished run, which is only scored.
    run: str | None = None
    name: str | None = None
    steps: int | None = setting(None, min=1)
    overrides: list[Any] | None = None
    init_from: dict[str, str] | None = None


@dataclass(kw_only=True)
class Search:
    """Short trainings at several multiples of each row's learning rate."""

    factors: list[float] = setting([0.5, 1.0, 2.0], min=1e-6)
    #: As a share of the row's steps.
    length: float = setting(0.3, min=1e-6, max=1)

    def __post_init__(self) -> None:
        if len(set(self.factors)) < max(2, len(self.factors)):
            raise RelightError(
                "`search.factors` must hold two or more different numbers, such as [0.5, 1, 2]."
            )


@dataclass(kw_only=True)
class Photos:
    """The options of `score_photos`."""

    captures: bool = True
    box: tuple[float, float, float, float] | None = None
    shadowed: Path | None = None
    clear: Path | None = None
    portraits: Path | None = None
    only: str = "*"


@dataclass(kw_only=True)
class Scoring:
    """What every run is scored on besides its own data."""

    overrides: list[Any] | None = None
    photos: Photos | None = None


@dataclass(kw_only=True)
class SweepFile:
    experiments: list[Any] | None = None
    protocol: str | None = None
    overrides: list[Any] | None = None
    grid: dict[str, Any] | None = None
    seeds: list[int] | None = None
    folds: int | None = setting(None, min=2, max=1000)
    search: Search | None = None
    score_on: dict[str, Scoring] = setting({})


def read_sweep(path: Path) -> SweepFile:
    """The checked file, whose `experiments` are all of the class Entry."""
    tree = read_yaml(path)
    if "experiments" not in tree and tree.keys() & {"extends", *Experiment.__dataclass_fields__}:
        command = command_line("relightlab", "run", path)
        raise RelightError(f"{path} is an experiment, not a sweep. Train it with: {command}")
    with error_context(path):
        file = fill(SweepFile, tree, "")
        if not file.experiments:
            raise RelightError("It lists no experiment. Add a line such as `experiments: [ours_dssim]`.")
        file.experiments = [_entry(item, f"experiments[{at}]") for at, item in enumerate(file.experiments)]
        _check_overrides(file.overrides, "overrides")
        _check_length(file.score_on, "score_on")
        for name, scoring in file.score_on.items():
            _check_overrides(scoring.overrides, f"score_on.{name}.overrides")
            _check_scoring(scoring.overrides, f"score_on.{name}")
    return file


@contextmanager
def error_context(*places: str | Path) -> Iterator[None]:
    """Start each error's message with the places that it concerns, such as the sweep file and a row."""
    try:
        yield
    except RelightError as error:
        raise RelightError(f"{', '.join(map(str, places))}: {error}") from error


def _entry(item: Any, key: str) -> Entry:
    if not isinstance(item, str | dict):
        raise RelightError(f"`{key}` is {item!r}. Write a file name, or {{experiment: FILE, name: LABEL}}.")
    entry = Entry(experiment=item) if isinstance(item, str) else fill(Entry, item, key)
    if entry.run is None and entry.experiment is None:
        raise RelightError(
            f"`{key}.experiment` is not set. Name a file there, or a finished run under `run`."
        )
    if entry.run is not None and (entry.experiment or entry.steps or entry.init_from):
        raise RelightError(
            f"`{key}` names a finished `run`, which is only scored. Keep `name` and `overrides`."
        )
    _check_overrides(entry.overrides, f"{key}.overrides")
    if entry.run is not None:
        _check_scoring(entry.overrides, key)
    return entry


def _check_length(items: Sized, key: str) -> None:
    if len(items) > MAX_ENTRIES:
        raise RelightError(
            f"`{key}` has {len(items):,} entries, past the limit of {MAX_ENTRIES}. List fewer."
        )


def _check_overrides(items: Sequence[Any] | None, key: str) -> None:
    _check_length(items or (), key)
    for item in items or ():
        if not isinstance(item, str):
            raise RelightError(f"`{key}` holds {item!r}. Write key=value, in quotes if it has a colon.")
    parse_overrides(items or ())


def _check_scoring(overrides: Sequence[str] | None, key: str) -> None:
    for name in flatten(parse_overrides(overrides or ())):
        if not name.startswith(("data.", "eval.")) or name == "eval.splits":
            raise RelightError(
                f"`{key}` sets `{name}`. It may set only data.* and eval.*, and not the splits."
            )
