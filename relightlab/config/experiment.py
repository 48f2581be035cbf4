"""From an experiment file, a preset and overrides to checked settings with their components found."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, get_args

from relightlab.config.defaults import SHARED_BY_SOURCES, preset_settings, with_defaults
from relightlab.config.interpolation import escaped, interpolated
from relightlab.config.loading import (
    SHIPPED,
    UNNAMED,
    Source,
    find_experiment,
    is_stored,
    parse_overrides,
    read_experiment,
)
from relightlab.config.merging import merge, merged
from relightlab.config.schema import Choice, Experiment, ModelSettings, PhotoSettings
from relightlab.config.stages import SECTIONS, Preset, stage_trees
from relightlab.config.typos import refuse_unknown_names, refuse_unused_vars
from relightlab.data.augment import Shipped, shipped_augmentations
from relightlab.data.dataset import Augmentation, Dataset
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.component import Component, schema
from relightlab.interfaces.settings.fields import fill, plain
from relightlab.interfaces.settings.presets import (
    CAPPING_PRESET,
    DEFAULT_PRESET,
    PRESET_CHAIN,
    PRESETS,
    quick_batch_size,
)
from relightlab.interfaces.settings.trees import Tree, difference, flatten, path_settings
from relightlab.registry import PHOTO_KINDS, Registry
from relightlab.utils.redaction import is_secret
from relightlab.utils.shell import command_line

_METRICS = {name: {"type": name} for name in ("l1", "l2", "lpips", "dssim", "ms_dssim", "psnr")}
DEFAULTS: Tree = {
    "data": {"type": "virtual_stage"},
    "eval": {"metrics": _METRICS | {"normal_error": {"type": "angular_error", "layer": "normals"}}},
}


def load_experiment(
    source: Source, overrides: Sequence[str], registry: Registry, preset: str | None = None
) -> Experiment:
    """Lay these over one another: the preset, each file followed by its own `presets:`, and the overrides."""
    found = source if isinstance(source, Mapping) else find_experiment(Path(source))
    files, changes = read_experiment(found), parse_overrides(overrides)
    path, trees = found if isinstance(found, Path) else UNNAMED, list(files.values())
    _check_files(path, trees, source)
    refuse_unknown_names([DEFAULTS, *trees, changes], registry.entries["loss"])
    if is_stored(path):
        return _repeat(path, trees[-1], changes, registry, preset)
    own = [tree for file, tree in list(files.items())[1:] if file.parent != SHIPPED.resolve()]
    refuse_unused_vars([tree for tree in trees if tree not in own], [*own, changes])
    for tree in trees[:-1]:
        tree.pop("name", None)
    own_preset = next((tree["preset"] for tree in (changes, *reversed(trees)) if "preset" in tree), None)
    preset = _check_preset(preset or own_preset or DEFAULT_PRESET)
    trees.insert(0, DEFAULTS | {"name": path.stem})
    presets = _presets(preset, [_presets_of(tree, path) for tree in trees])
    return _check_stages(stage_trees(trees, [changes, {"preset": preset}], presets), registry)


def as_file(experiment: Experiment) -> Tree:
    """The content of a file that gives these settings, with nothing to extend."""
    tree = plain(experiment)
    tree["eval"]["metrics"] = dict.fromkeys(DEFAULTS["eval"]["metrics"]) | tree["eval"]["metrics"]
    if experiment.preset == CAPPING_PRESET:  # which wins over all but a file's own settings for it
        caps = PRESETS[CAPPING_PRESET]
        own = {section: {key: tree[section][key] for key in caps[section]} for section in caps}
        stages = {stage["name"]: {"train": stage.get("train", {})} for stage in tree["stages"]}
        tree["presets"] = {CAPPING_PRESET: own | {"stages": stages}}
    return escaped(tree)


def _check_files(path: Path, trees: Sequence[Tree], source: Source) -> None:
    if "experiments" in trees[-1]:
        command = command_line("relightlab", "sweep", path if isinstance(source, Mapping) else source)
        raise RelightError(f"{path} is a sweep, not an experiment. Run it with: {command}")
    if not any(trees):
        raise RelightError(f"{path} is empty. Start it with `extends: ours_dssim.yaml`.")
    for key in (key for tree in trees for key in tree):
        if key == "defaults" or get_close_matches(key.lower(), ["extends"], cutoff=0.8):
            raise RelightError(f"There is no setting `{key}` in {path}. Did you mean `extends`?")


def _presets(preset: str, by_file: Sequence[dict[str, Tree]]) -> list[Preset]:
    """What the core and each file say of the preset, weakest first. The first file holds the defaults."""

    def layers(name: str) -> list[Preset]:
        found = [Preset(PRESETS[name], 1)]
        for position, presets in enumerate(by_file, 1):
            found += [Preset(presets[one], position) for one in PRESET_CHAIN[name] if one in presets]
        return found

    if preset != CAPPING_PRESET:
        return layers(preset)
    return [*layers(DEFAULT_PRESET), *(Preset(tree, len(by_file)) for tree, _ in layers(preset))]


def _check_stages(trees: dict[str, Tree], registry: Registry) -> Experiment:
    """The last stage is the experiment. Its `stages` say how each differs from it."""
    checked = {}
    for name, tree in trees.items():
        with naming_stage(name if len(trees) > 1 else ""):
            stage = check_experiment(tree, registry)
            batch = {"batch_size": quick_batch_size(stage.training_size)}
            if "batch_size" not in tree.get("train", {}) and stage.train.batch_size != batch["batch_size"]:
                stage = check_experiment(tree | {"train": tree.get("train", {}) | batch}, registry)
        checked[name] = stage
    if len(checked) > 1:
        sections = {
            name: {key: plain(getattr(one, key)) for key in SECTIONS} for name, one in checked.items()
        }
        last = list(sections.values())[-1]
        stage.stages = [{"name": name, **difference(last, own)} for name, own in sections.items()]
    return stage


def stages_of(experiment: Experiment, registry: Registry) -> dict[str, Experiment]:
    """Each stage as an experiment of its own, in order. One without stages is its only stage, called ""."""
    if not experiment.stages:
        return {"": experiment}
    *earlier, (last, _) = stage_trees([plain(experiment)]).items()
    return {name: check_experiment(tree, registry) for name, tree in earlier} | {last: experiment}


@contextmanager
def naming_stage(name: str) -> Iterator[None]:
    try:
        yield
    except RelightError as error:
        if not name:
            raise
        raise type(error)(f"In the stage `{name}`: {error}") from error


def _repeat(path: Path, tree: Tree, changes: Tree, registry: Registry, preset: str | None) -> Experiment:
    """A run's own settings are complete: no default or preset applies to them again."""
    if {preset, changes.get("preset")} - {None, tree.get("preset")}:
        raise RelightError(
            f"{path} is resolved for the preset {tree.get('preset')}. For another, start from the experiment file."
        )
    refuse_unused_vars([tree], [changes])
    trees = stage_trees([tree], [changes])
    for key, value in (item for stage in trees.values() for item in flatten(stage | {"vars": {}}).items()):
        if is_secret(key) and type(value) is str and "${" in value:
            raise RelightError(
                f"`{key}` is a secret, which {path} does not hold. Give it again, as in '{key}=${{oc.env:NAME}}'."
            )
    return _check_stages(trees, registry)


