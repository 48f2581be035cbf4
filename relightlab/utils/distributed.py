"""The ranks that share one run: this process alone, or all that torchrun or `accelerate launch` started."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from relightlab.console import console, say
from relightlab.errors import RelightError

T = TypeVar("T")

#: How long a rank waits for the others, one of which may be preparing a whole dataset.
_TIMEOUT = timedelta(hours=2)
#: Which operations it lacks depends on the versions of torch and macOS, so only trying tells.
_APPLE_GPU = torch.device("mps")
#: The device that the user has named for the command that is running, if any.
_named: ContextVar[torch.device | None] = ContextVar("device", default=None)


class Processes:
    """The ranks of a run. Rank 0 alone writes and prints. All must make the same calls in the same order."""

    def __init__(self, device: torch.device, rank: int = 0, size: int = 1) -> None:
        self.device, self.rank, self.size = device, rank, size
        self.is_main = rank == 0

    @contextmanager
    def on(self, device: torch.device) -> Iterator[None]:
        """Within the block, this rank works on another device."""
        before, self.device = self.device, device
        try:
            yield
        finally:
            self.device = before

    def with_cpu_fallback(self, work: Callable[[], T]) -> T:
        """Like the function of that name, for work that takes its device from here."""

        def attempt(device: torch.device) -> T:
            with self.on(device):
                return work()

        return with_cpu_fallback(attempt, self.device)

    def shard(self, count: int) -> range:
        """Return this rank's part of `count` items."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def all_gather(self, own: T) -> list[T]:
        """Return every rank's value, in order."""
        values = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(values, own)
        return values

    def on_main(self, action: Callable[[], T]) -> T:
        """Run the action on rank 0, and give all ranks its result or its error."""
        if self.size == 1:
            return action()
        outcome: list[T | Exception | None] = [None]
        if self.is_main:
            try:
                outcome = [action()]
            except (RelightError, OSError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]  # type: ignore[return-value]

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the tensors with those of rank 0."""
        for tensor in tensors if self.size > 1 else ():
            leaders = tensor.detach().to(self.device).contiguous()
            dist.broadcast(leaders, 0)
            tensor.detach().copy_(leaders)

    def all_reduce(self, values: Tensor, weights: Sequence[Tensor]) -> list[float]:
        """Sum `values` and each weight's gradient over the ranks, with one wait for the device."""
        if self.size == 1:
            return values.tolist()
        no, yes = values.new_zeros(1), values.new_ones(1)
        numbers = torch.cat([values, *(no if weight.grad is None else yes for weight in weights)])
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        parts = [numbers, *(gradient.flatten() for gradient in gradients)]
        flat = torch.cat(parts)
        dist.all_reduce(flat)
        numbers, *sums = flat.split([len(part) for part in parts])
        totals = numbers.tolist()
        for weight, gradient, total, count in zip(
            weights, gradients, sums, totals[len(values) :], strict=True
        ):
            weight.grad = gradient.copy_(total.view(gradient.shape)) if count else None
        return totals[: len(values)]


@cache
def current_processes() -> Processes:
    """Join the other ranks, unless the user's script already has."""
    device = choose_device()
    if not dist.is_available() or (int(os.environ.get("WORLD_SIZE", "1")) == 1 and not dist.is_initialized()):
        return Processes(_device())
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")  # ranks cannot exchange the tensors of an Apple GPU
    if not dist.is_initialized():
        try:
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
        except ValueError as error:
            raise RelightError(
                f"WORLD_SIZE is set, but the other ranks cannot be joined ({error}). "
                "Start the command with torchrun, or unset WORLD_SIZE."
            ) from error
        atexit.register(_leave)
    console.quiet = dist.get_rank() > 0
    return Processes(device, dist.get_rank(), dist.get_world_size())


@contextmanager
def using_device(name: str) -> Iterator[None]:
    """Within the block, training and scoring use the device of this name. `auto` changes nothing."""
    if name == "auto":
        yield
        return
    device = choose_device(name)
    with ExitStack() as stack:
        stack.callback(_named.reset, _named.set(device))
        processes = current_processes()
        if processes.size == 1:
            stack.enter_context(processes.on(device))
            stack.enter_context(torch.cuda.device(device if device.type == "cuda" else -1))
        elif name != processes.device.type:
            raise RelightError(
                f"Several ranks cannot use the device `{name}`. Choose cpu, or cuda for a GPU each, and keep "
                "to it for the whole script."
            )
        yield


def choose_device(name: str = "auto") -> torch.device:
    """Return the device of that name, such as `cpu`, `cuda:1` or `mps`. `auto` is the one that training takes."""
    if name == "auto":
        return _named.get() or _device()
    present = ["cpu", *(["mps"] if torch.backends.mps.is_available() else [])]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present:
        raise RelightError(f"This machine has no device `{name}`. Choose one of: auto {' '.join(present)}.")
    return torch.device(name)


def lacks_operations(device: torch.device) -> bool:
    """Whether a method may fail on this device and should then move to the CPU. A named device is never left."""
    return device == _APPLE_GPU and _named.get() is None


def with_cpu_fallback(work: Callable[[torch.device], T], device: torch.device) -> T:
    """Do the work on an automatically chosen device, and again on the CPU if an Apple GPU fails at it.

    Torch has no class or wording of its own for a missing operation. Any other fault recurs on the CPU.
    """
    try:
        return work(device)
    except (RuntimeError, TypeError) as error:
        if not lacks_operations(device):
            raise
        cause = str(error).partition(". ")[0].rstrip(".")
        say(f"This method failed on the Apple GPU ({cause}), so it runs on the CPU.")
    return work(torch.device("cpu"))


def _device() -> torch.device:
    """Return CUDA, an Apple GPU or the CPU: the first that is there."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _leave() -> None:
    """The group's threads would abort a Python that is shutting down."""
    if dist.is_initialized():
        dist.destroy_process_group()
