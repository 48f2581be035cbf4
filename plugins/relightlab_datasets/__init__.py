"""Data sets of real photographs."""

from relightlab import hookimpl
from relightlab_datasets.diligent import Diligent
from relightlab_datasets.yale import YaleB


@hookimpl
def relightlab_components() -> list[type]:
    return [YaleB, Diligent]
