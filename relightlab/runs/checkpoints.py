"""Checkpoints: all that a run needs to go on as if it had never stopped. The newest two are kept.

They leave out frozen weights. Those lie in model.safetensors and, until there is one, in frozen-STAGE.pt.
"""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.runs.folder import FORMAT_VERSION, Run
from relightlab.runs.migrations import upgrade_checkpoint
from relightlab.utils.files import replacing

_KEPT = 2
_WEIGHTS = ("model", "average", "best")


def save_checkpoint(run: Run, state: dict[str, Any], frozen: dict[str, Tensor]) -> None:
    """Save a checkpoint and delete older ones. `frozen` holds the frozen weights as the stage began with them."""
    folder = run.path / "checkpoints"
    folder.mkdir(exist_ok=True)
    fixed = [name for name, weight in frozen.items() if torch.equal(weight, state["model"][name].cpu())]
    is_published = (run.path / "model.safetensors").is_file()
    if fixed and not is_published and not _frozen_file(run, state).is_file():
        _write(_frozen_file(run, state), frozen)
    trained = {
        key: {name: value for name, value in state[key].items() if name not in fixed} for key in _WEIGHTS
    }
    content = state | trained | {"format_version": FORMAT_VERSION, "frozen": fixed}
    _write(folder / f"step-{state['progress']['step']:09d}.pt", content)
    patterns = [".*.partial", "step-*.damaged", *["frozen-*.pt"] * is_published]
    for old in _newest_first(run)[_KEPT:] + [path for pattern in patterns for path in folder.glob(pattern)]:
        old.unlink()


def load_checkpoint(run: Run) -> dict[str, Any] | None:
    """Load the newest checkpoint that is whole, and set damaged ones aside."""
    for path in _newest_first(run):
        try:
            state = upgrade_checkpoint(_read(path))
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError):
            say(f"{path} is damaged; going back to what came before it.")
            path.replace(path.with_suffix(".damaged"))
            continue
        if state["frozen"]:
            frozen = _frozen_weights(run, state)
            state |= {key: state[key] and frozen | state[key] for key in _WEIGHTS}
        return state
    return None


def _frozen_weights(run: Run, state: dict[str, Any]) -> dict[str, Tensor]:
    file = _frozen_file(run, state)
    try:
        weights = _read(file) if file.is_file() else run.weights()
        return {name: weights[name] for name in state["frozen"]}
    except (zipfile.BadZipFile, RelightError, KeyError) as error:
        raise RelightError(
            f"The frozen weights of {run.path} are missing or damaged. Restore model.safetensors or "
            f"checkpoints/{file.name}, or remove checkpoints/ to train from the start."
        ) from error


def _write(path: Path, state: dict[str, Any]) -> None:
    content = io.BytesIO()  # writing to a file, torch hides a full disk behind an error of its own
    torch.save(state, content)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _read(path: Path) -> dict[str, Any]:
    """Read a file as tensors and numbers only, so that it cannot run code."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:  # torch.load does not compare checksums
            raise zipfile.BadZipFile("wrong checksum")
    return torch.load(path, map_location="cpu", weights_only=True)


def _frozen_file(run: Run, state: dict[str, Any]) -> Path:
    return run.path / "checkpoints" / f"frozen-{state['progress']['stage']}.pt"


def _newest_first(run: Run) -> list[Path]:
    return sorted((run.path / "checkpoints").glob("step-*.pt"), reverse=True)
