"""What one image costs a model: its multiply-adds and its time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from relightlab.data.pairs import Pair, scoring_batch
from relightlab.data.splits import Splits
from relightlab.evaluation.precision import full_precision
from relightlab.model import Model
from relightlab.utils.rng import seeded

#: The fastest of so many tries counts, or of as many as fit into so many seconds.
_TRIES, _SECONDS = 10, 0.1


@torch.no_grad()
@full_precision()
def measure_cost(model: Model, data: Splits, split: str, device: torch.device) -> dict[str, Any]:
    """Measure one photo relit to one light, at the data's size. Only convolutions and matrix products are counted."""
    batch = scoring_batch([Pair(data[split][0], 0, 0)], data.dataset.config, model.needs_guidance).to(device)
    times: list[float] = []
    with seeded(device):
        with _plain_attention(), (counter := _Counter()):
            model.eval().forward_pairs(batch.inputs, batch.guidance)["image"].cpu()
        while len(times) < _TRIES and sum(times) < _SECONDS:
            started = time.perf_counter()
            model.forward_pairs(batch.inputs, batch.guidance)["image"].cpu()  # which waits for the device
            times.append(time.perf_counter() - started)
    threads = torch.get_num_threads()
    return {
        "multiply_adds": counter.flops // 2,
        "seconds": round(min(times), 6),
        "on": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{threads} CPU thread{'s' * (threads > 1)}",
    }


@contextmanager
def _plain_attention() -> Iterator[None]:
    """Compute attention as matrix products, since the counter does not know all of the fused kernels."""
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)


class _Counter(TorchDispatchMode):
    """Torch's own FlopCounterMode also hooks every module, and fails on one that returns a view of a parameter."""

    flops = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if formula := flop_registry.get(getattr(func, "overloadpacket", None)):
            self.flops += formula(*args, **(kwargs or {}), out_val=result)
        return result
