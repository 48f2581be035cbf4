"""A copy of a run that gives the same pictures and scores, and says nothing of its machine, maker or subjects."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC
from pathlib import Path
from typing import Any

from torch import Tensor

from relightlab.console import say
from relightlab.data.leakage import as_digests
from relightlab.errors import RelightError
from relightlab.evaluation.samples import Samples, read_samples, write_grid
from relightlab.files import csv_text, digest, write_json, write_text
from relightlab.redaction import REMOVED, Censor, is_secret
from relightlab.registry import Registry
from relightlab.runs.folder import FORMAT_VERSION, Run
from relightlab.runs.provenance import seen_by
from relightlab.settings.trees import LABELS, Tree, flatten, is_path

#: Absolute, as every path in a run's settings is: that is how provenance tells them from other text.
_NO_PATH = "/path/removed/on/push"
#: What run.json keeps as it is. A key that is not handled here stays at home.
_KEPT = ("id", "seed", "size", "oracle", "parameters", "device", "processes", "threads", "precision", "code")
#: Of the scores' tables and the samples.
_NAMING_COLUMNS = ("subject", "capture", "source", "target")
#: No face shows in so few pixels.
_HARMLESS_SIDE = 8


def write_anonymous(run: Run, folder: Path, pictures: bool, secrets: Iterable[str]) -> Run:
    results, weights = run.results, run.weights()
    if not pictures and (stored := [name for name, weight in weights.items() if _is_picture(name, weight)]):
        raise RelightError(
            f"The weight `{stored[0]}` in {run.path} holds pictures, which may show the people that it was "
            "trained on. Pass --pictures if they may be shared."
        )
    hide = _Anonymiser(run, secrets)
    write_json(folder / "run.json", hide.record())
    copy = Run(folder)
    copy.save_config(hide.config())
    copy.save_weights(weights)
    splits = sorted(results.keys() & {"val", "test"})
    scores = {split: hide.scores(results[split]) for split in splits}
    write_json(
        folder / "results.json",
        scores | {key: results[key] for key in ("training", "cost") if key in results},
    )
    if run.log.is_file():
        write_text(copy.log, _numbers_of(run.log))
    for split in splits:
        write_text(folder / f"scores_{split}.csv", hide.table(run.path / f"scores_{split}.csv"))
        if pictures and (samples := read_samples(run.path, split)):
            write_grid(folder, split, Samples([hide.pair(one) for one in samples.pairs], samples.pictures))
    return copy


def _is_picture(name: str, weight: Tensor) -> bool:
    """It has the shape of colour pictures or of a batch of grey ones, and is no convolution's kernel."""
    match weight.shape:
        case (*_, 3, height, width) | (*_, height, width, 3) | (*_, _, 1, height, width):
            return min(height, width) > _HARMLESS_SIDE and not name.endswith((".weight", ".weight_orig"))
    return False


def _numbers_of(log: Path) -> str:
    """A plugin's listener may have written text there."""
    try:
        lines = [
            {key: value for key, value in json.loads(line).items() if isinstance(value, int | float | None)}
            for line in log.read_bytes().splitlines()
        ]
    except (ValueError, AttributeError) as error:
        raise RelightError(f"{log} is damaged ({error}). Restore it, or remove it.") from error
    return "".join(json.dumps(line) + "\n" for line in lines)


