"""Batches from other processes: the same to the last bit, and nothing left behind however a run ends."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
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
from relightlab.training import prefetch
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
    with prefetch.prefetch(stage, steps) as batches:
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


def test_workers_make_the_same_batches_without_shared_memory(tmp_path, monkeypatch, three_threads):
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
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(prefetch, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1_000_000}))
    read, files = prefetch._read, []
    monkeypatch.setattr(prefetch, "_read", lambda file, copy: files.append(file) or read(file, copy))
    torch.testing.assert_close(tensors(shared, range(3, 10)), expected, rtol=0, atol=0, check_stride=True)
    assert [file.parents[1] for file in files] == [scratch] * 6 and {"stage", "wild"} == expected[0][1].keys()
    assert not any(scratch.iterdir()) and not multiprocessing.active_children()


def test_workers_make_the_batches_of_a_capture_folder(cli, domes, tmp_path, monkeypatch):
    assert cli("data", "render", *domes, "--preset", "smoke", "-o", tmp_path / "own")[0] == 0
    stage = stage_of("ours_dssim", ["data.type=folder", f"data.root={tmp_path / 'own'}", "train.workers=1"])
    read, files = prefetch._read, []
    monkeypatch.setattr(prefetch, "_read", lambda file, copy: files.append(file) or read(file, copy))
    assert len(tensors(stage, range(3))) == 3 and len(files) == 2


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


def test_a_data_set_that_cannot_be_pickled_still_trains(domes, capsys):
    stage = stage_of("ours_dssim", [*domes, "train.workers=2"])
    stage.data.dataset.lock = threading.Lock()
    assert len(tensors(stage, range(3))) == 3
    assert capsys.readouterr().err.count("One thread makes the batches") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_saves_the_run_of_a_script_without_a_guard_and_leaves_no_worker(domes, tmp_path):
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
    assert any("loky.backend.popen" in " ".join(child.cmdline()) for child in children)
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate()
    assert process.returncode == 130 and out == "started\n"
    assert err.count("Stopped,") == 1 and "Traceback" not in err and "leaked" not in err, err
    assert f"saved up to step {log(relightlab.Run(tmp_path / 'run'))[-1]['step']}." in err
    wait_until(lambda: all(map(has_ended, children)))


def test_workers_and_their_files_go_when_their_parent_is_killed(tmp_path):
    program = (
        "import pathlib, sys; from relightlab.training.workers import Workers\n"
        "workers = Workers(2, print, pathlib.Path(sys.argv[1])); workers.started.result()\n"
        "print('torch' in sys.modules, flush=True); input()"
    )
    (folder := tmp_path / "batches").mkdir()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program, folder], text=True, **pipes) as parent:
        assert parent.stdout.readline() == "False\n"
        children = psutil.Process(parent.pid).children()
        parent.kill()
        wait_until(lambda: all(map(has_ended, children)))
    assert len(children) >= 2 and not folder.exists()


@pytest.mark.parametrize(
    ("device", "cores", "ranks", "batch_seconds", "steps", "workers"),
    [
        ("cpu", 64, 1, 0.1, 1000, 0),
        ("cuda", 2, 1, 0.1, 1000, 1),
        ("mps", 8, 1, 0.1, 1000, 7),
        ("cuda", 32, 4, 0.1, 1000, 7),
        ("cuda", 4, 8, 0.1, 1000, 0),
        ("cuda", 128, 1, 0.7, 1000, 16),
        ("cuda", 128, 1, 0.012, 1000, 3),
        ("cuda", 16, 1, 0.1, 20, 0),
    ],
)
def test_the_default_suits_the_machine(monkeypatch, device, cores, ranks, batch_seconds, steps, workers):
    monkeypatch.setattr("loky.cpu_count", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert prefetch.worker_count(torch.device(device), batch_seconds, steps) == workers


def test_by_default_the_steps_do_not_wait_for_workers_to_start(domes, monkeypatch):
    class Slow:
        def __init__(self, *_):
            self.started = prefetch.Future()

        def close(self):
            closed.append(True)

    closed = []
    monkeypatch.setattr(prefetch, "worker_count", lambda *_: 4)
    monkeypatch.setattr(prefetch, "Workers", Slow)
    assert len(tensors(stage_of("ours_dssim", domes), range(3))) == 3 and closed


def test_ranks_begin_with_their_own_captures_on_their_own_cores(tmp_path, monkeypatch):
    orders, pools = [], []

    class Pool:
        def __init__(self, workers, **_):
            pools.append(workers)
            orders.append([])

        def submit(self, make, dataset, job):
            orders[-1].append(job.capture.name)
            if len(orders[-1]) == 10:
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
