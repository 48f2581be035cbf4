"""Records and results of earlier formats, as today's. The files themselves are never changed."""

from typing import Any

from relightlab.config.loading import Tree
from relightlab.config.schema import keyed_parts
from relightlab.config.stages import stage_trees
from relightlab.interfaces.revisions import Code
from relightlab.settings.trees import path_settings


def parts_in(model: Tree) -> dict[str, str]:
    """Each part's name, by its key under `model`."""
    return {key: part["type"] for key, part in keyed_parts(model).items()}


def training_components(config: Tree) -> set[str]:
    """As `KIND NAME`, the components whose code decides the weights: parts, losses, optimiser, selecting metric."""
    keys = set()
    for stage in stage_trees([config], []).values():
        parts = parts_in(stage.get("model", {})).items()
        keys |= {f"{key.partition('.')[0]} {name}" for key, name in parts}
        keys |= {f"optimizer {stage['optimizer']['type']}"} if "optimizer" in stage else set()
        selecting = stage["eval"]["metrics"].get(stage.get("train", {}).get("select"))
        keys |= {f"loss {loss['type']}" for loss in (*stage.get("losses", {}).values(), selecting) if loss}
    return keys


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
    if package.startswith("relightlab ") or key.startswith("optimizer "):  # which was no component then
        return {"revision": 1}
    name, _, version = package.rpartition(" ")
    file = record.get("sources", {}).get(key) or (name.endswith(".py") and version)
    return {"file": file} if file else {}


def _with_file(description: dict[str, Any], code: Code) -> dict[str, Any]:
    return {"aliases": code} | description if "file" in code else description
