"""Whether training grows with the data set: `python tests/benchmarks/growth.py`."""

import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
import torch
from support import write_yale

import relightlab
from relightlab.config.experiment import choose_augmentations
from relightlab.data.pairs import training_batch
from relightlab.data.rng import BatchRng
from relightlab.data.splits import Splits
from relightlab.registry import Registry
from relightlab_datasets.yale import YaleB


class Meter:
    """Listens to a run for its speed and the memory that the process itself holds, mapped files aside."""

    def __init__(self):
        self.speeds, self.memory = [], []

    @relightlab.hookimpl
    def relightlab_step(self, values):
        memory = psutil.Process().memory_info()
        self.speeds.append(values["speed/samples_per_second"])
        self.memory.append(memory.rss - getattr(memory, "shared", 0))


def train(root, *overrides):
    settings = [
        "data.type=yale_b",
        f"data.root={root}",
        "data.size=64",
        "wandb.mode=disabled",
        "eval.splits=[]",
    ]
    settings += ["eval.metrics.lpips=null", "train.steps=50", "train.log_every=5", "train.validations=1"]
    meter = Meter()
    with tempfile.TemporaryDirectory() as out:
        relightlab.run("ours_dssim", [*settings, *overrides], out=out, plugins=[meter])
    return statistics.median(meter.speeds), max(meter.memory)


def in_a_new_process(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(train, *arguments).result()


def batch_ratio(few, many):
    """Making the batch is the one part of a step that touches the data set. Alternating cancels the drift."""
    sets = [Splits(YaleB(YaleB.Config(root=root, size=64))) for root in (few, many)]
    chosen = choose_augmentations(sets[0].dataset.config.augment, "data.augment", Registry(), "quick")
    augmenters, ratios = [choice.create() for choice in chosen], []
    for step in range(200):
        times = []
        for data in sets:
            start = time.perf_counter()
            training_batch(data["train"], data.dataset.config, augmenters, BatchRng(0, step, range(8)))
            times.append(time.perf_counter() - start)
        ratios.append(times[1] / times[0])
    return statistics.median(ratios)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RELIGHTLAB_CACHE"] = f"{folder}/cache"
        few, many = write_yale(Path(folder, "few"), range(9)), write_yale(Path(folder, "many"), range(90))
        # In turns, so that a machine whose speed drifts favours no case.
        cases = [(few,), (many,)]
        rounds = [[in_a_new_process(*case) for case in cases] for _ in range(3)]
        batches = batch_ratio(few, many)
    medians = torch.tensor(rounds).median(0).values.tolist()
    (speed, memory), (many_speed, many_memory) = medians
    print(f"Time of a step, 90 subjects over 9:          {speed / many_speed:.2f}")
    print(f"Time to make a batch, 90 subjects over 9:    {batches:.2f}")
    print(f"The process's own memory, 90 subjects over 9: {many_memory / memory:.2f}")


if __name__ == "__main__":
    main()
