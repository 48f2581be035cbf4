"""The batches of a stage's steps, each made while the step before it runs."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from relightlab.data.pairs import Batch
from relightlab.training.setup import Setup


@contextmanager
def feed(setup: Setup, steps: range) -> Iterator[Iterator[list[Batch]]]:
    """Yields an iterator of each step's batches, one for each of this process's pieces."""

    def make(step: int) -> list[Batch]:
        return [setup.batch(0 if setup.experiment.train.overfit else step, places) for places in setup.pieces]

    def ahead() -> Iterator[list[Batch]]:
        coming = [worker.submit(make, step) for step in steps[:1]]
        for step in steps:
            coming += [worker.submit(make, step + 1)] if step + 1 in steps else []
            yield coming.pop(0).result()

    with ThreadPoolExecutor(1) as worker:
        yield ahead() if os.environ.get("AHEAD") else map(make, steps)
