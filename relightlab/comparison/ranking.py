"""The facts of a comparison: its rows, who is best, and how the rest differ."""

import math
from dataclasses import dataclass
from pathlib import PureWindowsPath

from relightlab.comparison.paired import PairedDifference, paired_difference
from relightlab.comparison.protocols import Protocol
from relightlab.comparison.rows import Row
from relightlab.errors import RelightError, suggest
from relightlab.runs.folder import Run
from relightlab.runs.migrations import ancestor_paths
from relightlab.runs.provenance import Provenance

#: They decide the guidance, which is the truth for every layer but the image.
_GUIDANCE = ("guidance", "stereo", "shadow_fraction", "register")


@dataclass
class Ranking:
    rows: list[Row]
    protocol: Protocol
    unfinished: list[Run]
    #: The metric of the paired differences, the groups and the spheres.
    metric: str
    #: The name of the row that the others are paired with; by default the best.
    against: str | None

    def __post_init__(self) -> None:
        if self.metric not in self.protocol["metrics"]:
            raise RelightError(
                f"No run has the metric `{self.metric}`. {suggest(self.metric, self.protocol['metrics'])}"
            )
        names = [row.name for row in self.rows if row.values(self.metric)]
        if self.against is not None and self.against not in names:
            raise RelightError(
                f"No row named `{self.against}` has {self.metric}. {suggest(self.against, names)}"
            )

    @property
    def metrics(self) -> list[str]:
        missing = (name for row in self.rows for scores in row.scores for name in scores.get("missing", ()))
        return list(dict.fromkeys([*self.protocol["metrics"], *missing]))

    @property
    def groups(self) -> dict[str, list[str]]:
        """The labels of each of the data's groups, such as skin_tone."""
        return {name: list(labels) for name, labels in self.rows[0].scores[0].get("groups", {}).items()}

    def stale_parents(self, row: Row) -> list[str]:
        """The compared rows in whose folders this one's parents lay, before those were trained otherwise."""
        paths, ancestors = ancestor_paths(row.config), row.runs[0].record.get("ancestors", {})
        recipes = {
            PureWindowsPath(paths[key]).name: one["recipe"]
            for key, one in ancestors.items()
            if "recipe" in one
        }
        return [
            other.name
            for other in self.rows
            for run in other.runs
            if other is not row
            and run.path.name in recipes
            and recipes[run.path.name] != Provenance.of(run).recipe()
        ]

    def higher_is_better(self, metric: str) -> bool:
        return bool(self.protocol["metrics"].get(metric, {}).get("higher_is_better"))

    def has_same_guidance(self, metric: str) -> bool:
        """False for a metric on a layer whose guidance the rows obtained in different ways."""
        if self.protocol["metrics"].get(metric, {}).get("layer", "image") == "image":
            return True
        data = [row.config["data"] for row in self.rows if row.values(metric) and row.is_ranked]
        return all(one.get(key) == data[0].get(key) for one in data for key in _GUIDANCE)

    def best(self, metric: str, *within: str) -> list[Row]:
        """The rows with the best mean. Oracles and leaks do not compete, and one row alone wins nothing."""
        means = [(row.mean(metric, *within), row) for row in self.rows if row.is_ranked]
        ranked = [(mean, row) for mean, row in means if mean is not None and not math.isnan(mean)]
        if len(ranked) < 2 or not self.has_same_guidance(metric):
            return []
        top = (max if self.higher_is_better(metric) else min)(mean for mean, _ in ranked)
        return [row for mean, row in ranked if mean == top]

    @property
    def reference(self) -> Row | None:
        chosen = [row for row in self.rows if row.name == self.against] or self.best(self.metric)
        return chosen[0] if chosen else None

    def difference(self, row: Row) -> PairedDifference | None:
        """Of `row` from the reference, in `metric`."""
        reference = self.reference
        if reference is None or reference is row:
            return None
        return paired_difference(row, reference, self.metric, self.higher_is_better(self.metric))
