"""Laying one tree of settings over another: OmegaConf's merge, and what components and lists add to it."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import reduce
from typing import Any

from omegaconf import OmegaConf

from relightlab.data.dataset import DataSettings
from relightlab.errors import RelightError
from relightlab.interfaces.methods import LossSettings, PartSettings
from relightlab.interfaces.optimizer import OptimizerSettings
from relightlab.interfaces.settings.expressions import Expression, KeyPath, dotted, from_config, to_config
from relightlab.interfaces.settings.trees import NO_SUCH_ITEM, Tree, by_index


def _names(group: type, *unless: str) -> set[str]:
    return {field.name for field in fields(group)} - set(unless)


#: By kind, the settings that stay when a component gets another `type`.
_COMMON = {
    "dataset": _names(DataSettings, "train", "val", "test", "test_fold", "pair_offsets", "background"),
    "augmentation": {"before"},
    "loss": _names(LossSettings),
    "optimizer": _names(OptimizerSettings),
} | dict.fromkeys(("encoder", "renderer", "refiner"), _names(PartSettings, "init_from"))


def kind_at(path: KeyPath) -> str | None:
    """The kind of component that belongs at this place in an experiment."""
    match path:
        case ("data",) | ("train", "data") | ("train", "sources", _, "data"):
            return "dataset"
        case ("model", "encoder" | "renderer" | "refiner" as kind) | ("model", "refiner" as kind, _):
            return kind
        case (*_, "augment", "extra") | (*_, "augment", "extra", _):
            return "augmentation"
        case ("losses", _) | ("eval", "metrics", _):
            return "loss"
        case ("photo", "detector" | "matting" | "upsampler" as kind):
            return kind
        case ("optimizer",):
            return "optimizer"
    return None


def merge(base: Tree, change: Tree, path: KeyPath = ()) -> Tree:
    """`change` laid over `base`. A component that gets another `type` keeps only its kind's common settings.

    A mapping changes a list by index, unless it has a `type`: then that one component replaces the list.
    """
    shared = [key for key in base if key in change]
    if not shared:
        return base | change
    old, new = _aligned(base, change, path, base)
    # OmegaConf is slow to build a config, so it gets only the sections that both trees have.
    configs = (to_config({key: tree[key] for key in shared if key in tree}) for tree in (old, new))
    return old | new | from_config(OmegaConf.unsafe_merge(*configs))


def merged(trees: Iterable[Tree]) -> Tree:
    return reduce(merge, trees, {})


def _aligned(base: Tree, change: Tree, path: KeyPath, root: Tree) -> tuple[Tree, Tree]:
    """The two trees, such that they meet only in mappings and in values that OmegaConf replaces."""
    is_retyped = "type" in base and change.get("type", base["type"]) != base["type"]
    base, change = _common_settings(base, path) if is_retyped else dict(base), dict(change)
    for key in base.keys() & change.keys():
        old, new, place = base[key], change[key], (*path, key)
        base[key] = None
        if isinstance(new, dict) and isinstance(old, Expression):
            old = _referenced(old, root)
        if isinstance(new, dict) and isinstance(old, dict):
            base[key], change[key] = _aligned(old, new, place, root)
        elif isinstance(new, dict) and isinstance(old, list) and "type" not in new and key != "stages":
            for index in sorted(new.keys() - by_index(old).keys()):
                raise RelightError(NO_SUCH_ITEM.format(key=dotted(place), index=index, count=len(old)))
            change[key] = list(merge(by_index(old), new, place).values())
    return base, change


def _referenced(expression: str, root: Tree) -> Any:
    """A change within a reference to a mapping or a list goes to a copy of that, as in OmegaConf."""
    for name in expression.removeprefix("${").removesuffix("}").split("."):
        root = root.get(name) if isinstance(root, dict) else None  # type: ignore[assignment]
    return root


def _common_settings(settings: Tree, path: KeyPath) -> Tree:
    kind = kind_at(path)
    return {key: value for key, value in settings.items() if kind is None or key in _COMMON.get(kind, ())}


def yielding(preset: Tree, own: Tree, earlier: Sequence[Tree], path: KeyPath = ()) -> Tree:
    """What is left of a preset for the files `earlier`, once it gives way to a later file's `own` settings."""
    types = [tree["type"] for tree in (*earlier, preset) if "type" in tree]
    if types and own.get("type", types[-1]) != types[-1]:
        preset = _common_settings(preset, path)
    kept = {}
    for key, value in preset.items():
        if key not in own:
            kept[key] = value
        elif isinstance(value, dict) and isinstance(own[key], dict):
            inner = yielding(value, own[key], [subtree(tree, key) for tree in earlier], (*path, key))
            kept |= {key: inner} if inner else {}
    return kept


def subtree(tree: Tree, key: str) -> Tree:
    inner = tree.get(key)
    return by_index(inner) if isinstance(inner, list) else inner if isinstance(inner, dict) else {}
