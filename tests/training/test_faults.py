"""No experiment is lost: kills, signals, full disks, numbers that overflow and memory that runs out."""

import json
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import COMMAND, log, offering, same_weights

import relightlab
from relightlab import Loss, Refiner, RelightError, hookimpl
from relightlab.nn import gaussian_blur

QUICK = ["eval.metrics.lpips=null", "eval.splits=[test]"]
# A discriminator and dropout: all the state that a resume could lose.
GAN = ["model.renderer.dropout=0.5", "data.size=64", "train.checkpoint_seconds=0", "train.log_every=3"]


def smoke(overrides, out, file="ours_dssim", **options):
    return relightlab.run(file, [*QUICK, *overrides], preset="smoke", out=out, **options)


class At:
    """Acts when a step is logged."""

    def __init__(self, step, action):
        self.step, self.action = step, action

    @hookimpl
    def relightlab_step(self, step):
        if step == self.step:
            self.action()


def begin_or_resume(overrides, out):
    return relightlab.resume(out) if out.exists() else smoke(overrides, out, "pix2pix_dssim")


@pytest.mark.slow
def test_twenty_kills_change_nothing(domes, tmp_path):
    overrides, out = [*domes, *GAN, "train.steps=90", "train.validations=9"], tmp_path / "killed"
    unbroken = smoke(overrides, tmp_path / "unbroken", "pix2pix_dssim")
    context = multiprocessing.get_context(
        "forkserver"
    )  # real processes, without importing torch twenty times
    context.set_forkserver_preload(["relightlab.training.run", "torch._dynamo", "pytest"])
    chance, cut_short = random.Random(0), 0

    def wait_for(pattern, process):
        known = set(out.glob(pattern))
        while not set(out.glob(pattern)) - known:
            assert process.is_alive()

    for kill in range(20):
        process = context.Process(target=begin_or_resume, args=(overrides, out))
        process.start()
        wait_for("checkpoints/step-*.pt", process)
        if kill % 2:
            wait_for("checkpoints/.step-*.partial", process)
        else:
            time.sleep(chance.uniform(0, 0.04))
        process.kill()
        process.join()
        cut_short += any(out.glob("checkpoints/.step-*.partial"))
    assert cut_short and not relightlab.Run(out).finished
    resumed = relightlab.resume(out)
    assert same_weights(resumed, unbroken)
    assert log(resumed) == log(unbroken)
    assert len(list(out.glob("checkpoints/*"))) == 2


def test_a_batch_made_between_two_uses_of_a_weight_changes_nothing(domes, tmp_path):
    meanwhile = []

    class Twice(Refiner):
        name, needs, gives = "twice", ("image",), {"image": 3}

        def build(self, inputs):
            self.mix = torch.nn.Conv2d(3, 3, 3, padding=1)

        def forward(self, layers):
            once = self.mix(layers["image"])
            with ThreadPoolExecutor(1) as thread:
                list(thread.map(gaussian_blur, meanwhile, [1.0]))  # as the thread that makes batches may
            return {"image": layers["image"] + self.mix(once)}

    overrides = [*domes, "model.refiner.type=twice", "train.precision=bfloat16", "eval.max_pairs=2"]
    options = {"file": "direct", "plugins": [offering(Twice)]}
    alone = smoke(overrides, tmp_path / "alone", **options)
    meanwhile.append(torch.ones(1, 1, 8, 8))
    assert same_weights(smoke(overrides, tmp_path / "disturbed", **options), alone)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_and_prints_the_command_that_resumes(domes, tmp_path, number, status):
    overrides, out = [*domes, "train.steps=40", "train.validations=1"], tmp_path / "my run"
    process = subprocess.Popen(
        [*COMMAND, "run", "ours_dssim", *QUICK, *overrides, "--preset", "smoke", "--out", out],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    while not (out / "metrics.jsonl").exists() or not (out / "metrics.jsonl").stat().st_size:
        assert process.poll() is None
        time.sleep(0.002)
    process.send_signal(number)
    message = process.communicate()[1]
    assert process.returncode == status and "Traceback" not in message
    step = log(relightlab.Run(out))[-1]["step"]
    assert f"saved up to step {step}. Continue with: relightlab resume '{out}'" in message
    assert step < 40 and (out / "checkpoints" / f"step-{step:09d}.pt").is_file()
    resumed, unbroken = relightlab.resume(out), smoke(overrides, tmp_path / "unbroken")
    assert same_weights(resumed, unbroken) and log(resumed) == log(unbroken)


def test_a_second_ctrl_c_does_not_wait(domes, tmp_path):
    def twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        smoke(domes, tmp_path / "run", plugins=[At(1, twice)])
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert not list(tmp_path.glob("run/checkpoints/*"))


def test_a_full_disk_leaves_the_last_checkpoint_usable(domes, trained, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill = At(3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1])))
    try:
        with pytest.raises(RelightError) as caught:
            smoke([*domes, "train.checkpoint_seconds=0"], tmp_path / "run", plugins=[fill])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    caught.match(r"File too large.*checkpoint of step 2 is whole.*relightlab resume")
    assert not list(tmp_path.glob("run/**/*.partial"))
    assert same_weights(relightlab.resume(tmp_path / "run"), trained)


