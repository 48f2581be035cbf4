"""What all kinds of plugin share: a name and typed settings."""

from collections.abc import Iterator
from dataclasses import fields, make_dataclass
from functools import cache
from inspect import getattr_static, getmembers, isfunction, signature
from itertools import chain
from typing import Any, ClassVar

from relightlab.errors import RelightError, suggest
from relightlab.interfaces.papers import CITING, Paper, as_papers
from relightlab.interfaces.settings.presets import PRESETS


class Component:
    """A plugin class, chosen in YAML by `type: <name>`. `relightlab list` shows its docstring's first paragraph.

    Its nested dataclass `Config` holds its settings, which may be of type bool, int, float, str, Path or Literal, or
    lists, tuples, dicts or dataclasses of those. A field without a default is required. A field that is named as a
    common setting of its kind, such as a loss's `layer`, changes that setting's default.
    """

    kind: ClassVar[str]
    #: Its `type` in experiments.
    name: ClassVar[str]
    #: The paper that it implements, which its users should cite.
    paper: ClassVar[Paper | tuple[Paper, ...]] = ()
    #: Papers that it draws on but does not implement.
    builds_on: ClassVar[Paper | tuple[Paper, ...]] = ()
    #: A shipped component raises it whenever its results change. Other plugins' code is hashed instead.
    revision: ClassVar[int] = 1
    #: Settings that every component of the kind has, whether or not its Config inherits them.
    Common: ClassVar[type]
    #: Defaults that differ by preset, such as `{"smoke": {"width": 4}}`.
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        #: Its checked settings.
        self.config: Any = config if config is not None else schema(type(self))()

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    def _lacks(self, method: str) -> RelightError:
        return RelightError(f"{self.label} needs a method {method}(). Add it to {type(self).__name__}.")


def schema(component: type[Component]) -> type:
    """The dataclass of all a component's settings: its own Config together with its kind's."""
    return _combine(getattr(component, "Config", component.Common), component.Common)


@cache
def _combine(own: type, common: type) -> type:
    if issubclass(own, common):
        return own
    picklable = {"__reduce__": lambda self: (_blank_config, (own, common), vars(self))}
    return make_dataclass("Config", [], bases=(own, common), namespace=picklable, kw_only=True)


def _blank_config(own: type, common: type) -> Any:
    return object.__new__(_combine(own, common))


def declaration_fault(component: Any) -> str | None:
    """Return the first slip in a component's class that would otherwise surface far from its cause, with its fix."""
    if not (isinstance(component, type) and issubclass(component, Component) and hasattr(component, "kind")):
        return "offer classes that derive from Encoder, Renderer, Refiner, Loss, Dataset or another of the kinds."
    return next(
        chain(_signature_faults(component), _member_faults(component), _config_faults(component)), None
    )


def _signature_faults(component: type[Component]) -> Iterator[str]:
    """The core must be able to call each method as its interface declares it."""
    base = next(one for one in component.__mro__ if one.__module__.startswith("relightlab."))
    for name, method in getmembers(base, isfunction):
        own, expected = getattr_static(component, name), signature(method).parameters
        if isfunction(own) and own is not method and method.__module__.startswith("relightlab."):
            try:
                signature(own).bind(*expected)
            except TypeError:
                yield f"write {name}({', '.join(expected)})."


def _member_faults(component: Any) -> Iterator[str]:
    if not isinstance(getattr(component, "name", None), str):
        yield f'give it a `name`, as in name = "{component.__name__.lower()}".'
    for member in ("needs", "optional", "needs_guidance", "train_guidance"):
        if isinstance(getattr(component, member, ()), str):
            yield f'`{member}` must be a tuple. For one layer, add a comma: ("albedo",).'
    for member in ("gives", "train_gives"):
        if isinstance(getattr(component, member, {}), str | tuple | list | set):
            yield f'`{member}` must map each layer to its channels, as in {{"image": 3}}.'
    for member in ("train_guidance", "train_gives"):
        if getattr(component, member, None) and component.forward_train.__module__.startswith("relightlab."):
            yield f"it has `{member}`, so write forward_train(self, layers, guidance)."
    for member in CITING:
        if as_papers(getattr(component, member)) is None:
            example = 'Paper("Doe, Jane and Roe, Richard", "Title", "Venue", 2026)'
            yield f"`{member}` must be a relightlab.{example}, or a tuple of such."


def _config_faults(component: type[Component]) -> Iterator[str]:
    if config := vars(component).get("Config"):
        if "__dataclass_fields__" not in vars(config):
            yield "put @dataclass above its Config."
        for name, value in vars(config).items():
            if (
                isinstance(value, int | float | str)
                and name[0] != "_"
                and name not in config.__dataclass_fields__
            ):
                yield f"give Config.{name} a type, as in `{name}: {type(value).__name__} = {value!r}`."
    known = [field.name for field in fields(schema(component))]
    for preset, settings in component.presets.items():
        if preset not in PRESETS:
            yield f"its `presets` has `{preset}`, which is no preset. {suggest(str(preset), PRESETS)}"
        for name in sorted(settings.keys() - set(known)):
            yield f'its presets["{preset}"] sets `{name}`, which its Config lacks. {suggest(name, known)}'
