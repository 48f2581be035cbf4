import os
from pathlib import Path

import pytest

os.environ["WANDB_MODE"] = "disabled"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The tests are small, and threads that share a core stall one another. Torch reads this when it is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The tests start many processes, and each would compile the same modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def three_threads():
    """For a test that something leaves torch's thread count alone, on which a run's last digits depend."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 3


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELIGHTLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RELIGHTLAB_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set RELIGHTLAB_TEST_DATA (see docs/extending/development.md)")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def domes(tmp_path_factory):
    """Overrides for a small synthetic data set in Yale's layout. Tests must not change its files."""
    from support import write_yale

    return ["data.type=yale_b", f"data.root={write_yale(tmp_path_factory.mktemp('domes'))}"]


@pytest.fixture(scope="session")
def trained(domes, tmp_path_factory):
    """A finished smoke run of the physics-guided model. Tests must not change it."""
    import relightlab

    return relightlab.run("ours_dssim", domes, preset="smoke", out=tmp_path_factory.mktemp("trained"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process: `status, out, err = cli("list")`."""
    from relightlab.cli import main

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["relightlab", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (code or 0, out, err)

    return call
