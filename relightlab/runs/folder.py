"""The run folder: it describes itself, can be moved, and loads without its data."""

import platform
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load as load_tensors
from safetensors.torch import save as save_tensors
from torch import Tensor

from relightlab.config.loading import Tree, read_stored
from relightlab.errors import RelightError
from relightlab.interfaces.settings.yaml_io import yaml_text
from relightlab.runs.migrations import upgrade_record, upgrade_results
from relightlab.utils.files import read_json, replacing, write_json, write_text
from relightlab.utils.pretrained import locate
from relightlab.utils.shell import command_line

FORMAT_VERSION = 2
_FURTHER, FURTHER_VERSION = "further_scores.json", 1
#: run.json, until the folder is whole. It shows that what lies beside it is ours, and holds no work.
_PENDING = ".run.json.pending"
_FIRST_FILES = re.compile(
    r"\.lock|\.?(config\.yaml|\.?run\.json(\.pending)?|results\.json|model\.safetensors|metrics\.jsonl"
    r"|report\.html|predictions\.npz|(scores|samples)_(val|test)\.(csv|json|png))"
)

_SECTIONS = ("data", "model", "losses", "train", "eval", "wandb")
_PACKAGES = ("relightlab", "torch", "numpy", "pydantic")


class Run:
    """A run folder. `relightlab.run` returns one, and `Run(path)` opens one.

    Args:
        path: The folder, `pretrained:NAME` or `hf://USER/REPO`.

    Example:
        >>> from relightlab import Run
        >>> run = Run("runs/ours")
        >>> run.finished, run.config["data"]["type"]
        (True, 'yale_b')
        >>> 0 < run.results["test"]["dssim"] < 1
        True
    """

    def __init__(self, path: str | Path, _record: dict[str, Any] | None = None) -> None:
        #: The folder.
        self.path = locate(path)
        #: Format version, seed, package versions, and provenance.
        self.record: dict[str, Any] = _record or self._read_record()
        with self._readable("run.json"):
            self.record = upgrade_record(
                self.record, self.path, lambda: self.config, lambda at: Run(at).record
            )

    def _read_record(self) -> dict[str, Any]:
        if not (self.path / "run.json").is_file():
            is_begun = self.path.is_dir() and _leftovers(self.path)
            fix = "Its start was cut off, so give the same `run` command again."
            raise RelightError(
                f"{self.path} is not a run folder: it has no run.json. "
                + (fix if is_begun else "Give the folder that `run` printed.")
            )
        record = read_json(self.path / "run.json")
        version = record.get("format_version") if isinstance(record, dict) else None
        if not isinstance(version, int):
            raise RelightError(f"{self.path / 'run.json'} has no format_version. Restore it from a copy.")
        if version > FORMAT_VERSION:
            raise RelightError(
                f"{self.path} has format version {version}, and this relightlab reads up to {FORMAT_VERSION}. "
                "Upgrade relightlab."
            )
        return record

    @contextmanager
    def _readable(self, name: str) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise RelightError(
                f"{name} or config.yaml in {self.path} is damaged ({error!r}). Restore it from a copy."
            ) from error

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @classmethod
    @contextmanager
    def creating(cls, out: str | Path | None, config: Tree, record: dict[str, Any]) -> Iterator["Run"]:
        """Claim `out`, or a new folder under runs/. It is a run once the block has ended, and free until then."""
        path = Path(out) if out is not None else _new_folder(config["name"])
        check_free(path)
        path.mkdir(parents=True, exist_ok=True)
        versions = {"python": platform.python_version()} | {
            name: metadata.version(name) for name in _PACKAGES
        }
        started = datetime.now().astimezone().isoformat(timespec="seconds")
        own = {"format_version": FORMAT_VERSION, "id": secrets.token_hex(8), "started": started}
        run = cls(path, record | own | {"versions": versions})
        with run.locked():
            check_free(path)  # another process may have been quicker
            write_json(path / _PENDING, run.record)
            for leftover in set(_leftovers(path)) - {path / ".lock", path / _PENDING}:
                leftover.unlink()
            run.save_config(config)
            yield run
            (path / _PENDING).replace(path / "run.json")

    def save_config(self, config: Tree) -> None:
        write_text(self.path / "config.yaml", yaml_text(config))

    @property
    def started(self) -> datetime:
        return datetime.fromisoformat(self.record["started"])

    @property
    def config(self) -> Tree:
        """Every setting, resolved."""
        path = self.path / "config.yaml"
        config = read_stored(path) if path.is_file() else {}
        sections = ("data", "eval") if self.record.get("outside") else _SECTIONS
        if not all(isinstance(config.get(section), dict) for section in sections):
            raise RelightError(f"{path} is missing or incomplete. Restore it from a copy.")
        return config

    @property
    def finished(self) -> bool:
        """Whether it has its results."""
        return (self.path / "results.json").is_file()

    @property
    def results(self) -> dict[str, Any]:
        """The scores under `val` and `test`, and how the training went under `training`."""
        if not self.finished:
            raise RelightError(
                f"{self.path} has not finished. Continue it with `{resume_command(self.path)}`."
            )
        results = read_json(self.path / "results.json")
        with self._readable("results.json"):
            return upgrade_results(results, self.record)

    @property
    def further_scores(self) -> dict[str, Any]:
        """Its scores on what a sweep's `score_on` names, by those names."""
        path = self.path / _FURTHER
        if not path.is_file():
            return {}
        stored = read_json(path)
        with self._readable(_FURTHER):
            if stored["format_version"] > FURTHER_VERSION:
                raise RelightError(
                    f"{path} has a later format than this relightlab reads. Upgrade relightlab."
                )
            return dict(stored["scores"].items())

    def save_further_scores(self, scores: dict[str, Any]) -> None:
        write_json(self.path / _FURTHER, {"format_version": FURTHER_VERSION, "scores": scores})

    @property
    def report(self) -> Path:
        """The path of its HTML report."""
        return self.path / "report.html"

    @property
    def log(self) -> Path:
        """The path of its log, which has one JSON object a line."""
        return self.path / "metrics.jsonl"

    def save_weights(self, weights: Mapping[str, Tensor]) -> None:
        tensors = {name: value.detach().cpu().contiguous().clone() for name, value in weights.items()}
        with replacing(self.path / "model.safetensors") as scratch:
            scratch.write_bytes(save_tensors(tensors, {"format_version": str(FORMAT_VERSION)}))

    def weights(self) -> dict[str, Tensor]:
        """The best weights, as a model's state dict."""
        path = self.path / "model.safetensors"
        if not path.is_file() and self.finished:
            raise RelightError(
                f"{path} is missing. Restore it, or delete results.json and resume from the last checkpoint."
            )
        if not path.is_file():
            raise RelightError(
                f"{self.path} has no weights yet. Continue it with `{resume_command(self.path)}`."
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


def resume_command(path: Path) -> str:
    return command_line("relightlab", "resume", path)


def check_free(path: Path) -> None:
    if path.exists() and (not path.is_dir() or (any(path.iterdir()) and not _leftovers(path))):
        resume = f", or continue it with `{resume_command(path)}`" if (path / "run.json").exists() else ""
        raise RelightError(f"{path} already exists and is left as it is. Choose another --out{resume}.")


def _leftovers(path: Path) -> list[Path]:
    """List the folder's files if they are only what a killed `Run.creating` left there, and else nothing."""
    names = {re.sub(r"(\.[0-9a-f]{8})?\.partial$", "", entry.name) for entry in path.iterdir()}
    is_ours = _PENDING in names or names <= {".lock", f".{_PENDING}"}
    if is_ours and "run.json" not in names and all(map(_FIRST_FILES.fullmatch, names)):
        return list(path.iterdir())
    return []


def _new_folder(name: str) -> Path:
    stem = f"{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:80]}-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("runs", stem if attempt == 1 else f"{stem}-{attempt}") for attempt in count(1))
    return next(path for path in candidates if not path.exists())
