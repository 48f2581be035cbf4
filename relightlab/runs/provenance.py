"""What made a result: its settings, its data's content, its components' code, and its ancestors.

`sweep`, `resume` and `compare` all ask here whether two results are the same.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relightlab.data.fingerprints import Description, same_data
from relightlab.data.leakage import Exposure
from relightlab.interfaces.revisions import Code, same_code
from relightlab.interfaces.settings.trees import LABELS, Tree, first_differences, flatten, without_paths
from relightlab.registry import Registry
from relightlab.runs.configs import ancestor_paths, training_components
from relightlab.runs.folder import Run
from relightlab.runs.migrations import is_later_default, upgrade_code, upgrade_seen
from relightlab.utils.files import digest, file_digest

#: Settings that do not decide the weights. The protocol stands for `eval` and the scored pairs.
_INCIDENTAL = (
    "seed",
    "wandb",
    "photo",
    "eval",
    "data.pair_offsets",
    "train.checkpoint_seconds",
    "train.log_every",
    "train.workers",
)
_FOLD = "data.test_fold"


@dataclass(frozen=True)
class Provenance:
    settings: Tree
    #: By split: `train`, `check`, and those that are scored.
    data: dict[str, Description]
    #: By `KIND NAME`, of the components that decide the weights. A metric's is in the protocol.
    code: dict[str, Code]
    #: By setting: a digest of the `weights` that it names and, for a run, that run's `id` and `recipe`.
    ancestors: dict[str, dict[str, str]]

    @classmethod
    def of(cls, run: Run) -> "Provenance":
        data, code, ancestors = (run.record.get(key, {}) for key in ("data", "code", "ancestors"))
        config = run.config
        return cls(config, data, upgrade_code(code, config), ancestors)

    @classmethod
    def planned(cls, settings: Tree, data: dict[str, Description], registry: Registry) -> "Provenance":
        """Describe a run that would begin now. An ancestor that is absent is left out."""
        code = {key: registry.code(key) for key in sorted(training_components(settings))}
        found = {key: describe_ancestor(key, Path(path)) for key, path in ancestor_paths(settings).items()}
        return cls(settings, data, code, {key: one for key, one in found.items() if one})

    def record(self) -> dict[str, Any]:
        return {"data": self.data, "code": self.code, "ancestors": self.ancestors}

    def change(self, now: "Provenance") -> str:
        """How the same run would be made otherwise now, as the end of a sentence. Empty if it would not."""
        then_settings, now_settings = (on_any_machine(one.settings) | {"wandb": None} for one in (self, now))
        if changes := first_differences(then_settings, now_settings):
            return f"was made with other settings ({changes})"
        for key, code in now.code.items():
            if self.code.get(key) and not same_code(self.code[key], code):
                cause = f"revision {self.code[key].get('revision')}" if "revision" in code else "other code"
                return f"was made with {cause} of the {key}"
        for split, description in now.data.items():
            if split in self.data and not same_data(then := self.data[split], description):
                if " maps" in split:
                    return f"was made with other environment maps (the {split} have changed)"
                moved = sorted(set(description["subjects"]) ^ set(then.get("subjects", ())))
                cause = f"its subjects differ in {', '.join(moved)}" if moved else "its content differs"
                return f"was made with other data (the {split} split has changed: {cause})"
        return ""

    @property
    def folds(self) -> dict[str, list[int]]:
        """Each `test_fold` that is set, by its key."""
        return {key: value for key, value in flatten(self.settings).items() if key.endswith(_FOLD) and value}

    def same_but_for_seed(self, other: "Provenance") -> bool:
        """Whether the two differ only in their seed or their fold, and so in who is in which split."""
        counts = [{key: count for key, (_, count) in one.folds.items()} for one in (self, other)]
        shared = self.data.keys() & other.data.keys() if self.folds == other.folds else ()
        ours, theirs = (deciding_settings(one.settings) for one in (self, other))
        for key in ours.keys() ^ theirs.keys():
            is_of_component = f"{key.rpartition('.')[0]}.type" in ours.keys() & theirs.keys()
            if is_of_component or is_later_default(key, (ours | theirs)[key]):  # one run predates it
                ours[key] = theirs[key] = None
        return (
            not first_differences(ours, theirs)
            and self.code.keys() == other.code.keys()
            and all(same_code(code, other.code[key]) for key, code in self.code.items())
            and counts[0] == counts[1]
            and all(same_data(self.data[key], other.data[key]) for key in shared)
            and self._lineage() == other._lineage()
        )

    def recipe(self) -> str:
        """A digest of all but the seed and the labels."""
        settings = {
            key: value for key, value in deciding_settings(self.settings).items() if key not in LABELS
        }
        code = {key: one.get("hash", one) for key, one in self.code.items()}
        return digest(settings, code, self.data.get("train", {}).get("fingerprint"), self._lineage())

    def _lineage(self) -> dict[str, str]:
        return {key: one.get("recipe") or one["weights"] for key, one in self.ancestors.items()}


def on_any_machine(config: Tree) -> Tree:
    """The settings that a begun run keeps: all but its paths, its number of workers and its photo pipeline."""
    train = without_paths(config.get("train", {})) | {"workers": None}
    return without_paths(config) | {"train": train, "photo": None}


def deciding_settings(config: Tree) -> dict[str, Any]:
    """Return the settings that decide the weights, by dotted key. The data's content stands for paths and folds."""
    return {
        key: value
        for key, value in flatten(without_paths(config)).items()
        if not key.endswith(_FOLD)
        and not any(key == name or key.startswith(f"{name}.") for name in _INCIDENTAL)
    }


def describe_ancestor(key: str, path: Path) -> dict[str, str] | None:
    """Describe the weights at this path. Return None where there is nothing, or a folder that is no run."""
    if path.is_file():
        return {"weights": file_digest(path)[:20]}
    if not ((path / "run.json").is_file() and (path / "model.safetensors").is_file()):
        return None
    run, content = Run(path), hashlib.sha256()
    prefix = f"{key.split('.')[1]}." if ".init_from" in key else ""
    for name, weight in sorted(run.weights().items()):
        if name.startswith(prefix):
            content.update(name.encode() + bytes(weight.double().numpy().data))
    return {
        "weights": content.hexdigest()[:20],
        "id": run.record["id"],
        "recipe": Provenance.of(run).recipe(),
    }


def changed_ancestor(run: Run, now: Provenance) -> str:
    """Like `Provenance.change`, for the weights that the run started from."""
    paths = ancestor_paths(now.settings)
    for key, ancestor in now.ancestors.items():
        then, path = run.record["ancestors"].get(key, {}), Path(paths[key])
        is_changed = then.get("weights") != ancestor["weights"]
        if then and "weights" not in then:  # without a digest, only another or a newer run shows a change
            is_changed = path.is_dir() and (
                then.get("id", ancestor["id"]) != ancestor["id"] or Run(path).started > run.started
            )
        if is_changed:
            return f"started from other weights than {path} now holds"
    return ""


def parent_among(runs: Sequence[Run], child: Run, key: str) -> Run | None:
    """Find among `runs` the one that the child's setting `key` named."""
    ancestor = child.record["ancestors"][key]
    found = (run for run in runs if "id" in ancestor and run.record.get("id") == ancestor["id"])
    return next((run for run in found if run.path != child.path and run.started <= child.started), None)


def seen_by(run: Run) -> list[Exposure]:
    """List the subjects that the run and its ancestors were trained or validated on."""
    return upgrade_seen(run.record["seen"], run.config)
