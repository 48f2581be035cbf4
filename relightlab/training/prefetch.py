"""The batches of a stage's steps. Where a core is free, each is made while the step before it runs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import loky
import torch

from relightlab.data.pairs import Batch
from relightlab.training.stage import Stage


@contextmanager
def prefetch(stage: Stage, steps: range) -> Iterator[Iterator[list[dict[str, Batch]]]]:
    """Yields an iterator of each step's batches, one for each of this process's pieces."""

    def make(step: int) -> list[dict[str, Batch]]:
        return [stage.batches(0 if stage.settings.overfit else step, places) for places in stage.pieces]

    def ahead() -> Iterator[list[dict[str, Batch]]]:
        coming = [worker.submit(make, step) for step in steps[:1]]
        for step in steps:
            coming += [worker.submit(make, step + 1)] if step + 1 in steps else []
            yield coming.pop(0).result()

    def set_up_worker() -> None:
        torch.set_num_threads(1)
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)

    device, threads = stage.processes.device, torch.get_num_threads()
    if device.type == "mps" or (device.type == "cpu" and threads * stage.processes.size >= loky.cpu_count()):
        # Torch's threads would wait for the one that had lost its core, and Apple's GPU takes one thread only.
        yield map(make, steps)
        return
    try:
        with ThreadPoolExecutor(1, initializer=set_up_worker) as worker:
            yield ahead()
    finally:
        torch.set_num_threads(threads)  # the worker's choice would hold for every later thread
