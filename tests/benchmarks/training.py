"""Training against a plain PyTorch loop: `nox -s bench -- training`.

With RELIGHTLAB_TEST_DATA it uses Yale B, and also times the way to photometric stereo's score.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from plain_loop import PlainLoop
from support import write_yale

import relightlab
from relightlab.training.step import TrainingStep

STEREO_DSSIM = 0.155
QUIET = ["wandb.mode=offline", "eval.metrics.lpips=null", "train.validations=1", "train.validation_pairs=8"]


def plain_seconds(loop, step):
    start = time.perf_counter()
    loop.step(step)
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


class InTurns:
    """Listens to a real run. After every logged step it times one of the plain loop, which cancels any drift."""

    def __init__(self, loop, every):
        self.loop, self.every, self.ratios, self.ours, self.inside, self.shares = loop, every, [], [], 0.0, []
        self.left = None

    def timed(self, method):
        def wrapped(*arguments):
            start = time.perf_counter()
            result = method(*arguments)
            self.inside += time.perf_counter() - start
            return result

        return wrapped

    @relightlab.hookimpl
    def relightlab_step(self, step):
        # From one call to the next lies all that a run does for its steps: data, networks, log and hooks.
        ours = time.perf_counter() - self.left if self.left else None
        plain = statistics.median(plain_seconds(self.loop, step + i) for i in range(min(self.every, 5)))
        if ours:
            self.ours.append(ours / self.every)
            self.ratios.append(plain / self.ours[-1])
            self.shares.append(1 - self.inside / ours)
        self.inside, self.left = 0.0, time.perf_counter()


def compare(label, experiment, overrides, preset=None, every=20, turns=7, usual_ssim=False):
    settings = [
        *overrides,
        *QUIET,
        "eval.splits=[]",
        f"train.steps={every * turns}",
        f"train.log_every={every}",
    ]
    meter = InTurns(PlainLoop(experiment, settings, preset, usual_ssim), every)
    networks = {name: meter.timed(getattr(TrainingStep, name)) for name in ("backward", "update")}
    with tempfile.TemporaryDirectory() as out, mock.patch.multiple(TrainingStep, **networks):
        relightlab.run(experiment, settings, preset=preset, out=out, plugins=[meter])
    ratio, seconds, share = map(statistics.median, (meter.ratios, meter.ours, meter.shares))
    print(f"{label}: {ratio:.2f} × the plain loop, {seconds:.3f} s a step, {share:.1%} outside the networks")


def time_to_stereo(yale, steps=100):
    loop = PlainLoop("pix2pix_dssim", [*yale, *QUIET, "train.batch_size=8", "eval.splits=[]"], "paper", False)
    baseline = 1000 * statistics.median(plain_seconds(loop, step) for step in range(9))
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        run = relightlab.run(
            "ours_plus", [*yale, *QUIET, "eval.splits=[test]", f"train.steps={steps}"], out=out
        )
        seconds, score = time.perf_counter() - start, run.results["test"]["dssim"]
    print(
        f"ours_plus, {steps} steps: test DSSIM {score:.4f}, {'below' if score < STEREO_DSSIM else 'NOT below'} "
        f"{STEREO_DSSIM}, in {seconds:.0f} s with scoring, {seconds / baseline:.3f} of the plain loop's "
        f"{baseline:.0f} s for 1,000 steps of pix2pix"
    )


def main():
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    with tempfile.TemporaryDirectory() as folder:
        real = os.environ.get("RELIGHTLAB_TEST_DATA")
        root = Path(real, "CroppedYale") if real else write_yale(Path(folder), range(1, 12))
        data, extra = ["data.type=yale_b", f"data.root={root}"], sys.argv[1:]
        small, paper = [*data, "data.size=64", *extra], {"preset": "paper", "every": 1, "turns": 4}
        compare("ours_dssim, quick, 64 px", "ours_dssim", small)
        compare("the same, the plain loop with the usual DSSIM", "ours_dssim", small, usual_ssim=True)
        compare("ours_dssim, quick, 128 px", "ours_dssim", [*data, *extra], every=10, turns=5)
        compare("pix2pix, quick, 64 px", "pix2pix_dssim", small, every=10)
        compare("pix2pix, paper", "pix2pix_dssim", [*data, *extra], **paper)
        whole = [*data, *extra, "optimizer.block_rows=null"]
        compare("pix2pix, paper, Muon on whole layers", "pix2pix_dssim", whole, **paper)
        if real:
            time_to_stereo(small)


if __name__ == "__main__":
    main()
