"""metrics.jsonl: one JSON object a line, with `step` and the same keys that W&B gets."""

import json
import math
from collections import defaultdict
from typing import Any

from relightlab.interfaces.hooks import hookimpl
from relightlab.runs.folder import Run


def score_keys(split: str, scores: dict[str, Any], final: bool) -> dict[str, float]:
    """`check/NAME` during training, on a part of validation; `val/NAME` and `test/NAME` for the final scores."""
    numbers = {name: value for name, value in scores.items() if isinstance(value, int | float)}
    return {f"{split if final else 'check'}/{name}": value for name, value in numbers.items()}


class LocalLog:
    @hookimpl
    def relightlab_step(self, run: Run, step: int, values: dict[str, float]) -> None:
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
        with run.log.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **finite}) + "\n")

    @hookimpl
    def relightlab_evaluation(
        self, run: Run, step: int, split: str, scores: dict[str, Any], final: bool
    ) -> None:
        self.relightlab_step(run, step, score_keys(split, scores, final))


def log_length(run: Run) -> int:
    return run.log.stat().st_size


def truncate_log(run: Run, length: int) -> None:
    """Drop what was logged after a checkpoint, since resuming logs it again."""
    with run.log.open("ab") as file:
        file.truncate(min(length, file.tell()))


def read_curves(run: Run) -> dict[str, list[tuple[float, float]]]:
    """(step, value) for every key that was logged during training, the checks on validation first."""
    curves = defaultdict(list)
    with run.log.open("rb") as file:
        for entry in map(json.loads, file):
            for name, value in entry.items():
                if value is not None and name != "step" and not name.startswith(("val/", "test/")):
                    curves[name].append((entry["step"], value))
    return dict(sorted(curves.items(), key=lambda item: not item[0].startswith("check/")))
