"""Runs that go by a name: `pretrained:NAME` from an installed plugin, and `hf://USER/REPO` from the Hub."""

import os
import re
from pathlib import Path

from relightlab.errors import RelightError, suggest
from relightlab.installed import shipped_folders

#: What relights photos where no run is named, and what makes the matte for every other run.
DEFAULT_RUN = "pretrained:portrait"
#: A Path has made one slash of the two.
_HUB = re.compile(r"hf:(?:[/\\]{1,2}|$)(.*)")
_RUN_FILES = [
    "run.json",
    "config.yaml",
    "model.safetensors",
    "results.json",
    "metrics.jsonl",
    "scores_*.csv",
    "samples_*",
]


def is_named(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("pretrained:") or bool(_HUB.fullmatch(os.fspath(path)))


def locate(path: str | os.PathLike[str]) -> Path:
    """The folder of a run that goes by a name. Any other path is returned as it is."""
    if not is_named(path):
        return Path(path)
    if hub := _HUB.fullmatch(text := os.fspath(path)):
        return _download(hub[1].replace("\\", "/").rstrip("/"))
    runs = {
        f"pretrained:{record.parent.name}": record.parent
        for folder in shipped_folders("pretrained")
        for record in folder.glob("*/run.json")
    }
    if text not in runs:
        raise RelightError(f"No installed plugin ships `{text}`. {suggest(text, runs)}")
    return runs[text]


def _download(name: str) -> Path:
    """Only a run's data files are fetched, never code. Without a connection, the Hub's cache serves."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    try:
        folder = Path(snapshot_download(repository, revision=revision or None, allow_patterns=_RUN_FILES))
    except Exception as error:  # the hub's client has no common base for its errors
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise RelightError(
            f"hf://{name} cannot be had ({cause}). Check that it reads hf://USER/REPO, and connect once."
        ) from error
    if not (folder / "run.json").is_file():
        raise RelightError(
            f"hf://{name} holds no run.json. Name a repository that holds a run folder's files."
        )
    return folder
