"""Face-relighting research: assemble a method in YAML, train it, compare it fairly.

The names in `__init__.pyi`, and the submodules, are imported on first use, so that the command line answers without
loading torch.
"""

from pkgutil import iter_modules

import lazy_loader

_public, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
_submodule, _, _ = lazy_loader.attach(__name__, {one.name for one in iter_modules(__path__)} - {"__main__"})


def __getattr__(name: str) -> object:
    return _public(name) if name in __all__ else _submodule(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
