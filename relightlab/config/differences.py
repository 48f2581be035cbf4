"""Where two trees of settings differ."""

import json
from typing import Any

from relightlab.config.loading import Tree

_MOST_NAMED = 4


def flatten(tree: Tree, prefix: str = "") -> dict[str, Any]:
    """The leaves by dotted key."""
    leaves: dict[str, Any] = {}
    for name, value in tree.items():
        leaves |= (
            flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
        )
    return leaves


def as_text(value: Any) -> str:
    """A value as it is typed in an override."""
    if isinstance(value, list):
        return f"[{','.join(map(as_text, value))}]"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def first_differences(first: Tree, second: Tree) -> str:
    """Such as "train.steps: 4 against 8; seed: 0 against 1". Empty when the trees are equal."""
    ours, theirs = flatten(first), flatten(second)
    changes = [
        f"{key}: {as_text(ours.get(key))} against {as_text(theirs.get(key))}"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]
    more = [f"and {len(changes) - _MOST_NAMED} more"] if len(changes) > _MOST_NAMED else []
    return "; ".join(changes[:_MOST_NAMED] + more)
