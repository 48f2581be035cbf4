"""What counts as private in a piece of text. `runs.redacted` applies it to everything that leaves the machine."""

import getpass
import os
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

#: The folders of an absolute path within a sentence. A folder's name may have spaces, but not at its end.
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=,])(?:[A-Za-z]:)?[/\\]+(?!\s)(?:[^/\\:"\n]*[^/\\:"\s(\[',][/\\]+)+""")
#: A URL, a login or e-mail address (which lr@0.5 is not), or an IP address.
_ADDRESS = re.compile(
    r"(?<![\w+.-])(?:[\w+.-]+://\S+|[\w+.:-]+@(?!\d+\.\d+(?![.\d]))[\w-]+[.:]\S+)|\b\d{1,3}(?:\.\d{1,3}){3}\b"
)
_SECRET_NAME = re.compile(
    r"(?<![a-z])(?:(?:api|auth|access)?token|secrets?|pass(?:word|wd|phrase)|credentials?|auth(?:orization)?"
    r"|(?:api|access|private|secret|licen[cs]e)[_-]?keys?)(?![a-z])"
)
#: Where the next word begins in camelCase.
_HUMP = "(?-i:(?<=[a-z])(?=[A-Z]))"
_SEPARATORS = re.compile(r"[\W_]+")
#: A name of this length is found inside other words too. A shorter one would be there by chance: erna in external.
_DISTINCTIVE = 5
REMOVED = "removed"


def is_secret(name: str) -> bool:
    """Whether a setting or an environment variable of this name holds one."""
    return any(_SECRET_NAME.search(one.lower()) for one in (name, re.sub(_HUMP, "_", name)))


def environment_secrets() -> set[str]:
    """The values of secret environment variables, but for those so short that any text might hold them."""
    return {value for name, value in os.environ.items() if is_secret(name) and len(value) >= 8}


class Censor:
    """Removes folders, addresses, this user's and host's names, the environment's secrets and `secrets` from text.

    Each name in `aliases` becomes its alias, in any case and with any separators, and so does a part of a full name.
    """

    def __init__(self, secrets: Iterable[str], aliases: Mapping[str, str]) -> None:
        host = socket.gethostname()
        private = {*secrets, *environment_secrets(), host, host.partition(".")[0]}
        with suppress(KeyError, OSError):  # a container's user may have no name
            private.add(getpass.getuser())
        parts = {
            part: alias
            for name, alias in aliases.items()
            if not re.search(r"\d", name)  # id_010 is a code, whose parts name nobody
            for part in _words(name)
            if len(part) > 2
        }
        # A subject called 1 or b is not what such a word in a label means.
        telling = {
            _words(name): alias
            for name, alias in (dict.fromkeys(private, REMOVED) | parts | dict(aliases)).items()
            if len(letters := "".join(_words(name))) > 1 and not (letters.isdigit() and name in aliases)
        }
        self._aliases = {"".join(words).casefold(): alias for words, alias in telling.items()}
        longest_first = sorted(telling, key=lambda words: -len("".join(words)))
        self._names = re.compile("|".join(map(_pattern, longest_first)) or "(?!)", re.IGNORECASE)

    def __call__(self, text: str) -> str:
        return self._names.sub(
            lambda found: self._aliases.get("".join(_words(found[0])).casefold(), REMOVED),
            without_folders(_ADDRESS.sub(REMOVED, normalize("NFC", text))),
        )


def _words(name: str) -> tuple[str, ...]:
    return tuple(filter(None, _SEPARATORS.split(normalize("NFC", name))))


def _pattern(words: tuple[str, ...]) -> str:
    pattern = r"[\W_]*".join(words) + r"(?!\d)" * words[-1][-1].isdigit()
    if len("".join(words)) >= _DISTINCTIVE:
        return pattern
    return rf"(?:(?<![^\W\d_])|{_HUMP}){pattern}(?:(?![^\W\d_])|{_HUMP})"


def without_folders(text: str) -> str:
    """With each absolute path cut to its last part."""
    return Path(text).name if Path(text).is_absolute() else _FOLDERS.sub("", text)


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
