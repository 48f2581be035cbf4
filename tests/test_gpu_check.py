"""`nox -s gpu`, as far as it runs without one."""

import re
import subprocess
import sys

import gpu_check
import pytest

from relightlab.utils.distributed import current_processes


@pytest.mark.slow
def test_the_dry_run_passes_its_checks_and_prints_the_tables():
    result = subprocess.run([sys.executable, gpu_check.__file__, "--dry-run"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"\| passed +\|", result.stdout)) == 3
    _, name, ours, plain, ratio, *idle, _ = map(str.strip, result.stdout.splitlines()[-1].split("|"))
    assert name == "`ours_dssim`, `smoke`" and [share[-1] for share in idle] == ["%", "%"]
    assert float(ratio.split(",")[0]) == pytest.approx(float(ours) / float(plain), rel=0.1, abs=0.01)


@pytest.mark.skipif(current_processes().device.type != "cpu", reason="there is a GPU")
def test_without_a_gpu_it_fails_in_one_line(monkeypatch):
    monkeypatch.setattr("sys.argv", ["gpu_check.py"])
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(SystemExit, match=r"^Torch finds no GPU here\..*--dry-run$"):
        gpu_check.main()


def test_kernels_that_overlap_count_once():
    assert gpu_check.covered([(6, 7), (0, 3), (1, 2), (2, 4)]) == 5
