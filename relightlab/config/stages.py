"""`stages:`, overrides that run in order within one run, as trees of settings."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from relightlab.config.merging import merge, subtree, yielding
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.trees import Tree

MAX_STAGES = 16
#: What a stage may change. Of `data`, only the augmentation: the rest decides what is scored.
SECTIONS = ("model", "losses", "optimizer", "train", "data")


class Preset(NamedTuple):
    """Settings that win over the first `position` files, and give way to the rest."""

    tree: Tree
    position: int


def stage_trees(
    files: Sequence[Tree], overrides: Sequence[Tree] = (), presets: Sequence[Preset] = ()
) -> dict[str, Tree]:
    """Each stage's whole tree by name, or {"": tree} without stages.

    A stage's settings win over the `files` and give way to the `presets` and then the `overrides`, except inside
    a component that the stage drops or replaces.
    """
    stages: Tree = {}
    base: Tree = {}
    for tree in files:
        stages, base = _update_stages(stages, tree), merge(base, _without_stages(tree))
    trees = {name: merge(base, stage) for name, stage in stages.items()}
    for tree, position in (*presets, *(Preset(tree, len(files)) for tree in overrides)):
        left = partial(_left_by, files, position)
        by_name, shared = tree.get("stages", {}), _without_stages(tree)
        if any(not isinstance(file.get("stages", {}), dict) for file in files[position:]):
            by_name = {}  # a later file has stages of its own
        if not isinstance(by_name, dict):
            stages, by_name = {name: left(one, name) for name, one in _update_stages({}, tree).items()}, {}
            trees = {name: merge(base, stage) for name, stage in stages.items()}
        for name in sorted(by_name.keys() - stages.keys()) if position == len(files) else ():
            raise RelightError(f"There is no stage `stages.{name}`. {suggest(name, stages)}")
        by_name = {name: left(one, name) for name, one in by_name.items() if name in stages}
        stages = _update_stages(stages, {"stages": by_name})
        all_trees = [*trees.values(), base]
        trees = {
            name: merge(
                merge(trees[name], _applicable(left(shared, name), stage, base, all_trees)),
                by_name.get(name, {}),
            )
            for name, stage in stages.items()
        }
        base = merge(base, left(shared, ""))
    return trees or {"": base}


def _left_by(files: Sequence[Tree], position: int, settings: Any, stage: str) -> Any:
    """A preset's settings without those that the files after it set, for the whole run or for this stage."""
    for own in (own for file in files[position:] for own in (file, stages_in(file).get(stage))):
        if isinstance(settings, dict) and isinstance(own, dict):
            settings = yielding(settings, own, files[:position])
    return settings


def stages_in(tree: Tree) -> Tree:
    """What one tree says of each stage, by name."""
    given = tree.get("stages", {})
    return given if isinstance(given, dict) else _by_name(given)


def _update_stages(stages: Tree, tree: Tree) -> Tree:
    """A list replaces the stages; a mapping changes them by name, and null drops one."""
    given = tree.get("stages", {})
    stages = merge(stages, given) if isinstance(given, dict) else _by_name(given)
    stages = {name: stage for name, stage in stages.items() if stage is not None}
    if len(stages) > MAX_STAGES:
        raise RelightError(f"`stages` has {len(stages)} entries, past the limit of {MAX_STAGES}.")
    for name, stage in stages.items():
        if not isinstance(stage, dict):
            raise RelightError(f"`stages.{name}` must be overrides, such as {{train: {{steps: 500}}}}.")
        data = stage.get("data") if isinstance(stage.get("data"), dict) else {}
        refused = [key for key in stage if key not in (*SECTIONS, "vars")]
        for key in refused + [f"data.{key}" for key in data or () if key != "augment"]:
            raise RelightError(
                f"The stage `{name}` sets `{key}`. A stage may set model, losses, optimizer, train, vars and "
                "data.augment; train.data gives it other data."
            )
    return stages


def _by_name(listed: Any) -> Tree:
    if not isinstance(listed, list | None):
        raise RelightError(f"`stages` must be a list of overrides, but it is set to {listed!r}.")
    stages: Tree = {}
    for number, stage in enumerate(listed or (), 1):
        name = str(stage.get("name", number) if isinstance(stage, dict) else number)
        if name in stages or not name:
            raise RelightError(f"Stage {number} is called `{name}`. Give each stage a `name` of its own.")
        stages[name] = (
            {key: stage[key] for key in stage if key != "name"} if isinstance(stage, dict) else stage
        )
    return stages


def _without_stages(tree: Tree) -> Tree:
    return {key: value for key, value in tree.items() if key != "stages"}


def _applicable(changes: Tree, stage: Tree, base: Tree, all_trees: list[Tree]) -> Tree:
    """The changes, without those to components that this stage has dropped, replaced or never had."""
    kept = {}
    for key, value in changes.items():
        if not isinstance(value, dict):
            kept[key] = value
            continue
        own, usual, *others = (subtree(tree, key) for tree in (stage, base, *all_trees))
        if isinstance(stage.get(key), list):  # it replaces the usual list, and may be shorter
            usual = {index: item for index, item in usual.items() if index in own}
        dropped = key in stage and stage[key] is None
        replaced = "type" in own and "type" in usual and own["type"] != usual["type"]
        here = any("type" in one or "0" in one for one in (own, usual)) or "type" in value
        absent = not here and any("type" in other for other in others)
        if not (dropped or replaced or absent) and (
            (inner := _applicable(value, own, usual, others)) or not value
        ):
            kept[key] = inner
    return kept
