"""Importing the library for a command that is over in seconds."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules live as long as the process, so the garbage collector need not search them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or OpenImageIO reports its frozen objects as leaks
