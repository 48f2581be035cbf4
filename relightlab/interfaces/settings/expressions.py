"""Text that OmegaConf may evaluate, told apart by its type from text that is plain data.

Only what a user writes in an experiment or an override is an `Expression`. A stored or downloaded run holds plain
`str`, which OmegaConf never sees, so it cannot read the environment.
"""

from collections.abc import Callable
from typing import Any

from omegaconf import MISSING, DictConfig, OmegaConf

KeyPath = tuple[Any, ...]


class Expression(str):
    """An interpolation such as `${vars.loss}`, or the mandatory value `???`."""

    #: The secret that it stands for, once it has been evaluated.
    secret: str | None = None


class Secret(str):
    """A secret setting's value from the environment. It is stored and shown as the expression that gave it."""

    source: str

    def __plain__(self) -> Expression:
        expression = Expression(self.source)
        expression.secret = str(self)
        return expression

    def __repr__(self) -> str:
        return repr(self.source)


class Opaque:
    """Carries text through OmegaConf unread."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def is_expression(value: Any) -> bool:
    """Whether OmegaConf would take this value for more than text."""
    return isinstance(value, str) and ("${" in value or value == MISSING)


def map_leaves(tree: Any, function: Callable[[KeyPath, Any], Any], path: KeyPath = ()) -> Any:
    """A copy with `function(path, value)` in the place of each single value, and text for every key."""
    if isinstance(tree, dict):
        return {str(key): map_leaves(item, function, (*path, str(key))) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_leaves(item, function, (*path, index)) for index, item in enumerate(tree)]
    return function(path, tree)


def leaves(tree: Any) -> dict[KeyPath, Any]:
    found: dict[KeyPath, Any] = {}
    map_leaves(tree, found.__setitem__)
    return found


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def shielded(tree: Any) -> Any:
    return map_leaves(tree, lambda _, value: Opaque(value) if is_expression(value) else value)


def to_config(tree: dict[str, Any]) -> DictConfig:
    """A config in which nothing is evaluated."""
    return OmegaConf.create(shielded(tree), flags={"allow_objects": True})


def from_config(node: Any) -> Any:
    tree = OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
    return map_leaves(tree, lambda _, value: value.text if isinstance(value, Opaque) else value)
