"""What a run's stored settings name: its parts, its components and its ancestors. No plugin need be installed."""

from collections.abc import Iterator

from relightlab.config.schema import keyed_parts
from relightlab.config.stages import stage_trees
from relightlab.data.augment import shipped_augmentations
from relightlab.data.dataset import Augmentation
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


def ancestor_paths(config: Tree) -> dict[str, str]:
    """By setting, the runs and files that parts and losses start from. A stage's are `KEY (STAGE)`."""
    paths: dict[str, str] = {}
    for name, stage in stage_trees([config], []).items():
        own = path_settings({key: stage[key] for key in ("model", "losses") if key in stage})
        paths |= {f"{key} ({name})" if name else key: path for key, path in own.items()}
    return paths
