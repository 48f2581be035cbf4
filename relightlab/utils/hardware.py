"""What the device allows: its precision and its memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from relightlab.errors import RelightError

#: Only CUDA has a class for it. The CPU's and Apple's allocators raise a RuntimeError with these words.
_NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")


def training_precision(setting: str, device: torch.device) -> str:
    """Resolve `auto` to mixed precision only where bfloat16 is native. Emulated, it is slower than float32."""
    if setting != "auto":
        return setting
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Torch 2.9 has no public call for this.
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let torch use so many threads in the block, but at least one."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, count))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into a message that ends with the `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in _NO_MEMORY):
            raise
        raise RelightError(f"Memory ran out. {advice}") from error
