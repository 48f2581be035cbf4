"""How soon the command answers: `nox -s bench -- startup`."""

import statistics
import subprocess
import sys
import time

COMMANDS = {
    "--help": (["-m", "relightlab", "--help"], b"Usage"),
    "import torch": (["-c", "import torch; print('done')"], b"done"),
    "a misspelt key": (["-m", "relightlab", "run", "ours_dssim", "train.stpes=3"], b"Did you mean"),
}


def seconds(arguments, expected):
    start = time.perf_counter()
    printed = subprocess.run(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout
    assert expected in printed, printed
    return time.perf_counter() - start


if __name__ == "__main__":
    rounds = [[seconds(*command) for command in COMMANDS.values()] for _ in range(5)]
    for name, times in zip(COMMANDS, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(times):.2f} s")
