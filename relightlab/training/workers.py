"""Processes that all call one function, and end with their parent however that ends.

They are loky's, which neither fork nor import `__main__`, so they work alike on every platform, in a notebook and
in a script without a guard. Torch's DataLoader would hold up the first step until its workers had started, lose them
to a scheduler's SIGTERM, and need shared memory.

This module must not import torch: a worker would hear Ctrl-C while it did so.
"""

import multiprocessing
import os
import pickle
import shutil
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
import loky

from relightlab.utils.cores import ONE_THREAD


class Workers:
    def __init__(self, count: int, function: Callable[..., None], folder: Path) -> None:
        """Returns at once. They keep the function in `folder`, which they remove if their parent is killed."""
        self._file = folder / "function.pickle"
        self._file.write_bytes(cloudpickle.dumps(function))
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._pool = loky.ProcessPoolExecutor(
            count, initializer=_set_up, initargs=(self._file, self._lifeline[0]), env=ONE_THREAD
        )
        #: Done once the first of them can take a call, or has failed to load the function.
        self.started: Future[None] = self._pool.submit(_check, self._file)

    def submit(self, *arguments: object) -> Future[None]:
        return self._pool.submit(_call, self._file, *arguments)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        for end in self._lifeline:
            end.close()


def _set_up(file: Path, lifeline: Any) -> None:
    # A terminal and a scheduler signal the whole group, and the parent still has a step to finish.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(lifeline, file.parent), daemon=True).start()
    with suppress(Exception):  # `_check` reports it
        _load(file)


def _end_with_parent(lifeline: Any, folder: Path) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


@cache
def _load(file: Path) -> Callable[..., None]:
    return pickle.loads(file.read_bytes())


def _check(file: Path) -> None:
    _load(file)


def _call(file: Path, *arguments: object) -> None:
    _load(file)(*arguments)
