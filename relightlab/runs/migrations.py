"""Records and results of earlier formats, as today's. The files themselves are never changed."""

from collections.abc import Iterator
from typing import Any

from relightlab.config.schema import keyed_parts
from relightlab.config.stages import stage_trees
from relightlab.data.augment import shipped_augmentations
from relightlab.data.dataset import Augmentation
from relightlab.interfaces.revisions import Code
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree, path_settings


def parts_in(model: Tree) -> dict[str, str]:
    """Each part's name, by its key under `model`."""
    return {key: part["type"] for key, part in keyed_parts(model).items()}


def training_components(config: Tree) -> set[str]:
    """As `KIND NAME`, the components whose code decides the weights, the selecting metric among them."""
    keys = set()
    for stage in stage_trees([config], []).values():
        parts = parts_in(stage.get("model", {})).items()
        keys |= {f"{key.partition('.')[0]} {name}" for key, name in parts}
        keys |= {f"optimizer {stage['optimizer']['type']}"} if "optimizer" in stage else set()
        selecting = stage["eval"]["metrics"].get(stage.get("train", {}).get("select"))
        keys |= {f"loss {loss['type']}" for loss in (*stage.get("losses", {}).values(), selecting) if loss}
        if any(stage.get("losses", {}).values()):
            keys |= {f"augmentation {name}" for name in _augmentations_in(stage)}
    return keys


def _augmentations_in(stage: Tree) -> Iterator[str]:
    train = stage["train"]
    for owner in list(filter(None, train.get("sources", {}).values())) or [train]:
        stored = (owner.get("data") or stage["data"]).get("augment", {})
        options = Augmentation(**{key: value for key, value in stored.items() if hasattr(Augmentation, key)})
        yield from shipped_augmentations(options)
        yield from (extra["type"] for extra in options.extra or ())


def upgrade_code(code: dict[str, Code], config: Tree) -> dict[str, Code]:
    """A run from before augmentations were components had their first revision."""
    keys = (key for key in sorted(training_components(config)) if key.startswith("augmentation "))
    return {key: {"revision": 1} for key in keys} | code


def is_later_default(key: str, value: Any) -> bool:
    """Whether a setting under `data.augment`, which another run may predate, is at its default."""
    _, found, name = key.rpartition("data.augment.")
    return bool(found) and plain(Augmentation()).get(name) == value


def upgrade_record(record: dict[str, Any], config: Tree) -> dict[str, Any]:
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


def ancestor_paths(config: Tree) -> dict[str, str]:
    """By setting, the runs and files that parts and losses start from. A stage's are `KEY (STAGE)`."""
    paths: dict[str, str] = {}
    for name, stage in stage_trees([config], []).items():
        own = path_settings({key: stage[key] for key in ("model", "losses") if key in stage})
        paths |= {f"{key} ({name})" if name else key: path for key, path in own.items()}
    return paths


def upgrade_results(results: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    for split in results.keys() & {"val", "test"}:
        protocol = results[split]["protocol"]
        for metric in protocol["metrics"].values():
            if "code" not in metric and "file" in (code := _code(record, f"loss {metric['type']}")):
                metric["code"] = code
        results[split]["protocol"] = _with_file(protocol, _code(record, f"dataset {protocol['data']}"))
    return results


def _code(record: dict[str, Any], key: str) -> Code:
    package = record.get("components", {}).get(key, "")
    if package.startswith("relightlab ") or key.startswith(
        ("optimizer ", "augmentation ")
    ):  # no components then
        return {"revision": 1}
    name, _, version = package.rpartition(" ")
    file = record.get("sources", {}).get(key) or (name.endswith(".py") and version)
    return {"file": file} if file else {}


def _with_file(description: dict[str, Any], code: Code) -> dict[str, Any]:
    return {"aliases": code} | description if "file" in code else description