class _Anonymiser:
    """Subjects, captures and frames of data that is not public get numbers, in the order in which they are met."""

    def __init__(self, run: Run, secrets: Iterable[str]) -> None:
        self.run, self.seen = run, seen_by(run)
        components = [entry.component for entry in Registry().all()]
        self.public = {one.name for one in components if one.kind == "dataset" and vars(one).get("public")}
        self.is_scored_on_public = run.config["data"]["type"] in self.public
        self.shipped = {
            key.partition(" ")[2]
            for key, package in run.record["components"].items()
            if package.startswith("relightlab ")
        }
        scored = [one["protocol"] for split, one in run.results.items() if split in ("val", "test")]
        self.people = {
            name
            for one in (*self.seen, *scored)
            if one["data"] not in self.public
            for name in one["subjects"]
        }
        self.censor = Censor([*secrets, *self.people])
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        fold = run.config["data"].get("test_fold")
        self._fold = f"fold{fold[0]}-" if fold else ""  # or the folds would seem to test the same people

    def alias(self, name: str, kind: str = "subject") -> str:
        numbers = self._numbers[kind]
        return f"{self._fold}{kind}-{numbers.setdefault(name, len(numbers) + 1)}"

    def record(self) -> dict[str, Any]:
        record = self.run.record
        return {key: record[key] for key in (*_KEPT, "appearance") if key in record} | {
            "format_version": FORMAT_VERSION,
            "started": self.run.started.astimezone(UTC).isoformat(),
            "versions": {name: self.censor(version) for name, version in record["versions"].items()},
            "components": {
                key: package if package.startswith("relightlab ") else self.censor(package)
                for key, package in record["components"].items()
            },
            "data": {split: _with_subjects(one, []) for split, one in record["data"].items()},
            "ancestors": {
                key: {"weights": digest(one["path"])} if "path" in one else one
                for key, one in record["ancestors"].items()
            },
            "seen": [as_digests(one) for one in self.seen],
        }

    def config(self) -> Tree:
        """`vars` are resolved already, so text there that no setting holds is of use to nobody."""
        config = self.run.config
        settings = {key: value for key, value in config.items() if key not in (*LABELS, "vars", "wandb")}
        hidden = self._settings(settings, ())
        before, after = flatten(settings), flatten(hidden)
        if changed := [key for key in before if before[key] != after.get(key)]:
            say(f"The upload leaves out the paths, names and secrets in {', '.join(changed)}.")
        variables = {
            name: value if isinstance(value, int | float | None) or value in after.values() else REMOVED
            for name, value in config.get("vars", {}).items()
        }
        labels = {key: config[key] and self.censor(config[key]) for key in LABELS if key in config}
        return config | hidden | labels | {"vars": variables, "wandb": {}}

    def _settings(self, value: Any, keys: tuple[str, ...], owner: str | None = None) -> Any:
        """`owner` is the type of the component that they belong to."""
        if isinstance(value, dict):
            if "type" in value or keys == ("stages",):  # a stage need not say whose setting it changes
                owner = str(value.get("type", ""))
            return {
                self._key(key, owner): item
                if key == "type"
                else self._settings(item, (*keys, str(key)), owner)
                for key, item in value.items()
            }
        if isinstance(value, list):
            if keys[-1] in ("train", "val", "test") and "data" in keys and owner not in self.public:
                return [self.alias(str(name)) for name in value]
            return [self._settings(item, keys, owner) for item in value]
        if is_path(value):
            return _NO_PATH
        if not isinstance(value, str) or self._is_ours(owner):
            return value
        # A network's `token: cls` is none.
        return (
            REMOVED
            if is_secret(keys[-1]) and ("model" not in keys or len(value) > 15)
            else self.censor(value)
        )

    def _key(self, key: str, owner: str | None) -> str:
        """A plugin may have a setting by subject or by file."""
        if self._is_ours(owner):
            return key
        return self.alias(key) if key in self.people else self.alias(key, "path") if is_path(key) else key

    def _is_ours(self, owner: str | None) -> bool:
        """The core's settings and those of shipped components hold no free text."""
        return owner is None or owner in self.shipped

    def scores(self, scores: dict[str, Any]) -> dict[str, Any]:
        """The cause of a missing metric may quote any error."""
        scores = scores | {"missing": dict.fromkeys(scores["missing"], "It could not be taken in this run.")}
        scores["protocol"] = scores["protocol"] | {
            "metrics": self._settings(scores["protocol"]["metrics"], ("eval", "metrics"))
        }
        if "inference" in scores:
            scores["inference"] = self._settings(scores["inference"], ("model",), owner="")
        if self.is_scored_on_public:
            return scores
        names = [self.alias(name) for name in scores["protocol"]["subjects"]]
        scores["protocol"] = _with_subjects(scores["protocol"], names)
        scores["subjects"] = {self.alias(name): one for name, one in scores.get("subjects", {}).items()}
        scores["groups"] = {
            group: {
                self.alias(label) if label in self.people else label: one for label, one in labels.items()
            }
            for group, labels in scores["groups"].items()
        }
        if known := scores.get("seen_in_training"):
            scores["seen_in_training"] = [self.alias(name) for name in known]
            scores["leak"] = scores["leak"].replace(f" on {known[0]}", f" on {self.alias(known[0])}")
        return scores

    def pair(self, row: Mapping[str, str]) -> dict[str, str]:
        if self.is_scored_on_public:
            return dict(row)
        return {key: self.alias(text, key) if key in _NAMING_COLUMNS else text for key, text in row.items()}

    def table(self, path: Path) -> str:
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                rows = [self.pair(row) for row in csv.DictReader(file)]
            cells = [
                [text if key in _NAMING_COLUMNS else float(text) for key, text in row.items()] for row in rows
            ]
            return csv_text([list(rows[0]), *cells])
        except (OSError, IndexError, TypeError, ValueError, csv.Error) as error:
            raise RelightError(f"{path} cannot be read ({error!r}). Restore it from a copy.") from error


def _with_subjects(description: dict[str, Any], subjects: list[str]) -> dict[str, Any]:
    return description | {
        "subjects": subjects,
        "aliases": description.get("aliases", {}) | {"anonymous": True},
    }
