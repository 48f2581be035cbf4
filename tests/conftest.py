import os
from pathlib import Path

import pytest

os.environ["WANDB_MODE"] = "disabled"
os.environ["WANDB_ERROR_REPORTING"] = "false"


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
        pytest.skip("needs real data: set RELIGHTLAB_TEST_DATA (see docs/development.md)")
    return Path(folder).resolve()
