"""This process's share of the machine, where torchrun has started several on it."""

import os

import loky

#: The environment of a worker process, which has one core.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def processes_on_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def own_cores() -> int:
    """Its part of the cores that the job's affinity and quota allow."""
    return max(1, loky.cpu_count() // processes_on_machine())


def is_own_turn(index: int) -> bool:
    """Whether this item of a list that every process has falls to this one. It need not join the others to tell."""
    return index % int(os.environ.get("WORLD_SIZE", "1")) == int(os.environ.get("RANK", "0"))
