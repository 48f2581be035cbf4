"""Checkpoints: all that a run needs to go on as if it had never stopped. The newest two are kept."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from relightlab.console import say
from relightlab.files import replacing
from relightlab.runs.folder import FORMAT_VERSION, Run

_KEPT = 2


def save_checkpoint(run: Run, step: int, state: dict[str, Any]) -> None:
    (run.path / "checkpoints").mkdir(exist_ok=True)
    content = io.BytesIO()  # writing to a file, torch hides a full disk behind an error of its own
    torch.save({"format_version": FORMAT_VERSION, **state}, content)
    with replacing(run.path / "checkpoints" / f"step-{step:09d}.pt") as scratch:
        scratch.write_bytes(content.getbuffer())
    remains = [path for left in (".step-*.partial", "step-*.damaged") for path in scratch.parent.glob(left)]
    for old in _newest_first(run)[_KEPT:] + remains:
        old.unlink()


def load_checkpoint(run: Run) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, read as tensors and numbers only."""
    for path in _newest_first(run):
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:  # torch.load does not compare checksums
                    raise zipfile.BadZipFile("wrong checksum")
            return torch.load(path, map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError):
            say(f"{path} is damaged; going back to what came before it.")
            path.replace(path.with_suffix(".damaged"))
    return None


def _newest_first(run: Run) -> list[Path]:
    return sorted((run.path / "checkpoints").glob("step-*.pt"), reverse=True)
