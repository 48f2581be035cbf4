"""Installation as users do it. The dependencies are borrowed from this environment, not installed again."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.package


def call(*arguments, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_a_shipped_experiment(source, domes, tmp_path):
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT, cwd=tmp_path)
        requirement, data = next((tmp_path / "dist").glob("*.whl")), []
    elif (ROOT / ".git").exists():
        requirement, data = f"git+{ROOT.as_uri()}", domes
    else:
        pytest.skip("not a git checkout")
    home = tmp_path / "environment"
    venv.create(home, with_pip=True)
    folders = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    scripts = Path(folders["scripts"])
    call(scripts / "pip", "install", "--no-deps", requirement, cwd=tmp_path)
    # Python does not follow .pth files in a folder that a .pth file adds, so the checkout stays hidden.
    Path(folders["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    code = "import relightlab, relightlab_heads as h; print(relightlab.__file__, h.__file__, sep='\\n')"
    assert all(
        Path(line).is_relative_to(home)
        for line in call(scripts / "python", "-c", code, cwd=tmp_path).splitlines()
    )
    arguments = ["run", "experiments/ours_dssim.yaml", *data, "--preset", "smoke", "--out", "run"]
    assert "Report: " in call(scripts / "relightlab", *arguments, cwd=tmp_path)
    assert json.loads((tmp_path / "run" / "results.json").read_text())["test"]["dssim"] < 0.5
