"""`nox -s gpu`: the GPU's tests, its scores against the CPU's, a resume, and its speed against the plain loop.

It prints a table for docs/guides/hardware.md. With `--dry-run` the CPU takes the GPU's place, at a tiny size.
It needs no network: the data is synthetic, and LPIPS is left out unless its weights are in the hub's cache.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from plain_loop import PlainLoop
from support import write_yale
from torch.profiler import ProfilerActivity

import relightlab
from relightlab.console import table_text
from relightlab.utils.cores import own_cores
from relightlab.utils.distributed import current_processes, using_device

TARGET = 3
#: The largest relative difference that rounding explains.
TOLERANCE = 2e-3


@dataclass
class Size:
    preset: str
    tests: str
    timed: tuple[str, ...]
    metrics: tuple[str, ...]
    #: For the workers to start and cuDNN to choose its kernels, and then to time.
    warm_seconds: float
    timed_seconds: float
    #: Steps between looks at the clock, and steps that are profiled.
    every: int


FULL = Size("paper", "", ("ours_dssim", "pix2pix_dssim", "portrait"), (), 20, 8, 10)
DRY = Size("smoke", "each_kind_of_wait", ("ours_dssim",), ("eval.metrics.lpips=null",), 0, 0, 1)


class Enough(Exception):
    """Ends a run that has shown what it was started for."""


def device_tests(size):
    file = Path(__file__).with_name("training") / "test_on_device.py"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", file, "-k", size.tests]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace")
    print(result.stdout, file=sys.stderr)
    return "The device's tests", result.stdout.strip().splitlines()[-1], result.returncode == 0


class Losses:
    """Listens for the total loss, and ends the run at the step `last`."""

    def __init__(self, last=None):
        self.last, self.values = last, {}

    @relightlab.hookimpl
    def relightlab_step(self, step, values):
        self.values[step] = values["loss/total"]
        if step == self.last:
            raise Enough


def resumed_run(size, out):
    """The checkpoint is that of step 4, so steps 5 and 6 are taken twice. The second shows the optimiser's state."""
    settings = ["train={steps: 8, validations: 2, precision: float32}", "eval.splits=[]", *size.metrics]
    first, again = Losses(last=6), Losses()
    with suppress(Enough):
        relightlab.run("portrait", settings, preset="smoke", out=out, plugins=[first])
    relightlab.resume(out, plugins=[again])
    gap = max(abs(again.values[step] / first.values[step] - 1) for step in (5, 6))
    is_sound = list(again.values) == [5, 6, 7, 8] and gap < TOLERANCE
    return "A resumed run's losses against the first attempt's", f"{gap:.1e} apart", is_sound


def scores_on_both(run):
    ours = relightlab.evaluate(run)
    cpus = relightlab.evaluate(run, device="cpu")
    gaps = {name: abs(ours[name] / cpus[name] - 1) for name in cpus["protocol"]["metrics"]}
    label = f"Scores against the CPU's ({', '.join(gaps)})"
    return label, f"{max(gaps.values()):.1e} apart", all(gap < TOLERANCE for gap in gaps.values())


class Clock:
    """Listens to steps: lets them warm up, and then times them."""

    def __init__(self, size, device):
        self.size, self.device, self.marks, self.seconds = size, device, [], None

    @relightlab.hookimpl
    def relightlab_step(self, step):
        finish_work(self.device)
        self.marks.append((now := time.perf_counter(), step))
        timed = [mark for mark in self.marks if mark[0] >= self.marks[0][0] + self.size.warm_seconds]
        if len(timed) > 1 and now - timed[0][0] >= self.size.timed_seconds:
            self.seconds = (now - timed[0][0]) / (step - timed[0][1])
            raise Enough


