"""The run folder: it describes itself, can be moved, and loads without its data."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from re import sub
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors
from torch import Tensor

from relightlab.config.loading import Tree, read_yaml, yaml_text
from relightlab.errors import RelightError
from relightlab.files import read_json, replacing, write_json, write_text

FORMAT_VERSION = 1

_SECTIONS = ("data", "model", "losses", "train", "eval", "wandb")
_PACKAGES = ("relightlab", "torch", "numpy", "omegaconf")


class Run:
    """A run folder. `relightlab.run` returns one, and `Run(path)` opens one."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / "run.json").is_file():
            raise RelightError(
                f"{self.path} is not a run folder: it has no run.json. Give the folder that `run` printed."
            )
        #: Format version, seed, package versions, each component's package, and the data's fingerprints.
        self.record: dict[str, Any] = read_json(self.path / "run.json")
        version = self.record.get("format_version") if isinstance(self.record, dict) else None
        if not isinstance(version, int):
            raise RelightError(f"{self.path / 'run.json'} has no format_version. Restore it from a copy.")
        if version > FORMAT_VERSION:
            raise RelightError(
                f"{self.path} has format version {version}, and this relightlab reads up to {FORMAT_VERSION}. "
                "Upgrade relightlab."
            )

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @classmethod
    def create(cls, out: str | Path | None, config: Tree, record: dict[str, Any]) -> "Run":
        """Claim `out`, or a new folder under runs/, and write what describes the run."""
        path = Path(out) if out is not None else _new_folder(config["name"])
        check_free(path)
        path.mkdir(parents=True, exist_ok=True)
        try:
            (path / "checkpoints").mkdir()  # of two processes that found the folder empty, one fails here
        except FileExistsError as error:
            raise RelightError(f"Another run has just started in {path}. Choose another --out.") from error
        write_text(path / "config.yaml", yaml_text(config))
        versions = {"python": platform.python_version()} | {
            name: metadata.version(name) for name in _PACKAGES
        }
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        write_json(
            path / "run.json",
            {"format_version": FORMAT_VERSION, "started": started, "versions": versions, **record},
        )
        return cls(path)

    @property
    def config(self) -> Tree:
        """Every setting, resolved."""
        path = self.path / "config.yaml"
        config = read_yaml(path) if path.is_file() else {}
        sections = ("data", "eval") if self.record.get("outside") else _SECTIONS
        if not all(isinstance(config.get(section), dict) for section in sections):
            raise RelightError(f"{path} is missing or incomplete. Restore it from a copy.")
        return config

    @property
    def finished(self) -> bool:
        return (self.path / "results.json").is_file()

    @property
    def results(self) -> dict[str, Any]:
        """The scores under `val` and `test`, and how the training went under `training`."""
        if not self.finished:
            raise RelightError(
                f"{self.path} has not finished. Continue it with `relightlab resume {self.path}`."
            )
        return read_json(self.path / "results.json")

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def log(self) -> Path:
        return self.path / "metrics.jsonl"

    def save_weights(self, weights: Mapping[str, Tensor]) -> None:
        tensors = {name: value.detach().cpu().contiguous().clone() for name, value in weights.items()}
        with replacing(self.path / "model.safetensors") as scratch:
            scratch.write_bytes(save_tensors(tensors, {"format_version": str(FORMAT_VERSION)}))

    def weights(self) -> dict[str, Tensor]:
        path = self.path / "model.safetensors"
        if not path.is_file() and self.finished:
            raise RelightError(
                f"{path} is missing. Restore it, or delete results.json and resume from the last checkpoint."
            )
        if not path.is_file():
            raise RelightError(
                f"{self.path} has no weights yet. Continue it with `relightlab resume {self.path}`."
            )
        try:
            return load_tensors(path.read_bytes())
        except SafetensorError as error:
            raise RelightError(f"{path} is damaged ({error}). Restore it from a copy.") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise RelightError(
                f"Another process is training in {self.path}. Wait for it, or stop it."
            ) from error
        try:
            yield
        finally:
            lock.release()


def check_free(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        resume = f", or continue it with `relightlab resume {path}`" if (path / "run.json").exists() else ""
        raise RelightError(f"{path} already exists and is left as it is. Choose another --out{resume}.")


def _new_folder(name: str) -> Path:
    stem = f"{sub(r'[^A-Za-z0-9_-]+', '_', name)[:80]}-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("runs", stem if attempt == 1 else f"{stem}-{attempt}") for attempt in count(1))
    return next(path for path in candidates if not path.exists())
