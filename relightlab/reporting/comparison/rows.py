"""A row of a comparison: the runs that differ in nothing but their seed and their fold."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import itemgetter
from statistics import fmean, stdev
from typing import Any

from relightlab.errors import RelightError
from relightlab.interfaces.settings.trees import Tree
from relightlab.registry import PHOTO_KINDS
from relightlab.reporting.comparison.intervals import Variance, estimate, variance_of_mean
from relightlab.reporting.comparison.protocols import Protocol, fold_of, shared_protocol
from relightlab.runs.folder import Run
from relightlab.runs.provenance import Provenance, parent_among
from relightlab.runs.published import PublishedRun
from relightlab.utils.pretrained import folder_label
from relightlab.utils.redaction import short_path


@dataclass
class Row:
    name: str
    runs: list[Run]
    #: The first run's settings.
    config: Tree
    #: Each run's object from results.json, for the compared split, or its scores on further data.
    scores: list[dict[str, Any]]
    oracle: bool
    #: None for an outside method.
    parameters: int | None
    steps: int | None
    #: Of training, averaged over the runs.
    seconds: float | None
    #: The cost of one image: `multiply_adds`, the least `seconds`, and what those were taken `on`. Empty if not known.
    cost: dict[str, Any]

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

    @property
    def resized_from(self) -> list[str]:
        """The sizes, as W×H, from which an outside method's predictions were resampled."""
        sizes = {tuple(size) for run in self.runs for size in run.record.get("resized_from", ())}
        return [f"{width}×{height}" for height, width in sorted(sizes)]

    @property
    def seeds(self) -> int:
        """The fewest runs behind the score of any subject."""
        return min(map(len, self.folds.values()))

    @cached_property
    def lacks_seeds(self) -> bool:
        """Whether its scores cannot show how much trainings differ. A method without parameters needs none."""
        # A finished run that was scored on every fold is still one training.
        trainings = {
            (run.record["seed"], run.record["data"].get("train", {}).get("fingerprint", str(_test_fold(run))))
            for run in self.runs
        }
        return self.parameters != 0 and min(len(trainings), max(self.seeds, len(self.subjects))) < 2

    @cached_property
    def overlap(self) -> float:
        """The size of a fold over that of the rest, if its runs are of several folds."""
        folds = {fold for run in self.runs if (fold := _test_fold(run))}
        return 1 / (max(count for _, count in folds) - 1) if len(folds) > 1 else 0.0

    @property
    def folds(self) -> dict[int, list[dict[str, Any]]]:
        """`scores` by their fold. Without folds, all are under 0."""
        folds = defaultdict(list)
        for scores in self.scores:
            folds[fold_of(scores["protocol"])].append(scores)
        return dict(sorted(folds.items()))

    @property
    def subjects(self) -> list[list[str]]:
        """The subjects of each fold. One who validates in several folds counts for the first."""
        first = {
            name: fold for fold, own in reversed(self.folds.items()) for name in own[0].get("subjects", ())
        }
        listed = ([name for name, at in first.items() if at == fold] for fold in self.folds)
        return [names for names in listed if names]

    def values(self, metric: str, *within: str) -> list[float]:
        """One for each run, or none if any run lacks it. `within` is such as ("subjects", "anna")."""
        return [value for _, values in self._by_fold(metric, within) for value in values]

    def mean(self, metric: str, *within: str) -> float | None:
        """Over the pairs of all folds, and over each fold's seeds."""
        tested = [name for own in self.folds.values() for name in own[0].get("subjects", ())]
        if not within and len(set(tested)) < len(tested):  # as on validation, where each subject counts once
            means = self.by_subject(metric)
            return fmean(means.values()) if means else None
        folds = self._by_fold(metric, within)
        return fmean([fmean(values) for _, values in folds], [share for share, _ in folds]) if folds else None

    def std(self, metric: str, *within: str) -> float | None:
        """The sample standard deviation over seeds. Folds have `margin` instead."""
        values = self.values(metric, *within) if len(self.folds) == 1 else []
        return stdev(values) if len(values) > 1 and math.isfinite(sum(values)) else None

    def margin(self, metric: str) -> float | None:
        """Half the width of the mean's 95% interval, over subjects, seeds and folds."""
        means = self.by_subject(metric)
        folds = [[means[name] for name in fold] for fold in self.subjects] if means else []
        return estimate(folds, self.seed_variances(metric), self.overlap).margin if folds else None

    def by_subject(self, metric: str) -> dict[str, float]:
        """Empty if the row lacks the metric."""
        found = defaultdict(list)
        for scores in self.scores if self.values(metric) else ():
            for name, own in scores.get("subjects", {}).items():
                found[name].append(own[metric])
        return {name: fmean(values) for name, values in found.items()}

    def seed_variances(self, metric: str) -> list[Variance]:
        """What its seeds add to the variance of the mean, if every fold has several."""
        folds = self._by_fold(metric, ())
        # Each fold's first seeds make one repetition of the whole, its second seeds another, and so on.
        repetitions = zip(*([share * value for value in values] for share, values in folds), strict=False)
        means = [sum(parts) for parts in repetitions]
        # On further data, the runs of all folds are scored on the same subjects, and stand in for seeds.
        return [variance_of_mean(means, self.overlap if len(folds) == 1 else 0.0)] if means[1:] else []

    def _by_fold(self, metric: str, within: Sequence[str]) -> list[tuple[float, list[float]]]:
        """For each fold that has `within`, its share of the pairs and its runs' values."""
        folds = [
            [reduce(lambda one, key: one.get(key, {}), within, run) for run in own]
            for own in self.folds.values()
        ]
        folds = [own for own in folds if any(own)]
        if any(run.get(metric) is None for own in folds for run in own):
            return []
        total = sum(own[0].get("pairs", 1) for own in folds)
        return [(own[0].get("pairs", 1) / total, [float(run[metric]) for run in own]) for own in folds]


