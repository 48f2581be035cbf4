"""The one redaction of runs, for all that leaves the machine: W&B, reports, comparisons, scores files and the Hub."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC
from pathlib import PureWindowsPath
from typing import Any

from relightlab.data.leakage import as_digests
from relightlab.interfaces.settings.trees import LABELS, Tree, flatten, is_path
from relightlab.registry import Registry
from relightlab.runs.folder import FORMAT_VERSION, Run
from relightlab.runs.provenance import seen_by
from relightlab.utils.redaction import REMOVED, Censor, is_secret

#: Absolute, as every path in a run's settings is: that is how provenance tells them from other text.
NO_PATH = f"/path/{REMOVED}"
#: Of the scores' tables and the samples.
NAMING_COLUMNS = ("subject", "capture", "source", "target")
#: What run.json keeps as it is. A key that is not handled here stays at home.
_KEPT = (
    *("id", "seed", "size", "oracle", "outside", "resized_from", "parameters", "appearance"),
    *("device", "processes", "threads", "precision", "code"),
)
#: A dataset's settings that list subjects or their captures.
_NAME_LISTS = ("train", "val", "test", "takes", "skip")
#: A network's `token: cls` is no secret. An access token is longer than this.
_LONGEST_WORD = 15

#: Gets a setting's value, the keys that lead to it, and the type of the component that it belongs to.
_Rule = Callable[[Any, tuple[str, ...], str | None], Any]


class Redaction:
    """The parts of these runs without paths, secrets, addresses, or the names of the user, host and private subjects.

    A subject of data that is not public has the same number in all the runs: its place among all their names.
    """

    def __init__(self, runs: Iterable[Run], secrets: Iterable[str] = ()) -> None:
        entries = list(Registry().all())
        datasets = (entry.component for entry in entries if entry.component.kind == "dataset")
        self._public = {one.name for one in datasets if vars(one).get("public")}
        self._shipped = {entry.component.name for entry in entries if _is_shipped(entry.package)}
        self._secrets, self._people = set(secrets), set[str]()
        #: Or folds that are shared one by one could seem to test the same people.
        self._folds: dict[str, str] = {}
        for run in runs:
            self._read(run)
        self._subjects = {name: f"subject-{number}" for number, name in enumerate(sorted(self._people), 1)}
        self._numbers: dict[str, dict[str, int]] = {}
        #: For any free text, such as a run's name or the cause of an error.
        self.text = Censor(self._secrets, self._subjects)

    def _read(self, run: Run) -> None:
        config, results = run.config, run.results if run.finished else {}
        _map_settings(config, self._collect)
        seen = seen_by(run) if "seen" in run.record else []
        scored = [results[split] for split in ("test", "val") if split in results]
        protocols = [scores["protocol"] for scores in (*scored, *run.further_scores.values())]
        # Until a run has finished, only its record knows the scored subjects.
        planned = [run.record["data"].get(split, {}) for split in ("test", "val")]
        for one in (*protocols, *seen, *({"data": config["data"]["type"]} | one for one in planned)):
            for name in filter(_is_name, one.get("subjects", ()) if self._names_people(one) else ()):
                self._people.add(name)
                if one.get("fold") and (one["split"] == "test" or name not in self._folds):
                    self._folds[name] = f"fold{one['fold'][0]}-"

    def _collect(self, value: Any, keys: tuple[str, ...], owner: str | None) -> None:
        if self._is_subject(value, keys, owner):
            self._people.add(str(value))
        elif self._is_secret(value, keys, owner) and len(str(value)) > 3:
            self._secrets.add(str(value))

    def _names_people(self, description: Mapping[str, Any]) -> bool:
        return description["data"] not in self._public

    def _is_subject(self, value: Any, keys: tuple[str, ...], owner: str | None) -> bool:
        is_listed = "data" in keys and keys[-1] in _NAME_LISTS and isinstance(value, str)
        return is_listed and owner not in self._public and _is_name(value)

    def _is_secret(self, value: Any, keys: tuple[str, ...], owner: str | None) -> bool:
        if value is None or isinstance(value, bool) or (self._is_ours(owner) and keys[0] != "vars"):
            return False
        is_word = not isinstance(value, str) or ("model" in keys and len(value) <= _LONGEST_WORD)
        return any(is_secret(key) and not (is_word and "token" in key.lower()) for key in keys)

    def _is_ours(self, owner: str | None) -> bool:
        """The core's settings and those of shipped components hold no free text."""
        return owner is None or owner in self._shipped

    def subject(self, name: str) -> str:
        return self._folds.get(name, "") + self._subjects.get(name, name)

    def _numbered(self, name: str, kind: str) -> str:
        numbers = self._numbers.setdefault(kind, {})
        return f"{kind}-{numbers.setdefault(name, len(numbers) + 1)}"

    def config(self, run: Run) -> Tree:
        """`vars` are resolved already, so text there that no setting holds is of use to nobody."""
        config = run.config
        settings = {key: value for key, value in config.items() if key not in (*LABELS, "vars", "wandb")}
        hidden = self._settings(settings, ())
        used = list(flatten(hidden).values())
        variables = {
            name: value if isinstance(value, int | float | None) or value in used else REMOVED
            for name, value in self._settings(config.get("vars", {}), ("vars",)).items()
        }
        labels = {key: config[key] and self.text(config[key]) for key in LABELS if key in config}
        return config | hidden | labels | {"vars": variables, "wandb": {}}

    def _settings(self, tree: Tree, keys: tuple[str, ...], owner: str | None = None) -> Tree:
        return _map_settings(tree, self._value, keys, owner, self._key)

    def _value(self, value: Any, keys: tuple[str, ...], owner: str | None) -> Any:
        if is_path(value):  # a parent's folder is a run's name, like any other
            return f"{NO_PATH}/{self.text(PureWindowsPath(value).name)}" if "init_from" in keys else NO_PATH
        if self._is_subject(value, keys, owner):
            return self._subjects[value]
        if self._is_secret(value, keys, owner):
            return REMOVED
        return self.text(value) if isinstance(value, str) and not self._is_ours(owner) else value

    def _key(self, key: str, _: tuple[str, ...], owner: str | None) -> str:
        """A plugin may have a setting by subject, by file or by address."""
        if self._is_ours(owner):
            return key
        return self._numbered(key, "path") if is_path(key) or "://" in key else self._subjects.get(key, key)

    def record(self, run: Run) -> dict[str, Any]:
        record = run.record
        return {key: record[key] for key in _KEPT if key in record} | {
            "format_version": FORMAT_VERSION,
            "started": run.started.astimezone(UTC).isoformat(),
            "versions": {name: self.text(version) for name, version in record["versions"].items()},
            "components": {
                key: package if _is_shipped(package) else self.text(package)
                for key, package in record.get("components", {}).items()
            },
            "data": {self._staged(key): _with_subjects(one, []) for key, one in record["data"].items()},
            "ancestors": {self._staged(key): one for key, one in record.get("ancestors", {}).items()},
            "seen": [as_digests(one) for one in (seen_by(run) if "seen" in record else ())],
        }

    def _staged(self, key: str) -> str:
        """A record's key may end in a stage's name, which must stay that of the settings."""
        name, bracket, stage = key.partition(" (")
        return name + bracket + self.text(stage)

    def results(self, run: Run) -> dict[str, Any]:
        return {
            key: self.scores(one) if key in ("val", "test") else one
            for key, one in run.results.items()
            if key in ("val", "test", "training", "cost")
        }

    def scores(self, scores: dict[str, Any]) -> dict[str, Any]:
        """Of one split, or of an entry of `score_on`. Subjects keep their order, by which `compare` pairs them."""
        protocol = scores["protocol"]
        is_private = self._names_people(protocol)
        subject, label = (self.subject, self.text) if is_private else (str, str)
        rules: dict[str, Callable[[Any], Any]] = {
            "protocol": self.protocol,
            "missing": lambda causes: {name: self.text(cause) for name, cause in causes.items()},
            "inference": lambda settings: self._settings(settings, ("model",), owner=""),
            "subjects": lambda means: {subject(name): one for name, one in means.items()},
            "groups": lambda groups: {
                group: {label(name): one for name, one in labels.items()} for group, labels in groups.items()
            },
            "seen_in_training": lambda names: [
                subject(name) for name in names if name in protocol["subjects"]
            ],
            "leak": self.leak,
        }
        return {key: rules[key](value) if key in rules else value for key, value in scores.items()}

    def protocol(self, protocol: dict[str, Any]) -> dict[str, Any]:
        if "metrics" in protocol:
            protocol = protocol | {"metrics": self._settings(protocol["metrics"], ("eval", "metrics"))}
        if not self._names_people(protocol):
            return protocol
        return _with_subjects(protocol, list(map(self.subject, protocol["subjects"])))

    def leak(self, cause: str) -> str:
        """Its place in the sentence gives away even a name such as 1."""
        return re.sub(r"(?<=ed on ).+?(?=(?: and \d+ more)?, wh)", lambda name: self.subject(name[0]), cause)

    def pair(self, names: Mapping[str, str], protocol: Mapping[str, Any]) -> dict[str, str]:
        """A line of a scores table, or a sample's names. Captures and frames are numbered as they are met."""
        hidden = {
            key: self.subject(name) if key == "subject" else self._numbered(name, key)
            for key, name in names.items()
            if key in NAMING_COLUMNS and self._names_people(protocol)
        }
        return {**names, **hidden}


def _map_settings(
    value: Any, rule: _Rule, keys: tuple[str, ...] = (), owner: str | None = None, rename: _Rule | None = None
) -> Any:
    """The tree with `rule` applied to each value but a component's `type`, and `rename` to each key."""
    if isinstance(value, list):
        return [_map_settings(item, rule, keys, owner, rename) for item in value]
    if not isinstance(value, dict):
        return rule(value, keys, owner)
    if "type" in value or keys == ("stages",):  # a stage need not say whose setting it changes
        owner = str(value.get("type", ""))
    return {
        rename(key, keys, owner) if rename and isinstance(key, str) else key: item
        if key == "type"
        else _map_settings(item, rule, (*keys, str(key)), owner, rename)
        for key, item in value.items()
    }


def _is_name(text: str) -> bool:
    """Neither a pattern, nor a number that a subject has been given already."""
    return not re.search(r"\*|^(fold\d+-)?subject-\d+$", text)


def _is_shipped(package: str) -> bool:
    return package.startswith("relightlab ")


def _with_subjects(description: dict[str, Any], subjects: list[str]) -> dict[str, Any]:
    return description | {
        "subjects": subjects,
        "aliases": description.get("aliases", {}) | {"anonymous": True},
    }
