"""Runs as their scores alone: one JSON Lines file for many, without weights, images or folders.

Each line is one run, with the format's version and a checksum, so files can be joined.
"""

import json
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from torch import Tensor

from relightlab.errors import RelightError
from relightlab.interfaces.settings.trees import Tree
from relightlab.runs.folder import FORMAT_VERSION, Run
from relightlab.runs.redacted import Redaction
from relightlab.utils.files import digest
from relightlab.utils.pretrained import folder_label

SUFFIX = ".jsonl"
SCORES_VERSION = 1
MAX_BYTES = 1 << 26
#: Of run.json, what only a model needs.
_OF_THE_MODEL = ("format_version", "appearance", "seen")


class PublishedRun(Run):
    """A line of such a file. Its `path` is the file's with its name after it, and is no folder."""

    def __init__(self, file: Path, stored: dict[str, Any]) -> None:
        name = f"{Path(stored['name']).name}@{stored['checksum'][:6]}"
        super().__init__(file / name, stored["record"] | {"format_version": FORMAT_VERSION})
        self._parts = {key: dict(stored[key].items()) for key in ("config", "results", "further_scores")}

    @property
    def config(self) -> Tree:
        return deepcopy(self._parts["config"])

    @property
    def finished(self) -> bool:
        return True

    @property
    def results(self) -> dict[str, Any]:
        return deepcopy(self._parts["results"])

    @property
    def further_scores(self) -> dict[str, Any]:
        return deepcopy(self._parts["further_scores"])

    def weights(self) -> dict[str, Tensor]:
        raise RelightError(f"{self.path.parent} holds only scores, and no weights or images. Train the row.")


def read_published(path: Path) -> list[Run]:
    if path.stat().st_size > MAX_BYTES:
        raise RelightError(f"{path} is past the limit of {MAX_BYTES >> 20} MB for a file of scores.")
    runs: list[Run] = []
    for number, text in enumerate(path.read_bytes().splitlines(), 1):
        try:
            runs += [PublishedRun(path, _checked(json.loads(text), path))] if text.strip() else []
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise RelightError(
                f"Line {number} of {path} is damaged, has been edited, or holds no scores. Give a file as "
                f"`compare -o FILE{SUFFIX}` wrote it."
            ) from error
    if not runs:
        raise RelightError(f"{path} is empty. Give a file that `compare -o FILE{SUFFIX}` wrote.")
    return runs


def _checked(line: dict[str, Any], path: Path) -> dict[str, Any]:
    if line["scores_version"] > SCORES_VERSION:
        raise RelightError(f"{path} has a later format than this relightlab reads. Upgrade relightlab.")
    if line["checksum"] != digest(line | {"checksum": None}):
        raise ValueError("checksum")
    return line


def published_text(runs: Sequence[Run]) -> str:
    lines, redaction = [], Redaction(runs)
    for run in runs:
        name = run.path.name.rpartition("@")[0] if isinstance(run, PublishedRun) else folder_label(run.path)
        line = {
            "scores_version": SCORES_VERSION,
            "name": redaction.text(name).replace("/", "-"),
            "checksum": None,
            "record": {key: one for key, one in redaction.record(run).items() if key not in _OF_THE_MODEL},
            "config": redaction.config(run),
            "results": redaction.results(run),
            "further_scores": {key: redaction.scores(one) for key, one in run.further_scores.items()},
        }
        lines.append(json.dumps(line | {"checksum": digest(line)}, ensure_ascii=False, separators=(",", ":")))
    return "".join(f"{line}\n" for line in lines)