class Busy:
    """Listens to steps, for the seconds of one in which the device has work. Waiting for batches adds none."""

    def __init__(self, size, device):
        self.size, self.device, self.seconds = size, device, None
        activity = ProfilerActivity.CUDA if device.type == "cuda" else ProfilerActivity.CPU
        self.profiler = torch.profiler.profile(activities=[activity])

    @relightlab.hookimpl
    def relightlab_step(self, step):
        finish_work(self.device)
        if step == self.size.every:
            self.profiler.start()
            return
        self.profiler.stop()
        events = (one for one in self.profiler.events() if one.device_type.name == self.device.type.upper())
        spans = [(one.time_range.start, one.time_range.end) for one in events if not one.is_user_annotation]
        self.seconds = covered(spans) / 1e6 / self.size.every
        raise Enough


def finish_work(device):
    if device.type != "cpu":
        torch.accelerator.synchronize()


def covered(spans):
    """The length of the union of (start, end) pairs."""
    total, reached = 0, -float("inf")
    for start, end in sorted(spans):
        total, reached = total + max(0, end - max(start, reached)), max(reached, end)
    return total


def in_both_loops(listener, experiment, size, yale):
    """The listener's seconds in a real run with its default settings and in the plain loop, and the batch size."""
    data = ["data.subjects=6"] if experiment == "portrait" else ["data.type=yale_b", f"data.root={yale}"]
    settings = [*data, f"train={{steps: 100000, validations: 1, log_every: {size.every}}}"]
    settings += ["eval.splits=[]", "eval.metrics.lpips=null"]
    ours, plain = (listener(size, current_processes().device) for _ in range(2))
    with suppress(Enough), TemporaryDirectory() as out:
        relightlab.run(experiment, settings, preset=size.preset, out=out, plugins=[ours])
    loop = PlainLoop(experiment, settings, size.preset, usual_ssim=False)
    with suppress(Enough):
        for step in itertools.count(1):
            loop.step(step)
            if step % size.every == 0:
                plain.relightlab_step(step)
    return ours.seconds, plain.seconds, loop.stage.settings.batch_size


def speed_rows(size, yale):
    """All is timed before anything is profiled, since launching a kernel stays slower once the profiler has run."""
    timed = {name: in_both_loops(Clock, name, size, yale) for name in size.timed}
    for name, (ours, plain, batch) in timed.items():
        ratio = f"{plain / ours:.2f}" + (f", short of {TARGET}" if plain / ours < TARGET else "")
        *busy, _ = in_both_loops(Busy, name, size, yale)
        # The profiler sees neither an Apple GPU, nor a CUDA device without CUPTI.
        idle = [
            f"{max(0, 1 - part / whole):.0%}" if part else "not measured"
            for part, whole in zip(busy, (ours, plain), strict=True)
        ]
        yield f"`{name}`, `{size.preset}`", f"{batch / ours:.1f}", f"{batch / plain:.1f}", ratio, *idle


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="run on the CPU, at a tiny size")
    size = DRY if parser.parse_args().dry_run else FULL
    os.environ.update(HF_HUB_OFFLINE="1", WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")
    with using_device("cpu" if size is DRY else "auto"):
        check(size)


def check(size):
    device = current_processes().device
    if device.type == "cpu" and size is FULL:
        sys.exit("Torch finds no GPU here. To try the check on the CPU, run: nox -s gpu -- --dry-run")
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        os.environ["RELIGHTLAB_CACHE"] = str(folder / "cache")
        checks = [device_tests(size), resumed_run(size, folder / "run"), scores_on_both(folder / "run")]
        speeds = list(speed_rows(size, write_yale(folder / "yale")))
    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type.upper()
    print(f"{name}, {own_cores()} CPU cores, torch {torch.__version__}{', a dry run' * (size is DRY)}:\n")
    rows = [(label, result, "passed" if passed else "**failed**") for label, result, passed in checks]
    print(table_text(rows, ["Check", "Result", "Outcome"], "github"), end="\n\n")
    headers = [
        "Samples a second",
        "The plain loop's",
        "Ratio",
        "The device's idle share",
        "In the plain loop",
    ]
    print(table_text(speeds, ["Experiment", *headers], "github"))
    sys.exit(0 if all(passed for *_, passed in checks) else 1)


if __name__ == "__main__":
    main()
