"""The batches of a stage's steps, made ahead of them by worker processes or a thread.

Whoever makes a batch does so on the CPU with one of torch's threads, so it is the same to the last bit.
"""

import math
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from relightlab.console import say
from relightlab.data.pairs import Batch
from relightlab.training.sources import Batches
from relightlab.training.stage import Stage
from relightlab.training.workers import Workers
from relightlab.utils.cores import own_cores, processes_on_machine

#: A step's batches: for each of this process's pieces, by source.
Pieces = list[dict[str, Batch]]

_MOST_WORKERS = 16
#: No GPU takes a step in fewer seconds, so workers that gave batches more often would only take memory.
_QUICKEST_STEP = 0.005
#: Workers take seconds to start, which fewer seconds of work do not repay.
_LEAST_WORK = 10
_SHARED_MEMORY = Path("/dev/shm")


@contextmanager
def prefetch(stage: Stage, steps: range) -> Iterator[Iterator[Pieces]]:
    """Yields an iterator of each step's batches, on the device."""
    device, chosen, threads = stage.processes.device, stage.settings.workers, torch.get_num_threads()
    # On a CPU without a free core, torch's threads would wait for the one that had lost its own.
    is_ahead = device.type != "cpu" or threads < own_cores()
    feed = _Feed(partial(_make, stage.batches, stage.pieces, stage.settings.overfit), steps, device)

    def set_up_thread() -> None:
        torch.set_num_threads(1)
        torch.get_num_threads()  # a thread settles on the number that was set last at its first use of it
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)  # or pinning would take memory on the first GPU

    def batches() -> Iterator[Pieces]:
        began = time.perf_counter()
        pieces = thread.submit(feed.take, steps[0]).result()
        count = worker_count(device, time.perf_counter() - began, len(steps)) if chosen is None else chosen
        if count:
            feed.start_workers(count, pieces, cleanup, wait=chosen is not None)
        for step in steps[1:]:
            coming = thread.submit(feed.take, step) if is_ahead else None
            yield _changed(pieces, lambda batch: batch.to(device))
            pieces = (coming or thread.submit(feed.take, step)).result()
        yield _changed(pieces, lambda batch: batch.to(device))

    try:
        with ThreadPoolExecutor(1, initializer=set_up_thread) as thread, ExitStack() as cleanup:
            yield batches() if steps else iter(())
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a process that makes batches was killed or has crashed; if memory ran out, lower train.workers"
        ) from error
    finally:
        torch.set_num_threads(threads)  # the thread's choice would hold for every later one


def worker_count(device: torch.device, batch_seconds: float, steps: int) -> int:
    """What `train.workers` is by default. A CPU's cores are better spent on the networks."""
    if device.type == "cpu" or batch_seconds * steps < _LEAST_WORK:
        return 0
    return min(own_cores() - 1, math.ceil(batch_seconds / _QUICKEST_STEP), _MOST_WORKERS)


class _Feed:
    """Gives the steps' batches in order. It makes them itself until workers are up, which hand theirs over as files."""

    def __init__(self, make: Callable[[int], Pieces], steps: range, device: torch.device) -> None:
        self._make, self._steps, self._pins = make, steps, device.type == "cuda"
        self._workers: Workers | None = None
        self._ordered: dict[int, Future[None]] = {}

    def start_workers(self, count: int, example: Pieces, cleanup: ExitStack, wait: bool) -> None:
        self._lead = count + 2  # how many steps are ordered at a time
        size = sum(
            value.nbytes for piece in example for one in piece.values() for value in one.guidance.values()
        )
        room = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else 0
        # A container often has 64 MB there. Files in the temporary folder are gone before they reach its disk.
        place = _SHARED_MEMORY if room > 2 * size * self._lead * processes_on_machine() else None
        try:
            folder = TemporaryDirectory(prefix="relightlab-batches-", dir=place, ignore_cleanup_errors=True)
            self._folder = Path(cleanup.enter_context(folder))
            workers = Workers(count, partial(_write, self._make), self._folder)
        except Exception as error:  # pickling raises whatever an object likes
            self._go_on_alone(error)
            return
        self._workers = cleanup.enter_context(closing(workers))
        if wait:
            workers.started.exception()

    def take(self, step: int) -> Pieces:
        if self._workers and self._workers.started.done():
            if (error := self._workers.started.exception()) is None:
                return self._receive(self._workers, step)
            self._go_on_alone(error)
        pieces = self._make(step)
        return _changed(pieces, lambda batch: batch.map(Tensor.pin_memory)) if self._pins else pieces

    def _receive(self, workers: Workers, step: int) -> Pieces:
        for later in range(step, min(step + self._lead, self._steps.stop)):
            if later not in self._ordered:
                self._ordered[later] = workers.submit(later, self._folder / str(later))
        self._ordered.pop(step).result()
        pieces = _read(self._folder / str(step), Tensor.pin_memory if self._pins else Tensor.clone)
        (self._folder / str(step)).unlink()
        return pieces

    def _go_on_alone(self, error: BaseException) -> None:
        self._workers = None
        say(
            f"One thread makes the batches, since other processes cannot ({type(error).__name__}: {error}). "
            "They need a data set and augmentations that can be pickled."
        )


def _make(batches: Batches, pieces: list[range], overfit: bool, step: int) -> Pieces:
    made = [batches(0 if overfit else step, places) for places in pieces]
    return _changed(made, lambda batch: batch.map(Tensor.contiguous))


def _write(make: Callable[[int], Pieces], step: int, file: Path) -> None:
    content = [{name: vars(batch) for name, batch in piece.items()} for piece in make(step)]
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(content, file)
    except RuntimeError as error:  # which is how torch tells of a full disk
        raise OSError(f"{file.parent} has no room for the batches that wait; lower train.workers") from error


def _read(file: Path, copy: Callable[[Tensor], Tensor]) -> Pieces:
    content = torch.load(file, mmap=True, weights_only=True)
    return [{name: Batch(**parts).map(copy) for name, parts in piece.items()} for piece in content]


def _changed(pieces: Pieces, change: Callable[[Batch], Batch]) -> Pieces:
    return [{name: change(batch) for name, batch in piece.items()} for piece in pieces]
