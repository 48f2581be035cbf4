"""What earlier releases stored, brought into today's form as it is read. The files themselves are never changed."""

from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

from relightlab.config.stages import stage_trees
from relightlab.data.dataset import Augmentation, DataSettings
from relightlab.data.leakage import Exposure, root_digest
from relightlab.interfaces.revisions import Code
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree
from relightlab.runs.configs import ancestor_paths, training_components
from relightlab.utils.files import digest, read_json

Record = dict[str, Any]


def upgrade_code(code: dict[str, Code], config: Tree) -> dict[str, Code]:
    """A run from before augmentations were components had their first revision."""
    keys = (key for key in sorted(training_components(config)) if key.startswith("augmentation "))
    return {key: {"revision": 1} for key in keys} | code


def is_later_default(key: str, value: Any) -> bool:
    """Whether a setting under `data.augment`, which another run may predate, is at its default."""
    _, found, name = key.rpartition("data.augment.")
    return bool(found) and plain(Augmentation()).get(name) == value


def upgrade_seen(seen: list[Exposure], config: Tree) -> list[Exposure]:
    """Add each dataset's root where it was not recorded, by the population that such a dataset has by default."""
    common, roots = {"type", *(field.name for field in fields(DataSettings))}, {}
    for stage in stage_trees([config], []).values():
        for owner in filter(None, (stage, stage["train"], *stage["train"].get("sources", {}).values())):
            own = {key: value for key, value in (owner.get("data") or {}).items() if key not in common}
            roots[digest(own)] = root_digest(own)
    return [{"root": roots.get(one.get("population", ""))} | one for one in seen]


def upgrade_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no EMA of the weights, and left no frozen weights out."""
    return {"average": {}, "frozen": []} | state


def upgrade_record(
    record: Record, folder: Path, read_config: Callable[[], Tree], open_record: Callable[[Path], Record]
) -> Record:
    """Return the content of the run.json in `folder` in today's form. `open_record` opens another run's."""
    if record["format_version"] == 1:
        record = _from_format_1(record, read_config())
    # A copy that `eval --out` made of such a run may have kept these paths too.
    for key, ancestor in record.get("ancestors", {}).items():
        if "path" in ancestor:
            identity, seen = _find_parent(Path(ancestor["path"]), folder, record["started"], open_record)
            record["ancestors"][key] = {"recipe": digest(ancestor["path"])} | identity
            record["seen"] += seen
    return record


def _find_parent(
    path: Path, child: Path, started: str, open_record: Callable[[Path], Record]
) -> tuple[dict[str, str], list[Exposure]]:
    """Return the `id` of the run that a child started from and whom that has seen, if it can still be found."""
    place = path if path.exists() else child.parent / path.name  # a sweep's folder moves as a whole
    if not (place / "run.json").is_file() or place.resolve() == child.resolve():
        return {}, []
    parent = read_json(place / "run.json")
    lead = (datetime.fromisoformat(started) - datetime.fromisoformat(parent["started"])).total_seconds()
    if lead < 0:  # it has been trained anew since
        return {}, []
    return {"id": parent["id"]}, open_record(place)["seen"] if lead > 0 else []


def _from_format_1(record: Record, config: Tree) -> Record:
    """Format 1 knew a plugin by its file, an ancestor by its path, and whom it had seen by their names."""
    data, seen = {}, []
    stages = stage_trees([config], [])
    for key, description in record["data"].items():
        split, _, stage = key.partition(" ")
        settings = stages.get(stage[1:-1], config)
        is_training = split in ("train", "check")
        source = (is_training and settings["train"]["data"]) or settings["data"]
        data[key] = _with_file(description, _code(record, f"dataset {source['type']}"))
        if is_training:
            seen.append(
                {
                    "split": "train" if split == "train" else "val",
                    "data": source["type"],
                    "held_out_lights": source.get("hold_out_lights", False),
                    "subjects": {name: [] for name in description["subjects"]},
                }
            )
    return record | {
        "data": data,
        "seen": seen,
        "code": {key: _code(record, key) for key in training_components(config)},
        "ancestors": {key: {"path": path} for key, path in ancestor_paths(config).items()},
    }


def upgrade_results(results: dict[str, Any], record: Record) -> dict[str, Any]:
    """Format 1 did not record the code of metrics and datasets beside the scores."""
    for split in results.keys() & {"val", "test"} if record["format_version"] == 1 else ():
        protocol = results[split]["protocol"]
        for metric in protocol["metrics"].values():
            if "code" not in metric and "file" in (code := _code(record, f"loss {metric['type']}")):
                metric["code"] = code
        results[split]["protocol"] = _with_file(protocol, _code(record, f"dataset {protocol['data']}"))
    return results


def _code(record: Record, key: str) -> Code:
    package = record.get("components", {}).get(key, "")
    # Optimisers and augmentations were no components then.
    if package.startswith("relightlab ") or key.startswith(("optimizer ", "augmentation ")):
        return {"revision": 1}
    name, _, version = package.rpartition(" ")
    file = record.get("sources", {}).get(key) or (name.endswith(".py") and version)
    return {"file": file} if file else {}


def _with_file(description: dict[str, Any], code: Code) -> dict[str, Any]:
    return {"aliases": code} | description if "file" in code else description
