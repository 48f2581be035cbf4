import json
import os
import subprocess
import sys

import pytest
from support import command, write_yale

import relightlab

HALF_LAMBERT = """
from dataclasses import dataclass

import torch
from relightlab import Layers, Renderer, hookimpl


class HalfLambert(Renderer):
    name = "half_lambert"
    needs = ("albedo", "normals", "target_light")
    gives = {"shading": 1, "diffuse": 3, "image": 3}

    @dataclass
    class Config:
        power: float = 2.0

    def forward(self, layers: Layers) -> Layers:
        cosine = torch.einsum("bchw,bc->bhw", layers["normals"], layers["target_light"])
        shading = (0.5 + 0.5 * cosine[:, None]).clamp(min=0) ** self.config.power
        diffuse = layers["albedo"] * shading
        return {"shading": shading, "diffuse": diffuse, "image": diffuse}


@hookimpl
def relightlab_components():
    return [HalfLambert]
"""


def test_run_prints_the_scores_and_the_report(domes, tmp_path):
    done = command("run", "experiments/ours_dssim.yaml", *domes, "--preset", "smoke", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    header, _, test, report = done.stdout.splitlines()
    path = tmp_path / report.removeprefix("Report: ")
    results = json.loads((path.parent / "results.json").read_text())
    assert dict(zip(header.split(), test.split(), strict=True))["dssim"] == f"{results['test']['dssim']:.4f}"
    assert path.is_file()


def test_help_does_not_load_torch():
    code = "import sys, relightlab.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_eval_prints_one_object_and_leaves_the_run_alone(cli, trained):
    before = {path: path.stat().st_mtime_ns for path in trained.path.rglob("*")}
    status, out, _ = cli("eval", trained.path, "--json")
    assert status == 0
    assert json.loads(out)["l1"] == pytest.approx(trained.results["test"]["l1"], abs=1e-6)
    everyone = json.loads(
        cli("eval", trained.path, "eval.max_pairs=null", "data.size=48", "--split", "all", "--json")[1]
    )
    assert everyone["pairs"] == 4 * 9 * 4
    assert everyone["protocol"]["size"] == [48, 48]
    assert everyone["seen_in_training"] == ["yaleB01", "yaleB02"]
    assert {path: path.stat().st_mtime_ns for path in trained.path.rglob("*")} == before


def test_out_never_overwrites(cli, domes, trained):
    weights = (trained.path / "model.safetensors").read_bytes()
    status, _, err = cli("run", "ours_dssim", *domes, "seed=1", "--preset", "smoke", "--out", trained.path)
    assert status == 1 and "already exists" in err
    assert (trained.path / "model.safetensors").read_bytes() == weights


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.root=/no/such/folder", "/no/such/folder, which is not a folder"),
        ("losses.albedo.layer=albdo", "Did you mean `albedo`"),
        ("losses.albedo.target=depth", "no guidance for `depth`"),
        ("losses.shading.target=normals", "layers of one shape"),
        ("model.refiner=null", "`losses.visibility` needs the layer `visibility`"),
        ("train.select=dsim", "Did you mean `dssim`"),
        ("eval.mask=face_mask", "no guidance for `face_mask`"),
    ],
)
def test_mistakes_are_named_before_a_run_exists(cli, domes, tmp_path, override, message):
    status, out, err = cli(
        "run", "ours_dssim", *domes, override, "--preset", "smoke", "--out", tmp_path / "run"
    )
    assert (status, out) == (1, "")
    assert message in err
    assert not (tmp_path / "run").exists()


def test_an_unreadable_test_image_is_named_before_training(tmp_path):
    frame = write_yale(tmp_path / "data") / "yaleB09" / "yaleB09_P00A+035E+15.pgm"
    frame.write_bytes(frame.read_bytes()[:9000])
    done = command(
        "run", "ours_dssim", "data.type=yale_b", "data.root=data", "--preset", "smoke", cwd=tmp_path
    )
    assert done.returncode == 1
    assert frame.name in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "runs").exists()


