"""A kill at any moment of a run's start leaves a folder that `run` or `resume` takes."""

import itertools
import shutil
from pathlib import Path

import pytest
from support import FIXTURES

import relightlab
from relightlab import RelightError, Run

RELEASED = FIXTURES / "stopped_v1"


def test_every_moment_of_the_start_can_be_continued(tmp_path, monkeypatch):
    moments, count, replace = [], itertools.count(), Path.replace

    def copy_first(source, target):
        moments.append(shutil.copytree(tmp_path / "run", tmp_path / str(next(count))))
        return replace(source, target)

    config = Run(RELEASED).config
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_first)
        with Run.creating(tmp_path / "run", config, {}):
            pass
    assert len(moments) == 3
    for folder in moments:
        with pytest.raises(RelightError, match="same `run` command again"):
            relightlab.resume(folder)
        with Run.creating(folder, config, {}):
            pass
        assert Run(folder).config == config


@pytest.mark.parametrize("name", ["config.yaml", "model.safetensors", "notes.txt"])
def test_a_users_own_file_is_no_leftover(tmp_path, name):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(RelightError, match="already exists"):
        relightlab.run("copy_input", out=tmp_path, preset="smoke")
    assert (tmp_path / name).read_text() == "mine"
