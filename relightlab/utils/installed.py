"""The installed plugins, and the experiments and runs that they ship, found without importing them."""

import sys
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path


def entry_points() -> list[tuple[metadata.EntryPoint, str]]:
    """Each plugin's entry point, with its distribution's name and version."""
    stamps = []
    for place in map(Path, sys.path):
        with suppress(OSError):
            stamps.append((place.absolute(), place.stat().st_mtime_ns))
    return _entry_points(tuple(stamps))


@lru_cache(maxsize=1)
def _entry_points(search_path: object) -> list[tuple[metadata.EntryPoint, str]]:
    """This reads a file of every distribution, so it is kept until an install changes a folder of the path."""
    return [
        (point, f"{point.dist.name} {point.dist.version}" if point.dist else point.value)
        for point in metadata.entry_points(group="relightlab")
    ]


def shipped_folders(name: str) -> dict[Path, str]:
    """The folder of this name in each package that an entry point names, with its distribution."""
    folders = {}
    for point, package in entry_points():
        top, *inner = point.module.split(".")
        for location in getattr(find_spec(top), "submodule_search_locations", None) or ():
            if (folder := Path(location, *inner, name)).is_dir():
                folders[folder] = package
    return folders