def test_a_plugin_file_trains_and_is_asked_for_later(cli, domes, tmp_path):
    plugin, out = tmp_path / "torch.py", tmp_path / "run"  # its name must not hide a module
    plugin.write_text(HALF_LAMBERT)
    overrides = [*domes, "model.renderer.type=half_lambert", "model.renderer.power=1.5"]
    assert cli("run", "ours_dssim", *overrides, "--preset", "smoke", "--out", out, "--plugin", plugin)[0] == 0
    assert cli("eval", out, "--plugin", plugin)[0] == 0
    status, _, err = cli("eval", out)
    assert status == 1 and "no renderer named `half_lambert`" in err
    assert "plugin file torch.py. Pass that again with --plugin" in err
    plugin.write_text(HALF_LAMBERT.replace("0.5 + 0.5", "0.2 + 0.8"))
    assert "results may differ" in cli("eval", out, "--plugin", plugin)[2]
    plugin.write_text(HALF_LAMBERT.replace('"albedo", "normals"', '"normals"'))
    assert "Add it to its `needs`" in cli("eval", out, "--plugin", plugin)[2]
    plugin.write_text(HALF_LAMBERT.replace("def forward", "def froward"))
    assert "half_lambert needs a method forward()" in cli("eval", out, "--plugin", plugin)[2]
    assert "power" in cli("list", "half_lambert", "--plugin", plugin)[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import torch", "import absent", "import: ModuleNotFoundError: No module named 'absent' (line 4)"),
        ("relightlab_components", "relightlab_component", "wrong hook"),
        ('"half_lambert"', '"lambertian"', "Both relightlab "),
        ("[HalfLambert]", "[int]", "derive from"),
        ("@hookimpl", "", "has no hook"),
        ("[HalfLambert]", "HalfLambert", "list of classes"),
        ('("albedo", "normals", "target_light")', '("albedo")', "add a comma"),
        ("@hookimpl", "def relightlab_step(): ...\n@hookimpl", "relightlab_step(), which is never called"),
        ("@hookimpl", "@hookimpl\ndef relightlab_step(stap): ...\n@hookimpl", "stap"),
        ("[HalfLambert]", "[HalfLambrt]", "fails in relightlab_components(): NameError"),
        ("needs =", 'optional = "shading"\n    needs =', "`optional` must be a tuple"),
        ('{"shading": 1, "diffuse": 3, "image": 3}', '("image",)', "`gives` must map"),
        ("needs =", 'presets = {"smok": {}}\n    needs =', "Did you mean `smoke`"),
        ("@dataclass", "", "put @dataclass"),
        ("power: float", "power", "give Config.power a type"),
    ],
)
def test_a_faulty_plugin_file_is_named(cli, tmp_path, old, new, message):
    (tmp_path / "mine.py").write_text(HALF_LAMBERT.replace(old, new))
    status, _, err = cli("list", "--plugin", tmp_path / "mine.py")
    assert status == 1 and message in err


def test_a_broken_installed_plugin_leaves_the_others_working(cli, tmp_path, monkeypatch):
    info = tmp_path / "broken-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[relightlab]\nbroken = absent_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    status, out, err = cli("list", "renderer")
    assert status == 0 and "lambertian" in out and "dssim" not in out
    assert "absent_module (broken 1.0)" in err


NOISE = """
import os
import torch
from relightlab import Capture, Dataset, Frames, hookimpl


class Noise(Dataset):
    name = "noise"
    uses_processes = True

    def captures(self):
        return [Capture(f"s{i}", f"s{i}", version="1") for i in range(30)]

    def load(self, capture):
        return Frames(torch.rand(3, 3, 32, 32), torch.eye(3), [f"{os.getpid()}-{i}" for i in range(3)])


@hookimpl
def relightlab_components():
    return [Noise]
"""


def test_a_plugin_files_data_set_loads_in_worker_processes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    (tmp_path / "noise.py").write_text(NOISE)
    options = ["--preset", "smoke", "--out", tmp_path / "run", "--plugin", tmp_path / "noise.py"]
    assert cli("run", "copy_input", "data.type=noise", *options)[0] == 0
    assert f",{os.getpid()}-" not in (tmp_path / "run" / "scores_test.csv").read_text()


def test_public_names_and_submodules_load_on_first_use():
    code = (
        "import relightlab as r; r.data.Frames, r.physics.lambert, [getattr(r, name) for name in r.__all__]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert {"run", "Encoder", "RelightError"} <= set(relightlab.__all__) <= set(dir(relightlab))
    assert "data" not in relightlab.__all__ and not hasattr(relightlab, "nothing")
