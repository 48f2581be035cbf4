"""SIPR, single image portrait relighting (Sun et al. 2019)."""

from relightlab import hookimpl
from relightlab_sipr.loss import EnvmapLogL2
from relightlab_sipr.network import SiprEncoder, SiprRenderer


@hookimpl
def relightlab_components() -> list[type]:
    return [SiprEncoder, SiprRenderer, EnvmapLogL2]
