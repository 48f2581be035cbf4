"""Ctrl-C and SIGTERM, held back until a step is whole and can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Terminated(SystemExit):
    """SIGTERM, as KeyboardInterrupt is Ctrl-C."""


def interruption(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else Terminated(128 + number)


class Signals:
    """Within its block, both signals raise. Python lets only the main thread hear them."""

    def __init__(self) -> None:
        #: The signal that is being held back, or 0.
        self.pending = 0
        self._holding = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._before[number] = signal.signal(number, self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Signals only set `pending`, and raise at the block's end. A second Ctrl-C does not wait."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self.pending:
            raise interruption(self.pending)

    def _hear(self, number: int, _: object) -> None:
        # SIGTERM often comes twice, from a scheduler and from the launcher.
        if not self._holding or number == self.pending == signal.SIGINT:
            raise interruption(number)
        self.pending = number
