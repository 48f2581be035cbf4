"""What the five kinds of plugin share: a name and typed settings."""

from dataclasses import make_dataclass
from functools import cache
from typing import Any, ClassVar

from relightlab.errors import RelightError


class Component:
    """A plugin class, chosen in YAML by `type: <name>`. Its nested `Config` dataclass is its schema."""

    kind: ClassVar[str]
    name: ClassVar[str]
    #: Settings that every component of the kind has, whether or not its Config inherits them.
    Common: ClassVar[type]
    #: Defaults that differ by preset, such as `{"smoke": {"width": 4}}`.
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config: Any = config if config is not None else schema(type(self))()

    def _lacks(self, method: str) -> RelightError:
        return RelightError(
            f"{self.kind} {self.name} needs a method {method}(). Add it to {type(self).__name__}."
        )


def schema(component: type[Component]) -> type:
    """The dataclass of all a component's settings: its own Config together with its kind's."""
    return _combine(getattr(component, "Config", component.Common), component.Common)


@cache
def _combine(own: type, common: type) -> type:
    return own if issubclass(own, common) else make_dataclass("Config", [], bases=(own, common), kw_only=True)
