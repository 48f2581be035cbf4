"""Writing files so that an interruption leaves the old content or the new, never a part."""

import csv
import hashlib
import io
import json
import os
import secrets
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

from relightlab.errors import RelightError


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """SIGTERM raises SystemExit in the block, so that `finally` clauses run. A program's own handler stays."""
    is_fatal = current_thread() is main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with ExitStack() as stack:
        if is_fatal:
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path of this call's own beside `path`, and move it there once the block has filled it."""
    scratch = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")  # at most 255 bytes
    with exit_on_sigterm():
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        except OSError as error:
            if error.errno and error.filename in (None, str(scratch)):  # a failed write names no file
                raise OSError(error.errno, error.strerror, str(path)) from error
            raise
        finally:
            scratch.unlink(missing_ok=True)


def check_new_file(path: Path, force: bool) -> None:
    if path.exists() and not (force and path.is_file()):
        raise RelightError(
            f"{path} already exists and is left as it is. Choose another file, or pass --force."
        )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise RelightError(f"{path} cannot be read ({error}). Restore it from a copy.") from error


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """CSV in which text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return text.getvalue()


def digest(*parts: Any) -> str:
    """A short hash of whatever JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
