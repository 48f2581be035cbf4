"""The size of the computation. Components add their own part through `presets`, experiments through `presets:`."""

from typing import Any

DEFAULT_PRESET = "quick"

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {
        "data": {"size": 32},
        "train": {"steps": 4, "batch_size": 2, "validations": 2, "validation_pairs": 4, "log_every": 1},
        "eval": {"max_pairs": 8},
    },
    "quick": {},
    "paper": {"data": {"size": 128}, "train": {"steps": 100_000, "batch_size": 16, "validations": 50}},
    "highres": {
        "data": {"size": 512, "aspect": 1.5},
        "train": {"steps": 100_000, "batch_size": 4, "validations": 50},
    },
}

#: A preset also takes what components and experiments say of the presets listed before its own name.
PRESET_CHAIN = {name: (name,) for name in PRESETS} | {"highres": ("paper", "highres")}
#: It is laid over an experiment's default preset and wins over every file, so that it always caps the cost.
CAPPING_PRESET = "smoke"


def quick_batch_size(size: int) -> int:
    """The one preset that leaves the size open lowers its batch for large images, to stay within ten minutes."""
    return 8 if size <= 96 else 6
