"""Taking private things out of what is made to be shared. Absolute paths usually hold a user's name."""

import getpass
import os
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

#: The folders of an absolute path within a sentence. A folder's name may have spaces, but not at its end.
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=,])(?:[A-Za-z]:)?[/\\]+(?!\s)(?:[^/\\:"\n]*[^/\\:"\s(\[',][/\\]+)+""")
_ADDRESS = re.compile(r"[\w+.-]+://\S+|[\w+.-]+@[\w-]+[.:]\S+|\b\d{1,3}(?:\.\d{1,3}){3}\b")
_SECRET_NAME = re.compile(
    r"(?<![a-z])(?:token|secret|passw(?:or)?d|credentials?|(?:api|access)_?key)(?![a-z])"
)
REMOVED = "removed"


def is_secret(name: str) -> bool:
    """Whether a setting or an environment variable of this name holds one."""
    return bool(_SECRET_NAME.search(name.lower()))


class Censor:
    """Takes out of text: folders, addresses, this user's and host's names, the environment's secrets and `words`."""

    def __init__(self, words: Iterable[str]) -> None:
        host = socket.gethostname()
        private = {*words, host, host.partition(".")[0]}
        private |= {value for name, value in os.environ.items() if is_secret(name) and len(value) >= 8}
        with suppress(KeyError, OSError):  # a container's user may have no name
            private.add(getpass.getuser())
        # A subject called 1 or b is not what such a word in a label means.
        telling = sorted(
            (word for word in private if len(word) > 1 and not word.isdigit()), key=len, reverse=True
        )
        self._words = re.compile(
            rf"(?<![^\W_])(?:{'|'.join(map(re.escape, telling))})(?![^\W\d_])", re.IGNORECASE
        )

    def __call__(self, text: str) -> str:
        return self._words.sub(REMOVED, without_folders(_ADDRESS.sub(REMOVED, text)))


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
