"""Batches from other processes: the same to the last bit, and nothing left behind however a run ends."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
import torch
from support import log, offering, same_weights, write_photos

import relightlab
from relightlab import Augmenter, RelightError, hookimpl
from relightlab.config.experiment import dataset_from, load_experiment
from relightlab.data import cache
from relightlab.data.splits import Splits
from relightlab.registry import Registry
from relightlab.runs.provenance import Provenance
from relightlab.training import loading
from relightlab.training.run import assemble

PLUGIN = """
from relightlab import Augmenter, hookimpl


class Dim(Augmenter):
    name = "dim"

    def forward(self, layers, specs, rng):
        images = layers["source_image"]
        return {"source_image": images * (1 - images.mean() * rng.uniform(1, 1, 1))}  # whose sum threads divide


@hookimpl
def relightlab_components():
    return [Dim]
"""
# It has no guard, and its plugin is its own `__main__`, as a notebook's is.
SCRIPT = """
import sys, relightlab
print("started", flush=True)
try:
    relightlab.run("ours_dssim", sys.argv[2:], preset="smoke", out=sys.argv[1], plugins=[sys.modules[__name__]])
except KeyboardInterrupt:
    sys.exit(130)
"""
NO_LPIPS = "eval.metrics.lpips=null"


def stage_of(experiment, settings, plugins=()):
    registry = Registry(plugins)
    return assemble(load_experiment(experiment, [*settings, NO_LPIPS], registry, "smoke"), registry)[0][0]


def tensors(stage, steps):
    with stage.loading(steps) as batches:
        return [[{name: vars(one) for name, one in piece.items()} for piece in pieces] for pieces in batches]


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_make_the_same_batches_with_or_without_shared_memory(tmp_path, monkeypatch, three_threads):
    (tmp_path / "dim.py").write_text(PLUGIN)
    settings = [f"train.sources.wild.data.root={write_photos(tmp_path / 'photos')}", "data.size=96"]
    settings += [
        "train={batch_size: 6, accumulate: 2}",
        "data.augment={extra: {type: dim}, mix: 0.5, camera: 0.5}",
    ]
    alone, shared = (
        stage_of("cycle", [*settings, f"train.workers={n}"], [tmp_path / "dim.py"]) for n in (0, 2)
    )
    expected = tensors(alone, range(3, 10))
    assert {"stage", "wild"} == expected[0][1].keys()

    def full(_):
        raise RuntimeError("unable to allocate shared memory")

    for is_shared in (True, False):
        found = tensors(shared, range(3, 10))
        torch.testing.assert_close(found, expected, rtol=0, atol=0, check_stride=True)
        assert found[0][1]["wild"]["inputs"]["source_image"].is_shared() == is_shared
        assert not multiprocessing.active_children()
        monkeypatch.setattr(torch.Tensor, "share_memory_", full)


def test_workers_that_are_not_forked_make_the_same_batches(cli, domes, tmp_path, monkeypatch):
    (tmp_path / "dim.py").write_text(PLUGIN)
    assert cli("data", "render", *domes, "--preset", "smoke", "-o", tmp_path / "own")[0] == 0
    settings = ["data.type=folder", f"data.root={tmp_path / 'own'}", "data.augment.extra.type=dim"]
    stage = stage_of("ours_dssim", settings, [tmp_path / "dim.py"])
    expected = tensors(stage, range(3))
    monkeypatch.setattr(loading, "_START_METHOD", "loky")
    stage.settings.workers = 1
    torch.testing.assert_close(tensors(stage, range(3)), expected, rtol=0, atol=0)


def test_a_killed_worker_stops_the_run_which_resumes_without_any(domes, trained, tmp_path):
    class Killer:
        @hookimpl
        def relightlab_step(self, step):
            for worker in multiprocessing.active_children() if step == 1 else ():
                os.kill(worker.pid, signal.SIGKILL)
                wait_until(lambda: not multiprocessing.active_children())

    settings = [*domes, NO_LPIPS, "train={steps: 12, checkpoint_seconds: 0}"]
    with pytest.raises(RelightError, match=r"makes batches was killed.*train\.workers.*relightlab resume"):
        relightlab.run(
            "ours_dssim",
            [*settings, "train.workers=1"],
            preset="smoke",
            out=tmp_path / "run",
            plugins=[Killer()],
        )
    resumed = relightlab.resume(tmp_path / "run", ["train.workers=0"])
    unbroken = relightlab.run("ours_dssim", settings, preset="smoke", out=tmp_path / "unbroken")
    assert same_weights(resumed, unbroken) and log(resumed) == log(unbroken)
    ours, theirs = Provenance.of(resumed), Provenance.of(unbroken)
    assert ours.recipe() == theirs.recipe() and not ours.change(theirs)


def test_a_workers_error_reads_as_it_was_raised(domes):
    parent = os.getpid()

    class Homesick(Augmenter):
        name = "homesick"

        def forward(self, layers, specs, rng):
            if os.getpid() != parent:
                raise RelightError("Not here.")
            return {}

    stage = stage_of(
        "ours_dssim", [*domes, "data.augment.extra.type=homesick", "train.workers=1"], [offering(Homesick)]
    )
    with pytest.raises(RelightError, match=r"^Not here\.$"):
        tensors(stage, range(3))
    assert not multiprocessing.active_children()


@pytest.mark.skipif(sys.platform != "linux", reason="only forked workers need no pickling")
@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_a_dataset_that_cannot_be_pickled_trains_in_forked_workers_alone(domes, monkeypatch):
    stage = stage_of("ours_dssim", [*domes, "train.workers=2"])
    stage.data.dataset.lock = threading.Lock()
    assert len(tensors(stage, range(3))) == 3
    monkeypatch.setattr(loading, "_START_METHOD", "loky")
    with pytest.raises(ChildProcessError, match=r"cannot be pickled.*train\.workers=0"):
        tensors(stage, range(3))


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_stops_a_script_without_a_guard_and_leaves_no_worker(domes, tmp_path, name):
    (tmp_path / "script.py").write_text(PLUGIN + SCRIPT)
    settings = [*domes, NO_LPIPS, "data.augment.extra.type=dim", "train={workers: 1, steps: 10000}"]
    process = subprocess.Popen(
        [sys.executable, tmp_path / "script.py", tmp_path / "run", *settings],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    lines = tmp_path / "run" / "metrics.jsonl"
    wait_until(lambda: process.poll() is not None or (lines.exists() and lines.read_text().count("\n") > 5))
    children = psutil.Process(process.pid).children()
    assert children
    number = getattr(signal, name)
    if name == "SIGKILL":  # of the parent alone, as when memory runs out
        process.kill()
        process.wait()
        process.communicate(timeout=60)  # the workers hold its pipes
        with relightlab.Run(tmp_path / "run").locked():
            return
    os.killpg(process.pid, number)
    out, err = process.communicate()
    assert process.returncode == 128 + number and out == "started\n"
    assert err.count("Stopped,") == 1 and "Traceback" not in err and "leaked" not in err, err
    assert f"saved up to step {log(relightlab.Run(tmp_path / 'run'))[-1]['step']}." in err
    wait_until(lambda: all(map(has_ended, children)))


@pytest.mark.parametrize(
    ("device", "cores", "ranks", "workers"),
    [("cpu", 64, 1, 0), ("mps", 2, 1, 1), ("cuda", 32, 4, 7), ("cuda", 4, 8, 0), ("cuda", 128, 1, 16)],
)
def test_the_default_suits_the_machine(monkeypatch, device, cores, ranks, workers):
    monkeypatch.setattr("loky.cpu_count", lambda: cores)
    monkeypatch.setattr(loading, "_MOST_WORKERS", 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert loading.default_workers(torch.device(device)) == workers


def test_ranks_begin_with_their_own_captures_on_their_own_cores(tmp_path, monkeypatch):
    orders, pools = [], []

    class Pool:
        def __init__(self, workers, **_):
            pools.append(workers)

        def map(self, make, jobs):
            orders.append([job.capture.name for job in jobs[:10]])
            raise InterruptedError

        def shutdown(self, **_):
            pass

    data = Splits(dataset_from(["data.subjects=20"], Registry(), "smoke"))
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    monkeypatch.setattr("loky.ProcessPoolExecutor", Pool)
    for rank in ("0", "1"):
        for name, value in {"RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("RELIGHTLAB_CACHE", str(tmp_path))
        with pytest.raises(RelightError):
            cache.cached(data.dataset, data.captures("all"))
    assert pools == [4, 4] and len({*orders[0], *orders[1]}) == 20
