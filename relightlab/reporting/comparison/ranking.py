"""The facts of a comparison: its rows, who is best, and how the rest differ."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path, PureWindowsPath

from relightlab.errors import RelightError, suggest
from relightlab.reporting.comparison.intervals import holm
from relightlab.reporting.comparison.paired import PairedDifference, paired_difference
from relightlab.reporting.comparison.protocols import Protocol
from relightlab.reporting.comparison.rows import Row
from relightlab.runs.configs import ancestor_paths
from relightlab.runs.folder import Run
from relightlab.runs.provenance import Provenance
from relightlab.runs.redacted import Redaction

#: A difference whose adjusted p-value is below this is statistically significant.
LEVEL = 0.05
#: These settings decide the auxiliary targets, which are the ground truth for every layer but the image.
_GUIDANCE = ("guidance", "stereo", "shadow_fraction", "register")


@dataclass
class Ranking:
    rows: list[Row]
    protocol: Protocol
    #: By folder, what became of each run that is left out, such as "diverged".
    unfinished: dict[Path, str]
    #: The metric of the paired differences, the groups and the spheres.
    metric: str
    #: The name of the row that the others are paired with; by default the best.
    against: str | None
    #: The entry of `score_on` by which the rows are ranked, if not their own data.
    on: str | None = None
    #: By name, the folds that each row lacks that is left out for it.
    partial: dict[str, list[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.metric not in self.protocol["metrics"]:
            raise RelightError(
                f"No run has the metric `{self.metric}`. {suggest(self.metric, self.protocol['metrics'])}"
            )
        names = [row.name for row in self.rows if row.values(self.metric)]
        if self.against in self.partial:
            raise RelightError(f"`{self.against}` lacks some folds, and is left out. Finish its sweep first.")
        if self.against is not None and self.against not in names:
            raise RelightError(
                f"No row named `{self.against}` has {self.metric}. {suggest(self.against, names)}"
            )

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @cached_property
    def redaction(self) -> Redaction:
        return Redaction(self.runs)

    def redacted(self) -> "Ranking":
        """What every table and page is drawn from. Text that is read from its `runs` still needs `redaction`."""
        hide, names = self.redaction, dict[str, str]()
        for name in (*(row.name for row in self.rows), *self.partial):
            names[name] = hide.text(name) + f" [{len(names) + 1}]" * (hide.text(name) in names.values())
        rows = [
            replace(
                row,
                name=names[row.name],
                config=hide.config(row.runs[0]),
                scores=list(map(hide.scores, row.scores)),
            )
            for row in self.rows
        ]
        return replace(
            self,
            rows=rows,
            protocol=hide.protocol(self.protocol),
            against=self.against and names[self.against],
            partial={names[name]: folds for name, folds in self.partial.items()},
        )

    @property
    def is_pooled(self) -> bool:
        return len(self.protocol.get("folds", ())) > 1

    @property
    def has_seeds(self) -> bool:
        return any(row.seeds > 1 for row in self.rows)

    @property
    def missing(self) -> dict[str, str]:
        """The cause for each metric that some run could not compute."""
        return dict(
            item for row in self.rows for one in row.scores for item in one.get("missing", {}).items()
        )

    @property
    def metrics(self) -> list[str]:
        return list(self.protocol["metrics"] | self.missing)

    @property
    def groups(self) -> dict[str, dict[str, int]]:
        """The pairs with each label of each of the data's groups, such as skin_tone."""
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for scores, *_ in self.rows[0].folds.values():
            for name, labels in scores.get("groups", {}).items():
                groups[name].update({label: one["pairs"] for label, one in labels.items()})
        return {name: dict(sorted(labels.items())) for name, labels in groups.items()}

    def stale_parents(self, row: Row) -> list[str]:
        """The compared rows in whose folders this one's parents lay, before those were trained otherwise."""
        paths, ancestors = ancestor_paths(row.runs[0].config), row.runs[0].record.get("ancestors", {})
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
        """False for a metric on a layer whose auxiliary targets the rows obtained in different ways."""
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

    @cached_property
    def adjusted_p(self) -> dict[frozenset[str], float]:
        """For the names of every two rows that can be tested, the p-value of their difference after Holm's correction.

        All such pairs count, since the best row is known only once they have all been compared.
        """
        ranked, found = [row for row in self.rows if row.is_ranked], {}
        for row, other in combinations(ranked, 2):
            if (one := paired_difference(row, other, self.metric, False)) and one.p is not None:
                found[frozenset((row.name, other.name))] = one.p
        return dict(zip(found, holm(list(found.values())), strict=True))

    @property
    def ties(self) -> dict[str, list[str]]:
        """From the best row down, the worse rows from which each does not differ significantly."""
        sign, ties = -1 if self.higher_is_better(self.metric) else 1, defaultdict(list)
        for better, worse in combinations(
            sorted(self.rows, key=lambda row: sign * (row.mean(self.metric) or 0)), 2
        ):
            if self.adjusted_p.get(frozenset((better.name, worse.name)), 0) >= LEVEL:
                ties[better.name].append(worse.name)
        return ties

    def p(self, row: Row) -> float | None:
        """The adjusted p-value of the row's difference from the reference."""
        reference = self.reference
        return self.adjusted_p.get(frozenset((row.name, reference.name))) if reference else None

    def verdict(self, row: Row) -> str | None:
        """Whether the row's difference from the reference is statistically significant, or what is missing."""
        if (p := self.p(row)) is not None:
            return "yes" if p < LEVEL else "no"
        pair = [row, self.reference] if self.reference and self.difference(row) else []
        is_wanting = all(one.is_ranked for one in pair) and any(one.lacks_seeds for one in pair)
        return "needs seeds" if is_wanting else None
