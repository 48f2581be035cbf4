"""Misspelt names where a schema takes any name. They would change nothing, so that an ablation equals its baseline."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from relightlab.config.merging import subtree
from relightlab.config.stages import stages_in
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.settings.expressions import Expression, leaves
from relightlab.interfaces.settings.trees import Tree

_GROUPS = {"losses": "loss", "eval.metrics": "metric", "train.sources": "source", "stages": "stage"}


def refuse_unknown_names(trees: Sequence[Tree], loss_types: Collection[str]) -> None:
    """What one of the trees drops or changes must be defined in one of them, under any preset and in any stage."""
    for group, noun in _GROUPS.items():
        entries = [entry for tree in trees for entry in _entries(tree, group)]
        needs_type = noun in ("loss", "metric")
        known = {name for name, value in entries if _defines(value, needs_type)}
        for name, value in entries:
            # A sweep may drop a metric from all its rows, though only some have it.
            is_spelt_right = noun == "metric" and value is None and name in loss_types
            if name not in known and not is_spelt_right:
                advice = " A new one needs a `type`." if needs_type and value is not None else ""
                raise RelightError(f"There is no {noun} `{group}.{name}`. {suggest(name, known)}{advice}")


def refuse_unused_vars(given: Sequence[Tree], own: Sequence[Tree]) -> None:
    """A variable that is new in `own` must be referred to. A list or a mapping may be there for its YAML anchor."""
    texts = " ".join(one for one in leaves([*given, *own]).values() if isinstance(one, Expression))
    known = {name for tree in given for name, _ in _entries(tree, "vars")}
    for name, value in (entry for tree in own for entry in _entries(tree, "vars")):
        is_used = re.search(rf"[.\[]({re.escape(name)}\b|\$\{{)", texts)
        is_anchor = isinstance(value, dict | list) and not get_close_matches(name, known, cutoff=0.8)
        if not (name in known or is_used or is_anchor):
            raise RelightError(
                f"There is no setting `vars.{name}`. {suggest(name, known)} "
                f"A new one must be used, as in ${{vars.{name}}}."
            )
        known.add(name)


def _defines(value: Any, needs_type: bool) -> bool:
    if needs_type and isinstance(value, dict):
        return "type" in value
    return value is not None


def _entries(tree: Any, group: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(tree, dict):
        return
    stages = stages_in(tree)
    section, _, name = group.rpartition(".")
    entries = stages if group == "stages" else (subtree(tree, section) if section else tree).get(name)
    yield from entries.items() if isinstance(entries, dict) else ()
    for inner in (*stages.values(), *subtree(tree, "presets").values()):
        yield from _entries(inner, group)
