"""SfSNet (Sengupta, Kanazawa, Castillo and Jacobs 2018)."""

from relightlab import hookimpl
from relightlab_sfsnet.encoder import SfsNet


@hookimpl
def relightlab_components() -> list[type]:
    return [SfsNet]
