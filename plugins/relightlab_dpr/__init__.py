"""DPR, deep single-image portrait relighting (Zhou, Hadap, Sunkavalli and Jacobs 2019)."""

from relightlab import hookimpl
from relightlab_dpr.parts import DprEncoder, DprRenderer


@hookimpl
def relightlab_components() -> list[type]:
    return [DprEncoder, DprRenderer]
