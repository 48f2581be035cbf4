"""Commands that are printed for the user to paste."""

import os
import re
import shlex
import sys

#: Characters of which cmd or PowerShell makes something, outside quotes.
_SPECIAL = re.compile(r"[^\w./\\:=+-]+")


def command_line(*words: str | os.PathLike[str]) -> str:
    """The words, quoted for this system's shells: sh, bash and zsh, or on Windows both cmd and PowerShell."""
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(os.fspath(word)) for word in words)


def _quote_for_windows(word: str) -> str:
    """Only double quotes are quotes to both shells."""
    if "$" in word or "%" in word:  # both expand variables within quotes, unless a quote splits off the name
        return re.sub(rf"\\*{_SPECIAL.pattern}", lambda special: _in_quotes(special[0]), word)
    return _in_quotes(word) if not word or _SPECIAL.search(word) else word


def _in_quotes(text: str) -> str:
    """A program's start-up code halves the backslashes before a quote."""
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""') + '"'
