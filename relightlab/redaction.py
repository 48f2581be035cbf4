"""Absolute paths usually hold a user's name, so whatever is made to be shared keeps only their ends."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

#: The folders of an absolute path within a sentence. A folder's name may have spaces, but not at its end.
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=,])(?:[A-Za-z]:)?[/\\]+(?!\s)(?:[^/\\:"\n]*[^/\\:"\s(\[',][/\\]+)+""")


def without_folders(value: Any) -> Any:
    """Text, or a tree that holds text, with each absolute path cut to its last part."""
    if isinstance(value, dict):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_folders(item) for item in value]
    if not isinstance(value, str):
        return value
    return Path(value).name if Path(value).is_absolute() else _FOLDERS.sub("", value)


def short_path(path: str | os.PathLike[str], among: Iterable[str | os.PathLike[str]] = ()) -> str:
    """The shortest end of an absolute path that tells it from the others. A relative path stays whole."""
    own = Path(path)
    if not own.is_absolute():
        return without_folders(os.fspath(path))
    others = {Path(other).parts for other in among} - {own.parts}
    for length in range(1, len(own.parts)):
        if all(other[-length:] != own.parts[-length:] for other in others):
            return Path(*own.parts[-length:]).as_posix()
    return own.relative_to(own.anchor).as_posix()
