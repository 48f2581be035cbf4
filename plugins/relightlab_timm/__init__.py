"""Any timm backbone as an Encoder."""

from relightlab import hookimpl
from relightlab_timm.encoder import TimmEncoder


@hookimpl
def relightlab_components() -> list[type]:
    return [TimmEncoder]