@pytest.mark.parametrize(
    ("poison", "message"),
    [
        (lambda x: x * torch.inf, "The loss `mine` is (inf|nan) at step 4"),
        (lambda x: (0 * x).sqrt(), r"The gradient of the losses \(image,.* mine\) is not finite at step 4"),
    ],
)
@pytest.mark.parametrize(("checks", "kept"), [(1, "last good"), (4, "best")])
def test_what_is_not_finite_stops_the_run_and_good_weights_stay(
    domes, tmp_path, poison, message, checks, kept
):
    broken = []

    class Fragile(Loss):
        name = "fragile"

        def forward(self, prediction, target, mask):
            error = (prediction - target).abs().flatten(1).mean(1)
            return poison(error) if broken else error

    overrides = [*domes, "losses.mine.type=fragile", f"train.validations={checks}"]
    with pytest.raises(RelightError, match=rf"{message}\. The {kept} weights, of step \d, are kept"):
        smoke(overrides, tmp_path / "run", plugins=[offering(Fragile), At(3, lambda: broken.append(1))])
    model = relightlab.load(tmp_path / "run", plugins=[offering(Fragile)])
    assert model.relight(torch.rand(1, 3, 32, 32), torch.ones(3)).isfinite().all()


def exhaust_cpp_heap():
    raise RuntimeError("std::bad_alloc")  # what torch says when an object other than a tensor finds no room


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**60, dtype=torch.uint8), exhaust_cpp_heap])
def test_running_out_of_memory_names_the_setting(domes, tmp_path, allocate):
    class Greedy(Loss):
        name = "greedy"

        def forward(self, prediction, target, mask):
            return allocate()

    with pytest.raises(RelightError, match=r"Memory ran out.*train.batch_size \(now 2\).*train.accumulate"):
        smoke([*domes, "losses.mine.type=greedy"], tmp_path / "run", plugins=[offering(Greedy)])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_strangers_run_executes_nothing(domes, trained, tmp_path):
    def stop():
        raise KeyboardInterrupt

    out, sprung = tmp_path / "run", tmp_path / "sprung"
    with pytest.raises(KeyboardInterrupt):
        smoke(domes, out, plugins=[At(3, stop)])
    torch.save({"progress": Trap(sprung)}, out / "checkpoints" / "step-000000003.pt")
    assert same_weights(relightlab.resume(out), trained)
    torch.save(Trap(sprung), out / "model.safetensors")
    with pytest.raises(RelightError, match="is damaged"):
        relightlab.load(out)
    call = f"!!python/object/apply:os.mkdir [{json.dumps(str(sprung))}]"
    (out / "config.yaml").write_text(
        (out / "config.yaml").read_text().replace("method: ours", f"method: {call}")
    )
    with pytest.raises(RelightError, match=r"config\.yaml"):
        relightlab.load(out)
    assert not sprung.exists()


def test_no_value_from_the_environment_reaches_the_run_folder(domes, tmp_path):
    secrets = {
        name: f"secret-of-{name}" for name in ("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "SLURM_JOB_NAME", "USER")
    }
    subprocess.run(
        [*COMMAND, "run", "ours_dssim", *QUICK, *domes, "--preset", "smoke", "--out", tmp_path / "run"],
        env=os.environ | secrets | {"WANDB_MODE": "offline"},
        check=True,
    )
    files = [path for path in tmp_path.glob("run/**/*") if path.is_file()]
    assert any(path.suffix == ".wandb" for path in files)
    assert not [path for path in files if b"secret-of-" in path.read_bytes()]
