"""From the command's arguments to the runs that the page shows."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from relightlab.api import load
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.model import Model
from relightlab.registry import Plugin
from relightlab.reporting.comparison.discovery import find_runs
from relightlab.runs.folder import Run
from relightlab.utils.pretrained import locate

MAX_RUNS = 12


def open_runs(
    paths: Iterable[str | os.PathLike[str]], plugins: Sequence[Plugin], overrides: Sequence[str] = ()
) -> list[tuple[Run, Model]]:
    """Load the runs at `paths`. Of a folder of runs, take the finished ones that can relight a photo.

    An override of an inference setting goes to the runs that have it. Any other, such as `photo.*`, goes to all.
    """
    folders = [locate(path) for path in paths]
    named = {folder.resolve() for folder in folders}
    found: dict[Path, Run] = {}
    for path in folders:
        runs = [Run(path)] if (path / "run.json").is_file() else find_runs([path])[0]
        found |= {run.path.resolve(): run for run in runs}
    opened = []
    for place, run in found.items():
        model = None if run.record.get("outside") else load(run, plugins=plugins)
        if model is None or model.is_oracle:
            cause = f"{run.path} is {'an oracle' if model else 'an outside method'}, which cannot relight a photo."
            if place in named:
                raise RelightError(f"{cause} Leave it out.")
            say(f"{cause} It is left out.")
        else:
            opened.append((run, model))
        if len(opened) > MAX_RUNS:
            raise RelightError(f"The page shows at most {MAX_RUNS} runs. Name those that you want.")
    if not opened:
        raise RelightError("None of these runs can relight a photo. Give a trained model's folder.")
    for_all = [one for one in overrides if not any(_has_setting(model, one) for _, model in opened)]
    for index, (run, model) in enumerate(opened):
        if own := [one for one in overrides if _has_setting(model, one)] + for_all:
            opened[index] = run, load(run, own, plugins=plugins)
    return opened


def _has_setting(model: Model, override: str) -> bool:
    return override.partition("=")[0] in model.inference
