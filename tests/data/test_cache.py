import gc
import os
import resource
import subprocess

import pytest
import torch
from support import COMMAND, write_yale

from relightlab.data.splits import Splits
from relightlab_datasets.yale import YaleB


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("RELIGHTLAB_CACHE", str(tmp_path / "cache"))
    return lambda: set((tmp_path / "cache").rglob("*.safetensors"))


@pytest.fixture
def root(tmp_path):
    return write_yale(tmp_path / "data")


def entry(root, size=32):
    return Splits(YaleB(YaleB.Config(root=root, size=size)))["test"][0]


def test_zeros_inside_a_file_are_noticed(root, files):
    first = entry(root)
    images, stat = first.frames().images.clone(), first.path.stat()
    with first.path.open("r+b") as file:
        file.seek(stat.st_size - 20_000)
        file.write(bytes(8192))
    os.utime(first.path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert torch.equal(entry(root).frames().images, images)


def test_only_content_makes_a_new_file(root, files, tmp_path):
    first = entry(root)
    for path in first.capture.files:
        path.chmod(0o400)
    moved = root.rename(tmp_path / "moved")
    frame = entry(moved).capture.files[0]
    assert files() == {first.path}
    stat = frame.stat()
    frame.chmod(0o600)
    frame.write_bytes(frame.read_bytes()[:-9000] + bytes(9000))
    os.utime(frame, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # as `cp -p` does
    assert not torch.equal(entry(moved).frames().images, first.frames().images)


def test_the_files_used_longest_ago_go_first_and_none_in_use(root, files, monkeypatch):
    held = entry(root, 30)
    oldest, newer = entry(root, 31).path, entry(root, 32).path
    assert entry(root, 31).path == oldest  # which is now the newer
    gc.collect()
    monkeypatch.setenv("RELIGHTLAB_CACHE_GB", str(3.5 * newer.stat().st_size / 1e9))
    assert {entry(root, 33).path, held.path, oldest} == files()


def test_the_command_clears_what_is_ours_and_idle(root, files, cli, tmp_path):
    held, _ = entry(root), entry(root, 40).path
    (theirs := tmp_path / "cache" / "captures" / "notes.safetensors").touch()
    assert "0.2 MB, of which 0.1 MB is in use" in cli("cache")[1]
    subprocess.run([*COMMAND, "cache", "--clear"], check=True, capture_output=True)
    assert files() == {held.path, theirs}
    del held
    assert cli("cache", "--clear")[0] == 0 and files() == {theirs}


def test_a_full_disk_is_one_error(root, files, cli):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        status, _, error = cli(
            "run", "copy_input", "data.type=yale_b", f"data.root={root}", "--preset", "smoke"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert status == 1 and "RELIGHTLAB_CACHE to another folder" in error and not files()
