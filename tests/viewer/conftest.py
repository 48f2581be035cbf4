import pytest
from viewer_support import DomePlugin, face, without_weights

from relightlab.viewer.runs import open_runs


@pytest.fixture(scope="session")
def portrait_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "face.png"
    face().save(path)
    return path


@pytest.fixture(scope="session")
def runs(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "2026-01-01"
    dome = without_weights(trained, folder, "dome", {"renderer": {"type": "dome"}})
    return open_runs([dome, trained], [DomePlugin()])
