"""A row of a comparison: the runs that differ in nothing but their seed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from relightlab.config.loading import Tree
from relightlab.errors import RelightError
from relightlab.pretrained import folder_label
from relightlab.redaction import short_path
from relightlab.runs.folder import Run
from relightlab.runs.provenance import Provenance, parent_among


@dataclass
class Row:
    name: str
    runs: list[Run]
    #: The first run's settings.
    config: Tree
    #: Each run's object from results.json, for the compared split.
    scores: list[dict[str, Any]]
    oracle: bool
    #: None for an outside method.
    parameters: int | None
    steps: int | None
    #: Of training, averaged over the runs.
    seconds: float | None

    @property
    def leak(self) -> str | None:
        """What its weights had seen of the scored data."""
        return next((scores["leak"] for scores in self.scores if "leak" in scores), None)

    @property
    def is_ranked(self) -> bool:
        return not (self.oracle or self.leak)

    @property
    def label(self) -> str:
        return self.name + " (oracle)" * self.oracle + " (leak)" * bool(self.leak)

    def values(self, metric: str, *within: str) -> list[float]:
        """One for each run, or none if any run lacks it. `within` is such as ("subjects", "anna")."""
        values = []
        for scores in self.scores:
            for key in within:
                scores = scores.get(key, {})
            if scores.get(metric) is None:
                return []
            values.append(float(scores[metric]))
        return values

    def mean(self, metric: str, *within: str) -> float | None:
        values = self.values(metric, *within)
        return fmean(values) if values else None

    def std(self, metric: str, *within: str) -> float | None:
        """The sample standard deviation over seeds."""
        values = self.values(metric, *within)
        return stdev(values) if len(values) > 1 and abs(sum(values)) < float("inf") else None


def make_rows(runs: Sequence[Run], split: str) -> list[Row]:
    """In the runs' order, with unranked ones last. A second run with the same seed gets a row of its own."""
    made = {run.path: Provenance.of(run) for run in runs}

    def same_but_for_seed(one: Run, other: Run) -> bool:
        ours, theirs = made[one.path], made[other.path]
        if ours.same_but_for_seed(theirs):
            return True
        # Different releases describe like parents otherwise, but those that are here can be compared themselves.
        if not ours.ancestors or ours.ancestors.keys() != theirs.ancestors.keys():
            return False
        parents = ([parent_among(runs, child, key) for child in (one, other)] for key in ours.ancestors)
        return ours.same_but_for_seed(replace(theirs, ancestors=ours.ancestors)) and all(
            first and second and same_but_for_seed(first, second) for first, second in parents
        )

    groups: list[list[Run]] = []
    for run in runs:
        for members in groups:
            is_new_seed = all(other.record["seed"] != run.record["seed"] for other in members)
            if is_new_seed and same_but_for_seed(members[0], run):
                members.append(run)
                break
        else:
            groups.append([run])
    rows = [_make_row(members, split) for members in groups]
    for row, name in zip(rows, distinct_names([row.runs[0] for row in rows], runs), strict=True):
        row.name = name
        for scores in row.scores:
            _name_subjects(scores, rows[0].scores[0]["protocol"]["subjects"])
    return sorted(rows, key=lambda row: not row.is_ranked)


def _name_subjects(scores: dict[str, Any], names: list[str]) -> None:
    """A pushed run has numbers for the same subjects, in the same order."""
    shared = dict(zip(scores["protocol"]["subjects"], names, strict=True))
    scores["subjects"] = {shared.get(name, name): one for name, one in scores.get("subjects", {}).items()}


def distinct_names(runs: Sequence[Run], among: Sequence[Run] = ()) -> list[str]:
    """Each run's `name`. Runs that share one add their folder, as far as it tells them from those `among`."""
    names = [str(run.config["name"]) for run in runs]
    for source in (lambda run: folder_label(run.path), lambda run: short_path(run, among or runs)):
        uses = Counter(names)
        names = [
            f"{run.config['name']} [{source(run)}]" if uses[name] > 1 else name
            for run, name in zip(runs, names, strict=True)
        ]
    return names


def require_readable(run: Run) -> None:
    """Name a folder whose files lack what a comparison reads."""
    try:
        for split in run.results.keys() & {"val", "test"}:
            row = _make_row([run], split)
            protocol = row.scores[0]["protocol"]
            if lacking := {"data", "split", "subjects", "fingerprint", "pairs", "size"} - protocol.keys():
                raise KeyError(*lacking)
            for metric in protocol["metrics"]:
                row.values(metric)
        run.record["data"], run.record["seed"]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RelightError(
            f"results.json, run.json or config.yaml in {run.path} is damaged ({error!r}). "
            "Restore it from a copy."
        ) from error


def _make_row(runs: list[Run], split: str) -> Row:
    config, record, results = runs[0].config, runs[0].record, [run.results for run in runs]
    training = [result["training"] for result in results if "training" in result]
    return Row(
        name=str(config["name"]),
        runs=runs,
        config=config,
        scores=[result[split] for result in results],
        oracle=record["oracle"],
        parameters=record["parameters"],
        steps=training[0]["steps"] if training else None,
        seconds=fmean(one["seconds"] for one in training) if training else None,
    )
