"""Running the stages of a video's frames side by side."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

_Item = TypeVar("_Item")


@contextmanager
def ahead(items: Iterable[_Item], count: int) -> Iterator[Iterator[_Item]]:
    """The items, none of them None, of which a thread makes up to `count` before they are asked for."""
    source, worker = iter(items), ThreadPoolExecutor(1)

    def results() -> Iterator[_Item]:
        coming: deque[Future[_Item | None]] = deque(worker.submit(next, source, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(worker.submit(next, source, None))
            yield item

    try:
        yield results()
    finally:
        worker.shutdown(cancel_futures=True)


@contextmanager
def half_the_threads() -> Iterator[None]:
    """For two busy stages. A frame's many small operations gain little from torch's own threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // 2))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