def check_experiment(tree: Tree, registry: Registry) -> Experiment:
    """Interpolate a tree, and check it against the schemas of the core and of the components that it names."""
    return interpolated(tree, partial(with_defaults, registry), partial(_check_experiment, registry=registry))


def _check_experiment(tree: Tree, registry: Registry) -> Experiment:
    experiment = fill(Experiment, tree, "")
    preset = _check_preset(experiment.preset)

    def choose_losses(named: Tree, key: str) -> dict[str, Choice]:
        kept = {name: value for name, value in named.items() if value is not None}
        return {
            name: choose("loss", value, f"{key}.{name}", registry, preset) for name, value in kept.items()
        }

    experiment.data = choose("dataset", experiment.data, "data", registry, preset)
    _check_training_data(experiment, registry)
    optimizer = experiment.optimizer
    optimizer = {"type": "muon"} | optimizer if isinstance(optimizer, dict) else optimizer
    experiment.optimizer = choose("optimizer", optimizer, "optimizer", registry, preset)
    experiment.model = check_model(tree.get("model", {}), registry, preset)
    experiment.photo = _check_photo(tree.get("photo", {}), registry)
    experiment.losses = choose_losses(experiment.losses, "losses")
    experiment.eval.metrics = choose_losses(experiment.eval.metrics, "eval.metrics")
    for name, source in experiment.sources().items() if experiment.losses else ():
        owner = "" if source.data is experiment.data else f"train.sources.{name}." if name else "train."
        options, key = source.data.config.augment, f"{owner}data.augment"
        source.data.augmentations = choose_augmentations(options, key, registry, preset)
    return experiment


