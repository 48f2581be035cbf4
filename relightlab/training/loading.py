"""The batches of a stage's steps, through torch's DataLoader.

A batch is always made on the CPU with one thread, so it is the same to the last bit with any number of workers.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pickle import PicklingError
from typing import Any

import loky  # noqa: F401 (it adds the start method of its name)
import psutil
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, get_worker_info

from relightlab.data.pairs import Batch
from relightlab.errors import RelightError
from relightlab.training.sources import Batches
from relightlab.utils.cores import own_cores
from relightlab.utils.hardware import torch_threads

#: A step's data on this rank: each micro-batch, by source.
MicroBatches = list[dict[str, Batch]]

#: Only on Linux is it safe to fork. Elsewhere loky starts the workers, which unlike Python's own `spawn` needs no
#: `__main__` guard and can pass on a notebook's classes. Each of those takes seconds to start, so there are fewer.
_START_METHOD, _MOST_WORKERS = ("fork", 16) if sys.platform == "linux" else ("loky", 2)


@dataclass
class StepData(Dataset):
    """Its item N holds the micro-batches of step N."""

    batches: Batches
    #: The places in the batch that each micro-batch holds.
    micro_batches: list[range]
    #: Whether every step repeats the first.
    overfit: bool = False

    def __getitem__(self, step: int) -> list[dict[str, dict[str, Any]]] | Exception:
        """Return each batch's fields, or a user's error, whose message the DataLoader would bury in a traceback."""
        try:
            with torch_threads(1):
                made = [self.batches(0 if self.overfit else step, places) for places in self.micro_batches]
        except (RelightError, OSError) as error:
            return error
        return [{name: vars(batch.map(_sendable)) for name, batch in micro.items()} for micro in made]


@contextmanager
def loading(
    data: StepData, steps: range, device: torch.device, workers: int | None
) -> Iterator[Iterator[MicroBatches]]:
    """Yield an iterator over the data of these steps, on the device. The workers end with the block."""
    workers = min(default_workers(device) if workers is None else workers, len(steps))
    loader = DataLoader(
        data,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        collate_fn=_unchanged,
        pin_memory=device.type == "cuda",
        worker_init_fn=_set_up_worker,
        multiprocessing_context=multiprocessing.get_context(_START_METHOD) if workers else None,
        generator=torch.Generator(),  # or it would draw from the global one
    )
    try:
        items: Any = iter(loader)
    except (PicklingError, TypeError) as error:
        raise ChildProcessError(
            f"its dataset or augmentations cannot be pickled for the workers ({error}); set train.workers=0"
        ) from error
    try:
        yield (_received(item, device) for item in items)
    except RuntimeError as error:
        if "DataLoader worker (pid" not in str(error):
            raise
        raise ChildProcessError(
            "a process that makes batches was killed or has crashed; if memory ran out, lower train.workers"
        ) from error
    finally:
        if workers:
            items._shutdown_workers()  # torch waits for garbage collection, which a traceback holds off


def default_workers(device: torch.device) -> int:
    """Return the default of `train.workers`. On a CPU, the cores are better spent on the networks."""
    return 0 if device.type == "cpu" else min(own_cores() - 1, _MOST_WORKERS)


def _set_up_worker(_: int) -> None:
    """Ignore the signals that reach the whole job, whose step must still finish, and end if the job is killed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def end_with_parent() -> None:
        psutil.Process(os.getppid()).wait()
        os._exit(1)  # at once, since a forked worker holds the run folder's lock too

    threading.Thread(target=end_with_parent, daemon=True).start()


def _sendable(tensor: Tensor) -> Any:
    """A worker sends a tensor through shared memory or, where that is full as in a container, as an array."""
    tensor = tensor.clone(memory_format=torch.contiguous_format)  # a view would take its whole base along
    try:
        return tensor.share_memory_() if get_worker_info() else tensor
    except RuntimeError:
        return tensor.numpy()


def _unchanged(item: Any) -> Any:
    return item


def _received(item: Any, device: torch.device) -> MicroBatches:
    if isinstance(item, Exception):
        raise item
    return [
        {name: Batch(**fields).map(torch.as_tensor).to(device) for name, fields in micro.items()}
        for micro in item
    ]
