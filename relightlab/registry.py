"""Finds components: installed packages' entry points, and plugin files that the user names."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import pluggy

from relightlab import hooks
from relightlab.component import Component
from relightlab.console import say
from relightlab.errors import RelightError, suggest

KINDS = ("encoder", "renderer", "refiner", "loss", "dataset")

#: A Python file, or any object with hook implementations.
Plugin = str | Path | object


@dataclass(frozen=True)
class Entry:
    component: type[Component]
    #: The distribution and its version, or the plugin file's name and a digest of its content.
    package: str


class Registry:
    """Every component by kind and name. An installed plugin that is broken is named, and the others work."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        self.manager = pluggy.PluginManager("relightlab")
        self.manager.add_hookspecs(hooks)
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}
        for point in metadata.entry_points(group="relightlab"):
            package = f"{point.dist.name} {point.dist.version}" if point.dist else point.value
            try:
                offered = self._register(point.load(), point.value)
            except Exception as error:
                say(f"The plugin {point.value} ({package}) is left out: {type(error).__name__}: {error}")
            else:
                self._add(offered, package)
        given = [plugins] if isinstance(plugins, str | Path) else list(plugins)
        #: The plugin files, as the user named them.
        self.files = [Path(plugin) for plugin in given if isinstance(plugin, str | Path)]
        for path in dict.fromkeys(path.resolve() for path in self.files):
            offered = self._register(_run_file(path), path.name)
            self._add(offered, f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()[:8]}")
        for plugin in (plugin for plugin in given if not isinstance(plugin, str | Path)):
            name = getattr(plugin, "__name__", type(plugin).__name__)
            self._add(self._register(plugin, name), name)

    def note_changes(self, recorded: dict[str, str]) -> None:
        """Say which of a run's components, other than the shipped ones, now come from other code."""
        for key, then in recorded.items():
            kind, _, name = key.partition(" ")
            entry = self.entries.get(kind, {}).get(name)
            if entry and entry.package != then and not entry.package.startswith("relightlab "):
                say(
                    f"The run's {key} came from {then}, and now comes from {entry.package}: results may differ."
                )

    def find(self, kind: str, name: str, key: str) -> Entry:
        """The component that the setting `key` names."""
        if name in self.entries[kind]:
            return self.entries[kind][name]
        raise RelightError(
            f"`{key}`: there is no {kind} named `{name}`. {suggest(name, self.entries[kind])} "
            "If it comes from a plugin, install that or pass --plugin FILE."
        )

    def _register(self, plugin: object, name: str) -> list[type]:
        try:
            self.manager.register(plugin, f"{name}@{id(plugin)}")
            self.manager.check_pending()
        except pluggy.PluginValidationError as error:
            self.manager.unregister(plugin)
            valid = ", ".join(hook for hook in dir(hooks) if hook.startswith("relightlab_"))
            raise RelightError(
                f"The plugin {name} has a wrong hook: {error}. The hooks are {valid}."
            ) from error
        if not self.manager.get_hookcallers(plugin):
            raise RelightError(
                f"The plugin {name} has no hook. Put @hookimpl above its relightlab_components()."
            )
        hook = getattr(plugin, "relightlab_components", None)
        offered = (hook() if hook else None) or []
        if not isinstance(offered, list | tuple):
            raise RelightError(f"The plugin {name}: relightlab_components() must return a list of classes.")
        for component in offered:
            if fault := _fault(component):
                raise RelightError(
                    f"The plugin {name} offers {getattr(component, '__name__', component)}: {fault}"
                )
        return list(offered)

    def _add(self, offered: list, package: str) -> None:
        for component in offered:
            if other := self.entries[component.kind].get(component.name):
                raise RelightError(
                    f"Both {other.package} and {package} offer the {component.kind} `{component.name}`. "
                    "Rename or remove one."
                )
            self.entries[component.kind][component.name] = Entry(component, package)


def _fault(component: Any) -> str | None:
    """The slips that would otherwise surface far from their cause."""
    if not (isinstance(component, type) and issubclass(component, Component) and hasattr(component, "name")):
        return "offer classes that have a `name` and derive from Encoder, Renderer, Refiner, Loss or Dataset."
    if isinstance(getattr(component, "needs", ()), str):
        return '`needs` must be a tuple. For one layer, add a comma: ("albedo",).'
    if config := vars(component).get("Config"):
        if "__dataclass_fields__" not in vars(config):
            return "put @dataclass above its Config."
        for name, value in vars(config).items():
            if (
                isinstance(value, int | float | str)
                and name[0] != "_"
                and name not in config.__dataclass_fields__
            ):
                return f"give Config.{name} a type, as in `{name}: {type(value).__name__} = {value!r}`."
    return None


def _run_file(path: Path) -> ModuleType:
    """Import a plugin file under a name of its own, so that it cannot hide an installed module."""
    if not path.is_file():
        raise RelightError(f"The plugin {path} is not a file. Give the path of a .py file.")
    module = ModuleType(f"relightlab_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    cloudpickle.register_pickle_by_value(module)  # worker processes cannot import it
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except Exception as error:
        raise RelightError(f"The plugin {path} fails to import: {type(error).__name__}: {error}") from error
    return module
