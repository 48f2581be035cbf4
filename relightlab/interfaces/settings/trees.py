"""Plain trees of settings: their leaves, their paths, and where two differ."""

import json
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

Tree = dict[str, Any]

_MOST_NAMED = 4
#: Settings that only name a run.
LABELS = ("name", "method")
NO_SUCH_ITEM = (
    "There is no `{key}.{index}`: `{key}` is a list of {count}. "
    "Name an item by its index from 0, as in {key}.0, or give a whole list."
)


def by_index(items: list[Any]) -> Tree:
    return {str(index): item for index, item in enumerate(items)}


def flatten(tree: Tree, prefix: str = "") -> dict[str, Any]:
    """The leaves by dotted key. Lists of mappings go by index, except `stages`, which overrides reach by name."""
    leaves: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, list) and name != "stages" and any(isinstance(item, dict) for item in value):
            value = by_index(value)
        leaves |= (
            flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
        )
    return leaves


def is_path(value: Any) -> bool:
    """Settings hold every path as an absolute one."""
    return isinstance(value, str) and (
        PurePosixPath(value).is_absolute() or PureWindowsPath(value).is_absolute()
    )


def path_settings(tree: Tree) -> dict[str, str]:
    return {key: value for key, value in flatten(tree).items() if is_path(value) and key not in LABELS}


def without_paths(tree: Any) -> Any:
    """The settings as they are wherever their files lie."""
    if isinstance(tree, dict):
        return {key: value if key in LABELS else without_paths(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [without_paths(item) for item in tree]
    return "(a path)" if is_path(tree) else tree


def as_text(value: Any) -> str:
    """A value as it is typed in an override."""
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def difference(old: Tree, new: Tree) -> Tree:
    """The overrides that turn one complete tree into another. A component of another `type` is given whole."""
    changes: Tree = {}
    for name in old | new:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict) and before.get("type") == after.get("type"):
            changes |= {name: inner} if (inner := difference(before, after)) else {}
        elif before != after:
            changes[name] = after
    return changes


def first_differences(first: Tree, second: Tree) -> str:
    """Such as "train.steps: 4 against 8; seed: 0 against 1". Empty when the trees are equal."""
    ours, theirs = flatten(first), flatten(second)
    changes = [
        f"{key}: {as_text(ours.get(key))} against {as_text(new)}"
        for key, new in difference(ours, theirs).items()
    ]
    more = [f"and {len(changes) - _MOST_NAMED} more"] if len(changes) > _MOST_NAMED else []
    return "; ".join(changes[:_MOST_NAMED] + more)
