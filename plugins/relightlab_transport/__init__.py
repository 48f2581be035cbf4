"""Portrait lighting transfer by mass transport (Shu, Hadap, Shechtman, Sunkavalli, Paris and Samaras 2017)."""

from relightlab import hookimpl
from relightlab_transport.renderer import MassTransport


@hookimpl
def relightlab_components() -> list[type]:
    return [MassTransport]
