"""A virtual light stage: seeded synthetic people, ray traced one light at a time."""

from relightlab import Dataset, hookimpl
from relightlab_stage.dataset import VariedStage, VirtualStage

__all__ = ["VariedStage", "VirtualStage"]


@hookimpl
def relightlab_components() -> list[type[Dataset]]:
    return [VirtualStage, VariedStage]
