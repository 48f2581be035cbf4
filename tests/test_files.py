"""Writers that meet, SIGTERM, and a full disk."""

import logging
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import torch

from relightlab.capture.writing import write_capture
from relightlab.data import Frames
from relightlab.utils.files import replacing, write_text


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_writer_that_fails_leaves_nothing_in_the_file_of_one_that_succeeds(tmp_path):
    path = tmp_path / "out.mp4"
    with replacing(path) as first:
        first.write_text("whole")
        with pytest.raises(KeyError), replacing(path) as second:
            second.write_text("a part")
            raise KeyError
    assert path.read_text() == "whole" and list(tmp_path.iterdir()) == [path]


def test_the_longest_name_can_be_written(tmp_path):
    write_text(tmp_path / ("a" * 255), "text")
    assert (tmp_path / ("a" * 255)).read_text() == "text"


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"too large: '.*\btable\.csv'$"), room_for(2):
        write_text(tmp_path / "table.csv", "text")


WRITER = """
with replacing(Path("out.mp4")) as scratch:
    scratch.write_text("a part")
    signal.raise_signal(signal.SIGTERM)
"""
COMMAND = """
@app.command()
def unpack():
    with tempfile.TemporaryDirectory(dir="."):
        signal.raise_signal(signal.SIGTERM)
sys.argv[1:] = ["unpack"]
main()
"""
IMPORTS = """
import signal, sys, tempfile
from pathlib import Path
from relightlab.cli import app, main
from relightlab.utils.files import replacing
"""


@pytest.mark.parametrize("program", [WRITER, COMMAND], ids=["library", "command"])
def test_sigterm_leaves_no_temporary_file(tmp_path, program):
    result = subprocess.run([sys.executable, "-c", IMPORTS + program], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (143, b"", [])


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_programs_own_handling_of_sigterm_stays(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    write_text(tmp_path / "a", "text")
    assert signal.signal(signal.SIGTERM, before) == handler


def test_a_library_that_cannot_write_its_log_prints_no_traceback(cli, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(logging, "raiseExceptions", True)
    cli("--help")
    with closing(logging.StreamHandler()) as handler, (tmp_path / "debug.log").open("w") as file:
        handler.setStream(file)
        with room_for(0):
            handler.emit(logging.makeLogRecord({"msg": "as W&B logs"}))
    assert capsys.readouterr().err == ""


def test_a_full_disk_under_a_captures_tensors_is_an_os_error(tmp_path):
    frames = Frames(
        images=torch.ones(1, 3, 2, 2),
        lights=torch.ones(1, 3),
        names=["a"],
        truth={"large": torch.ones(10_000)},
    )
    with pytest.raises(OSError, match="too large"), room_for(5000):
        write_capture(frames, tmp_path / "capture")