def make_rows(scored: Sequence[tuple[Run, dict[str, Any]]]) -> list[Row]:
    """In the runs' order, with unranked ones last. A second run of the same seed and fold gets a row of its own."""
    runs, scores = [run for run, _ in scored], {run.path: own for run, own in scored}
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

    def belongs(run: Run, members: list[Run]) -> bool:
        """Published runs stay among themselves, or they would fill in for a user's unfinished folds."""
        folds = made[run.path].folds
        alike = [other for other in members if made[other.path].folds == folds]
        return (
            type(run) is type(members[0])
            and all(other.record["seed"] != run.record["seed"] for other in alike)
            and same_but_for_seed((alike or members)[0], run)
        )

    groups: list[list[Run]] = []
    for run in runs:
        if members := next((members for members in groups if belongs(run, members)), None):
            members.append(run)
        else:
            groups.append([run])
    for members in groups:
        members.sort(key=lambda run: (fold_of(scores[run.path]["protocol"]), run.record["seed"]))
    rows = [_make_row(members, [scores[run.path] for run in members]) for members in groups]
    for row, name in zip(rows, distinct_names([row.runs[0] for row in rows], runs), strict=True):
        row.name = name
    _name_subjects([own for row in rows for own in row.scores])
    return sorted(rows, key=lambda row: not row.is_ranked)


def whole_rows(rows: Sequence[Row]) -> tuple[list[Row], dict[str, list[int]]]:
    """The rows that have all the folds of the most complete one, and by name the folds that each other lacks."""
    folds = {row.name: {fold[0] for run in row.runs if (fold := _test_fold(run))} for row in rows}
    wanted = max(folds.values(), key=len)
    lacking = {name: sorted(wanted - own) for name, own in folds.items() if own and wanted - own}
    return [row for row in rows if row.name not in lacking], lacking


def protocol_of(rows: Sequence[Row]) -> Protocol:
    return shared_protocol([pair for row in rows for pair in zip(row.runs, row.scores, strict=True)])


def _test_fold(run: Run) -> tuple[int, ...]:
    return tuple(run.config["data"].get("test_fold") or ())


def _name_subjects(scored: Sequence[dict[str, Any]]) -> None:
    """A pushed run has numbers for the same subjects, in the same order."""
    names: dict[int, list[str]] = {}
    for scores in scored:
        own = scores["protocol"]["subjects"]
        shared = dict(zip(own, names.setdefault(fold_of(scores["protocol"]), own), strict=True))
        scores["subjects"] = {shared.get(name, name): one for name, one in scores.get("subjects", {}).items()}


def distinct_names(runs: Sequence[Run], among: Sequence[Run] = ()) -> list[str]:
    """Each run's `name`. Runs that share one add their folder, enough of it to differ from those `among`."""
    names = [str(run.config["name"]) for run in runs]
    for source in (_origin, lambda run: short_path(run, among or runs)):
        uses = Counter(names)
        names = [
            f"{run.config['name']} [{source(run)}]" if uses[name] > 1 else name
            for run, name in zip(runs, names, strict=True)
        ]
    return names


def _origin(run: Run) -> str:
    return run.path.parent.stem if isinstance(run, PublishedRun) else folder_label(run.path)


def require_readable(run: Run) -> None:
    """Name a folder whose files lack what a comparison reads."""
    try:
        run.record["data"], run.record["seed"], run.config["data"]["type"]
        own = [scores for split, scores in run.results.items() if split in ("val", "test")]
        for scores in own:
            itemgetter("data", "fingerprint", "pairs", "size")(scores["protocol"])
        for scores in (*own, *run.further_scores.values()):
            row = _make_row([run], [scores])
            itemgetter("split", "subjects")(scores["protocol"])
            if "measures" in scores:
                scores["cheeks"]
                if "pipeline" in scores:
                    itemgetter(*PHOTO_KINDS, "digest")(scores["pipeline"])
            else:
                for metric in scores["protocol"]["metrics"]:
                    row.margin(metric)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise RelightError(
            f"results.json, further_scores.json, run.json or config.yaml in {run.path} is damaged ({error!r}). "
            "Restore it from a copy."
        ) from error


def _make_row(runs: list[Run], scores: list[dict[str, Any]]) -> Row:
    config, record, results = runs[0].config, runs[0].record, [run.results for run in runs]
    training = [result["training"] for result in results if "training" in result]
    return Row(
        name=str(config["name"]),
        runs=runs,
        config=config,
        scores=scores,
        oracle=record["oracle"],
        parameters=record["parameters"],
        steps=training[0]["steps"] if training else None,
        seconds=fmean(one["seconds"] for one in training) if training else None,
        cost=min(
            (result["cost"] for result in results if "cost" in result), key=itemgetter("seconds"), default={}
        ),
    )
