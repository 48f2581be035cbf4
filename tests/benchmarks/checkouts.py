"""An experiment's training time and test DSSIM, in this checkout and in another, such as the last release's:

    python tests/benchmarks/checkouts.py ../released ours_plus data.size=64

Each trains with its own code and its own experiment file, on one core. They take turns, which cancels any drift.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import relightlab

QUIET = ["wandb.mode=disabled", "eval.metrics.lpips=null", "eval.splits=[test]"]
ONE_CORE = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1", "CUDA_VISIBLE_DEVICES": ""}


class Turns:
    """Listens to a run. After each line of its log it says how far it is, and waits for its next turn."""

    @relightlab.hookimpl
    def relightlab_run_start(self, run):
        self.steps, self.started = run.config["train"]["steps"], time.process_time()

    @relightlab.hookimpl
    def relightlab_step(self, step):
        print(json.dumps({"done": step / self.steps}), flush=True)
        input()

    @relightlab.hookimpl
    def relightlab_evaluation(self, final):
        if not final:  # the last check on validation ends the training
            self.seconds = time.process_time() - self.started


def train(experiment, overrides):
    turns = Turns()
    with tempfile.TemporaryDirectory() as out:
        run = relightlab.run(experiment, [*QUIET, *overrides], out=out, plugins=[turns])
        print(json.dumps({"seconds": turns.seconds, "dssim": run.results["test"]["dssim"]}))


def in_turns(checkouts, overrides):
    """Each checkout's seconds and DSSIM. The one that is least far goes on."""
    running, reports = {}, {}
    for name, (root, experiment) in checkouts.items():
        running[name] = subprocess.Popen(
            [sys.executable, __file__, "--train", root, root / f"experiments/{experiment}.yaml", *overrides],
            env=os.environ | ONE_CORE | {"PYTHONPATH": f"{root}{os.pathsep}{root / 'plugins'}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        reports[name] = next_report(running[name])
    while waiting := [name for name, report in reports.items() if "done" in report]:
        name = min(waiting, key=lambda name: reports[name]["done"])
        print(file=running[name].stdin, flush=True)
        reports[name] = next_report(running[name])
    return reports


def next_report(process):
    return json.loads(process.stdout.readline() or sys.exit("A training has failed."))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", nargs="?", type=Path, help="The other checkout.")
    parser.add_argument("experiment", nargs="?", default="ours_plus", help="A shipped one without stages.")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--against", help="The other checkout's experiment, if it has another name.")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.other is None:  # as under `nox -s bench`
        parser.print_help()
    elif given.train:
        train(given.experiment, given.overrides)
    else:
        checkouts = {
            "other": (given.other.resolve(), given.against or given.experiment),
            "this": (Path(__file__).resolve().parents[2], given.experiment),
        }
        runs = [in_turns(checkouts, [f"seed={seed}", *given.overrides]) for seed in range(given.seeds)]
        seconds = {name: statistics.mean(run[name]["seconds"] for run in runs) for name in checkouts}
        for name in checkouts:
            scores = ", ".join(f"{run[name]['dssim']:.4f}" for run in runs)
            share = seconds[name] / seconds["other"]
            print(
                f"{name}: {seconds[name]:.0f} s of CPU time, {share:.2f} of the other's; test DSSIM {scores}"
            )


if __name__ == "__main__":
    main()