def choose_augmentations(options: Augmentation, key: str, registry: Registry, preset: str) -> list[Choice]:
    """The shipped ones that `options` turn on and its `extra` ones, in order. Those gain their defaults there."""
    listed = options.extra if isinstance(options.extra, list) else [options.extra]
    extra = [
        choose("augmentation", values, f"{key}.extra.{index}", registry, preset)
        for index, values in enumerate(listed)
        if values is not None
    ]
    options.extra = plain(extra) or None
    shipped, chain = shipped_augmentations(options), []
    for name in (*get_args(Shipped), None):
        chain += [choice for choice in extra if choice.config.before == name]
        if name in shipped:
            chain.append(choose("augmentation", {"type": name} | shipped[name], key, registry, preset))
    return chain


def _check_training_data(experiment: Experiment, registry: Registry) -> None:
    train = experiment.train
    shared = {name: getattr(experiment.data.config, name) for name in SHARED_BY_SOURCES}
    sources = {name: source for name, source in train.sources.items() if source is not None}
    if train.data is not None and sources:
        raise RelightError("Both train.data and train.sources are set. Make the first one of the sources.")
    train.sources = dict(sources)
    owners: dict[str, Any] = {"train": train} | {
        f"train.sources.{name}": one for name, one in sources.items()
    }
    for key, owner in owners.items():
        if owner.data is not None:
            values = shared | owner.data if isinstance(owner.data, dict) else owner.data
            owner.data = choose("dataset", values, f"{key}.data", registry, experiment.preset)


def check_model(tree: Any, registry: Registry, preset: str = DEFAULT_PRESET) -> ModelSettings:
    model = fill(ModelSettings, tree, "model")
    chosen = {
        key: choose(key.partition(".")[0], value, f"model.{key}", registry, preset)
        for key, value in model.parts().items()
    }
    refiners = [choice for key, choice in chosen.items() if key.startswith("refiner.")]
    return replace(
        model,
        encoder=chosen.get("encoder"),
        renderer=chosen.get("renderer"),
        refiner=refiners or chosen.get("refiner"),
    )


def model_for_inference(tree: Tree, changes: Tree, registry: Registry) -> ModelSettings:
    """A finished run's `model` with `changes` laid over it, which may hold only secrets and `inference` settings."""
    allowed = check_model(tree, registry).inference()
    for key in flatten(changes):
        if not (is_secret(key) or any(key == name or key.startswith(f"{name}.") for name in allowed)):
            fix = (
                suggest(key, allowed)
                if allowed
                else "This model has no setting that is marked inference=True."
            )
            raise RelightError(f"`{key}` cannot change once a run is trained. {fix}")
    return interpolated(
        merge({"model": tree}, changes),
        partial(with_defaults, registry),
        lambda whole: {"model": check_model(whole["model"], registry)},
    )["model"]


