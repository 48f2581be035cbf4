"""True float32 for scores and images. By default CUDA convolves in TF32, which moves DSSIM by 3%."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off every shortcut that torch takes with float32, and afterwards restore the caller's choices."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operations = [cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn.conv, mkldnn.rnn, mkldnn.matmul]
    chosen = [operation.fp32_precision for operation in operations]
    # Torch has two older switches too. It refuses to read one that disagrees with the newer, so both kinds are
    # set here. Where the caller has set only the newer, the older are at their defaults.
    allow_tf32, matmul = True, "highest"
    with suppress(RuntimeError):
        allow_tf32 = cudnn.allow_tf32
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()

    def choose(allow_tf32: bool, matmul: str, precisions: list[str]) -> None:
        cudnn.allow_tf32 = allow_tf32
        torch.set_float32_matmul_precision(matmul)
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision

    choose(False, "highest", ["ieee"] * len(operations))
    try:
        yield
    finally:
        choose(allow_tf32, matmul, chosen)
