"""From YAML files, configs and `key=value` overrides to trees of settings."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from relightlab.config.interpolation import as_written, from_application
from relightlab.config.merging import merge, subtree
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.expressions import (
    Expression,
    KeyPath,
    dotted,
    from_config,
    is_expression,
    map_leaves,
)
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree
from relightlab.interfaces.settings.yaml_io import MAX_DEPTH, load_config, parse_yaml, read_mapping
from relightlab.utils.installed import shipped_folders
from relightlab.utils.redaction import is_secret

MAX_BYTES = 1 << 18
MAX_FILES = 16

#: A file, or a mapping with a file's content.
Source = str | os.PathLike[str] | Mapping[Any, Any]
#: Stands for the file of an experiment that is given as a mapping.
UNNAMED = Path("experiment")

_PACKAGE = Path(__file__).parents[1]
#: A wheel holds the experiments inside the package; a checkout, beside it.
SHIPPED = _PACKAGE / "experiments" if (_PACKAGE / "experiments").is_dir() else _PACKAGE.parent / "experiments"

#: A W&B agent writes null as Python does.
_NULLS = ("null", "Null", "NULL", "~", "None")


def installed_experiments() -> dict[Path, str]:
    """Every experiment and sweep that relightlab or an installed plugin ships, with its package."""
    folders = {SHIPPED: f"relightlab {metadata.version('relightlab')}"} | shipped_folders("experiments")
    return {path: package for folder, package in folders.items() for path in sorted(folder.glob("*.yaml"))}


def find_experiment(name: str | Path, beside: Path = Path(), named_by: Path | None = None) -> Path:
    """The local file, or else the installed experiment for `NAME`, `NAME.yaml` or `experiments/NAME.yaml`."""
    local = beside / Path(name).expanduser()
    if local.is_file() and (named_by is None or not local.samefile(named_by)):
        return local
    installed, file = installed_experiments(), f"{local.name.removesuffix('.yaml')}.yaml"
    found = [path for path in installed if path.name == file]
    if found and Path(name).parent in (Path(), Path("experiments")):
        found = [path for path in found if path != named_by] or found
        first, *others = [path for path in found if path.parent == beside] or found  # a package's own first
        if others:
            raise RelightError(
                f"Both {installed[first]} and {installed[others[0]]} ship the experiment {file}. "
                f"Name one by its path: {first} or {others[0]}."
            )
        return first
    if local.is_file():  # it extends itself, which the caller reports as a cycle
        return local
    known = [path.name for path in (*installed, *local.parent.glob("*.yaml"))]
    origin = f"{named_by} extends {name}, but there" if named_by else "There"
    raise RelightError(
        f"{origin} is no experiment file {local}. {suggest(file, known)} See `relightlab list experiment`."
    )


def read_yaml(path: Path) -> Tree:
    """An experiment's or a sweep's mapping, with nothing interpolated."""
    return load_config(path, MAX_BYTES)


def read_stored(path: Path) -> Tree:
    """A run's config.yaml, which is plain data."""
    return read_mapping(path, MAX_BYTES) or {}


def is_stored(path: Path) -> bool:
    return path.name == "config.yaml" and path.with_name("run.json").is_file()


def read_experiment(source: Path | Mapping[Any, Any]) -> dict[Path, Tree]:
    """An experiment and all that it `extends`, the most basic first. A file that two others extend counts once."""
    trees: dict[Path, Tree] = {}

    def add(path: Path, tree: Tree, chain: list[Path]) -> None:
        parents = tree.pop("extends", None) or []
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, str):
                raise RelightError(
                    f"`extends` in {path} must be one file name or a list of them, not {parent!r}."
                )
            file = find_experiment(parent, path.parent, named_by=None if path is UNNAMED else path)
            if (found := file.resolve()) in chain:
                cycle = " → ".join(map(str, [*chain[chain.index(found) :], found]))
                raise RelightError(f"`extends` goes round in a cycle: {cycle}. Remove one of its links.")
            if found not in trees and len(trees) + len(chain) == MAX_FILES:
                raise RelightError(
                    f"{chain[0]} has a chain of `extends` past the limit of {MAX_FILES} files."
                )
            if found not in trees:
                add(file, _read_file(file), [*chain, found])
        trees[chain[-1]] = tree

    if isinstance(source, Path):
        add(source, _read_file(source), [source.resolve()])
    else:
        add(UNNAMED, _read_mapping(source), [UNNAMED])
    return trees


def _read_file(path: Path) -> Tree:
    return read_stored(path) if is_stored(path) else _with_parsed_stages(as_written(read_yaml(path)))


def _read_mapping(mapping: Mapping[Any, Any]) -> Tree:
    """A config's references to the rest of the caller's application are resolved there, with its resolvers."""
    try:
        config = mapping if isinstance(mapping, DictConfig) else OmegaConf.create(dict(mapping))
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise RelightError(f"`{error.full_key}` is not a value that OmegaConf takes: {cause}") from error
    written = OmegaConf.to_container(config, enum_to_str=True)
    alone = OmegaConf.create(written)

    def value(path: KeyPath, text: Any) -> Any:
        if not is_expression(text):
            return plain(text)
        there, here = _lookup(config, path), _lookup(alone, path)
        if there == MISSING or (there == here and not is_secret(dotted(path))):
            return Expression(text)
        return from_application(path, text, plain(there))

    return _with_parsed_stages(map_leaves(written, value))


def _with_parsed_stages(tree: Tree) -> Tree:
    """A stage may be written as a list of overrides."""
    for holder in (tree, *subtree(tree, "presets").values()):
        stages = holder.get("stages") if isinstance(holder, dict) else None
        for index, stage in enumerate(stages) if isinstance(stages, list) else ():
            if isinstance(stage, list) and all(isinstance(item, str) for item in stage):
                holder["stages"][index] = parse_overrides(stage)
    return tree


def _lookup(config: Any, path: KeyPath) -> Any:
    with suppress(OmegaConfBaseException):
        return from_config(OmegaConf.select(config, dotted(path), throw_on_missing=True))
    return MISSING


def parse_overrides(overrides: Sequence[str | Tree]) -> Tree:
    """`a.b=value` items as a tree. Values stay text until their setting's type is known, so 010 is not 8.

    As in Hydra, `+a.b=value` means the same and `~a.b` drops a setting. An item that is a tree is plain data.
    """
    if isinstance(overrides, str):
        raise RelightError(f"Overrides are a list: write [{overrides!r}].")
    tree: Tree = {}
    for override in overrides:
        # Under no component's path, since settings that are given together all count.
        tree = merge(tree, override if isinstance(override, dict) else _parse_override(override), ("",))
    return tree


def _parse_override(override: str) -> Tree:
    key, equals, text = str(override).partition("=")
    if key.startswith("~") and equals:
        raise RelightError(f"`{override}` is not an override. To drop the setting, write {key} alone.")
    if key.startswith("~"):
        key, equals, text = key[1:], "=", "null"
    names = re.sub(r"\[(\d+)\]", r".\1", key.strip().lstrip("+")).split(".")
    if not equals or not all(names) or len(names) > MAX_DEPTH:
        raise RelightError(f"`{override}` is not an override. Write key=value, such as train.steps=500.")
    value: Any = None if text in _NULLS else text
    if text.startswith(("[", "{", "'", '"')):
        value = parse_yaml(text, f"The value of `{key}`", (*_NULLS, ""))
    for name in reversed(names):
        value = {name: value}
    return _with_parsed_stages(as_written(value))