def photo_for_inference(tree: Tree, changes: Tree, encoder: Any, registry: Registry) -> dict[str, Choice]:
    """A finished run's `photo` with `changes` laid over it, by kind. What neither names suits the `encoder`."""
    defaults = {kind: {"type": registry.preferred(kind, encoder)} for kind in PHOTO_KINDS}
    stored = {kind: part for kind, part in tree.items() if part is not None}
    photo = interpolated(
        merge({"photo": defaults | stored}, changes),
        partial(with_defaults, registry),
        lambda whole: {"photo": _check_photo(whole["photo"], registry)},
    )["photo"]
    return _check_photo(defaults, registry).parts() | photo.parts()


def _check_photo(tree: Any, registry: Registry) -> PhotoSettings:
    named = fill(PhotoSettings, tree, "photo").parts().items()
    return PhotoSettings(
        **{kind: choose(kind, values, f"photo.{kind}", registry, DEFAULT_PRESET) for kind, values in named}
    )


def changes_scoring(changes: Tree, settings: Experiment) -> bool:
    """Whether overrides that gave `settings` have changed what is scored, and not just where its files lie."""
    free = ("data.augment.", "data.test_fold", "eval.splits", "eval.metrics.", "eval.protocol")
    paths = path_settings({"data": plain(settings.data)}).keys() - {"data.envmaps"}
    return any(
        key.startswith(("data.", "eval.")) and not key.startswith(free)
        for key in flatten(changes).keys() - paths
    )


def dataset_from(overrides: Sequence[str], registry: Registry, preset: str = DEFAULT_PRESET) -> Dataset:
    """The dataset that `data.*` overrides describe, with no experiment around it."""
    changes = parse_overrides(overrides)
    for key in sorted(changes.keys() - {"data"}):
        raise RelightError(f"`{key}` has no effect here. Only data.* settings do, such as data.size=64.")
    tree = merged([DEFAULTS, PRESETS[_check_preset(preset)], changes, {"preset": preset}])
    return check_experiment({key: tree[key] for key in ("preset", "data")}, registry).data.create()


def choose(kind: str, values: Any, key: str, registry: Registry, preset: str) -> Choice:
    """The component that `values` names, with its settings checked."""
    if not isinstance(values, dict) or not isinstance(values.get("type"), str):
        if isinstance(values, str) and values.lower() in ("none", "false", "off"):
            raise RelightError(f"`{key}` is set to {values}. To drop it, write null.")
        example = values if isinstance(values, str) else "NAME"
        typo = [name for name in values if str(name).lower() == "type"] if isinstance(values, dict) else []
        instead = f" (not `{typo[0]}`)" if typo and typo != ["type"] else ""
        raise RelightError(
            f"`{key}` needs a `type`{instead}. Set {key}.type={example}; `relightlab list` shows the names."
        )
    entry = registry.find(kind, values["type"], f"{key}.type")
    own = {name: value for name, value in values.items() if name != "type"}
    settings = merge(preset_settings(entry.component, preset), own, (key,))
    for name in sorted(settings.keys() - _setting_names(entry.component), key=str):
        if owners := [
            other for other, e in registry.entries[kind].items() if name in _setting_names(e.component)
        ]:
            raise RelightError(
                f"The {kind} {values['type']} has no setting `{key}.{name}`. "
                f"{suggest(name, _setting_names(entry.component))} Or set {key}.type to {' or '.join(owners)}."
            )
    return Choice(entry.component, fill(schema(entry.component), settings, key), entry.package)


def _setting_names(component: type[Component]) -> set[str]:
    return {field.name for field in fields(schema(component))}


def _check_preset(name: Any) -> str:
    if not isinstance(name, str) or name not in PRESETS:
        raise RelightError(f"There is no preset `{name}`. {suggest(str(name), PRESETS)}")
    return name


def _presets_of(tree: Tree, path: Path) -> dict[str, Tree]:
    presets = tree.pop("presets", {})
    if not isinstance(presets, dict) or not all(isinstance(value, dict) for value in presets.values()):
        raise RelightError(
            f"`presets` in {path}, or a file that it extends, must map preset names to settings."
        )
    return {_check_preset(name): value for name, value in presets.items()}
