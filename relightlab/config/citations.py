"""The papers to cite for a component, and for an experiment those of its model's parts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from relightlab.config.interpolation import with_types
from relightlab.config.loading import read_experiment
from relightlab.config.stages import stage_trees
from relightlab.errors import RelightError
from relightlab.interfaces.component import Component
from relightlab.interfaces.papers import Paper, as_papers
from relightlab.interfaces.settings.trees import flatten
from relightlab.registry import Entry


class Citation(NamedTuple):
    paper: list[Paper]
    builds_on: list[Paper]

    @property
    def short(self) -> str:
        """Such as `Doe 2026; builds on Roe et al. 2020`."""
        paper, builds_on = (", ".join(one.short for one in papers) for papers in self)
        return "; ".join(filter(None, [paper, builds_on and f"builds on {builds_on}"]))

    def labelled(self) -> list[tuple[str, Paper]]:
        return [("paper", one) for one in self.paper] + [("builds on", one) for one in self.builds_on]


def citation_of(components: Sequence[type[Component]]) -> Citation:
    """Each paper once, in the components' order."""
    paper = dict.fromkeys(one for part in components for one in as_papers(part.paper) or ())
    builds_on = dict.fromkeys(one for part in components for one in as_papers(part.builds_on) or ())
    return Citation(list(paper), [one for one in builds_on if one not in paper])


def experiment_citation(path: Path, entries: Sequence[Entry]) -> Citation:
    """Its settings need not be complete. A part that is not installed has no papers, and neither has a sweep."""
    known = {(entry.component.kind, entry.component.name): entry.component for entry in entries}
    try:
        return citation_of([known[part] for part in _parts(path) if part in known])
    except RelightError:  # it may serve only to be extended, and running it names the fault
        return citation_of([])


def _parts(path: Path) -> Iterator[tuple[str, str]]:
    """The kind and name of the parts of every stage."""
    for tree in stage_trees(list(read_experiment(path).values())).values():
        for key, value in flatten(with_types(tree)).items():
            if found := re.fullmatch(r"model\.(\w+)(?:\.\d+)?\.type", key):
                yield found[1], str(value)
