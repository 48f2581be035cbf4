"""Messages and progress for people. They go to standard error, which leaves standard output for results."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 15


def say(message: str) -> None:
    """Print one message on standard error.

    Example:
        >>> from relightlab.console import say
        >>> say("Two frames are left out.")  # nothing reaches standard output
    """
    console.print(message)


def table_text(
    rows: Iterable[Sequence[str]], headers: Sequence[str], style: Any = "plain", align: str = "left"
) -> str:
    """A table in one of tabulate's styles. Cells stay as they are written; `align` is for all but the first.

    Example:
        >>> from relightlab.console import table_text
        >>> print(table_text([["ours", ".1234"]], ["method", "dssim"]))
        method    dssim
        ours      .1234
    """
    from tabulate import tabulate

    options: dict[str, Any] = {"disable_numparse": True, "preserve_whitespace": True}
    return tabulate(rows, headers, style, stralign=align, colalign=["left"], **options)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(count=1, note="")`. A terminal gets a bar; a log file gets a line now and then.

    Example:
        >>> from relightlab.console import progress
        >>> with progress("Rendering", total=3) as advance:
        ...     for subject in ("anna", "ben", "cleo"):
        ...         advance(note=subject)
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=total, completed=done, note="")
        last_line = time.monotonic()

        def advance(count: int = 1, note: str = "") -> None:
            nonlocal last_line
            bar.update(task, advance=count, note=note)
            if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line, state = time.monotonic(), bar.tasks[0]
                left = timedelta(seconds=round(state.time_remaining or 0))
                say(f"{label} {state.completed:.0f}/{total}, {left} left  {note}".rstrip())

        yield advance
