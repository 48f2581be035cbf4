"""Rows of finished runs, such as the shipped ones: each is scored by the sweep's settings, as a copy."""

from pathlib import Path
from typing import Any

from relightlab.api import evaluate
from relightlab.config.schema import Experiment
from relightlab.data.fingerprints import same_data
from relightlab.data.splits import Splits
from relightlab.evaluation.reopening import scoring_settings
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree, first_differences, without_paths
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import Run
from relightlab.runs.provenance import describe_ancestor


def scoring_tree(settings: Experiment) -> Tree:
    """All that decides the scores of given weights."""
    return {"data": plain(settings.data), "eval": plain(settings.eval) | {"splits": None}}


def scoring_overrides(run: Run, settings: Experiment) -> list[Any]:
    """What `evaluate` needs to score the run by these settings, whatever its own are. It is plain data."""
    tree = scoring_tree(settings)
    del tree["eval"]["splits"]
    tree["eval"]["metrics"] = dict.fromkeys(run.config["eval"]["metrics"]) | tree["eval"]["metrics"]
    return [tree]


def score_copy(stored: Run, settings: Experiment, split: str, out: Path, plugins: list[Plugin]) -> Run:
    overrides: list[Any] = [*scoring_overrides(stored, settings), {"name": settings.name}]
    evaluate(stored, overrides, split=split, out=out, plugins=plugins)
    return Run(out)


def stale_copy(
    copy: Run, stored: Run, settings: Experiment, data: Splits, split: str, registry: Registry
) -> str:
    """As `stale_reason`."""
    then = scoring_settings(copy, {}, registry)
    if changes := first_differences(*(without_paths(scoring_tree(one)) for one in (then, settings))):
        return f"was scored with other settings ({changes})"
    if split not in copy.record["data"] or not same_data(copy.record["data"][split], data.describe(split)):
        return f"was scored on other data than the {split} split holds"
    ours, theirs = ((describe_ancestor("model.all", one.path) or {}).get("weights") for one in (copy, stored))
    return "" if ours == theirs else f"has other weights than {stored.path}"
