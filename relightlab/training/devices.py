"""Where, and in what precision, the networks run."""

import os

import torch
from accelerate import Accelerator

from relightlab.errors import RelightError


def make_accelerator() -> Accelerator:
    """CUDA, an Apple GPU or the CPU: the first that is there."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise RelightError(
            "relightlab trains in one process. Start it without torchrun or accelerate launch."
        )
    return Accelerator(mixed_precision="no")  # accelerate's choice would bind every later run in this process


def training_precision(setting: str, device: torch.device) -> str:
    """`auto` is bfloat16 only where it is native: emulated, it is slower than float32."""
    if setting != "auto":
        return setting
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if native else "float32"
