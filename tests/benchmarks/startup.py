"""How soon the command answers, beside `import torch`: `nox -s bench -- startup`."""

import statistics
import subprocess
import sys
import time
from importlib.resources import files
from tempfile import TemporaryDirectory

PHOTO = files("relightlab.viewer") / "astronaut.jpg"
COMMANDS = {
    "import torch": (["-c", "import torch; print('done')"], b"done"),
    "--help": (["-m", "relightlab", "--help"], b"Usage"),
    "a misspelt key": (["-m", "relightlab", "run", "ours_dssim", "train.stpes=3"], b"Did you mean"),
    "a 512 px photo": (
        ["-m", "relightlab", "relight", PHOTO, "--light", "60,20", "-o", "out.jpg"],
        b"out.jpg\n",
    ),
}


def seconds(arguments, expected):
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        printed = subprocess.run(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ).stdout
        assert expected in printed, printed
        return time.perf_counter() - start


if __name__ == "__main__":
    rounds = [{name: seconds(*command) for name, command in COMMANDS.items()} for _ in range(5)]
    for name in COMMANDS:
        median = statistics.median(times[name] for times in rounds)
        ratio = statistics.median(times[name] / times["import torch"] for times in rounds)
        print(f"{name}: {median:.2f} s, {ratio:.2f} times `import torch`")
