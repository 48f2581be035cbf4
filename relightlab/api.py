"""The calls behind `relightlab.run`, `resume`, `evaluate` and `load`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from relightlab.config.experiment import (
    check_experiment,
    load_experiment,
    model_for_inference,
    photo_for_inference,
)
from relightlab.config.loading import Source, parse_overrides
from relightlab.config.schema import Experiment, ModelSettings
from relightlab.console import say
from relightlab.data.fingerprints import Description, same_data
from relightlab.data.guidance import lacking
from relightlab.data.leakage import find_leak
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.external.task import Task
from relightlab.evaluation.external.writing import PredictionWriter, check_destination
from relightlab.evaluation.reopening import scoring_settings
from relightlab.evaluation.scores import Scorer
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import Tree, first_differences, without_paths
from relightlab.model import Model
from relightlab.model.objective.terms import wanted_guidance
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import Run, check_free
from relightlab.runs.provenance import on_any_machine, seen_by
from relightlab.utils.distributed import current_processes, using_device
from relightlab.utils.files import write_text
from relightlab.utils.hardware import memory_advice

RunPath = str | os.PathLike[str]

_SCORED_SPLITS = ("val", "test", "all")
#: Under `data` in a run's record.
_OF_SCORING = ("val", "test", "scored maps")


def run(
    experiment: Source,
    overrides: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    device: str = "auto",
    plugins: Iterable[Plugin] = (),
) -> Run:
    """Train and score an experiment in a new run folder.

    Args:
        experiment: A YAML file, the name of a shipped one, or a file's content as a dict or a `DictConfig`.
        overrides: Settings as `key=value` texts.
        out: The new folder; by default one under runs/.
        preset: smoke, quick (the default), paper or highres.
        device: cpu, cuda, cuda:N or mps. `auto` takes a GPU where there is one.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The finished run.

    Example:
        >>> import relightlab
        >>> experiment = {"extends": "direct", "eval": {"metrics": {"lpips": None}}}
        >>> data = ["data.type=yale_b", "data.root=CroppedYale"]
        >>> relightlab.run(experiment, data, preset="smoke").results["training"]["steps"]
        4
    """
    registry = Registry(plugins)
    settings = load_experiment(experiment, overrides, registry, preset)
    if out is not None:
        check_free(Path(out))
    from relightlab.training.run import train_and_score  # slow to import, and `load` needs none of it

    with using_device(device):
        return train_and_score(settings, registry, out)


def resume(
    path: RunPath, overrides: Sequence[str] = (), *, device: str = "auto", plugins: Iterable[Plugin] = ()
) -> Run:
    """Continue a run from its newest checkpoint.

    Args:
        path: The run folder. A finished run is returned as it is.
        overrides: They may only say where files have moved, such as data.root, give secrets, and set train.workers.
        device: cpu, cuda, cuda:N or mps. `auto` takes a GPU where there is one.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The finished run.

    Example:
        >>> import relightlab
        >>> relightlab.resume("runs/ours").finished
        True
    """
    folder = Run(Path(path))
    if folder.finished:
        return folder
    from relightlab.training.run import train_and_score

    registry = Registry(plugins)
    registry.remember_packages(folder.record["components"])
    settings = load_experiment(folder.path / "config.yaml", overrides, registry)
    stored = plain(check_experiment(folder.config, registry))
    if changes := first_differences(on_any_machine(stored), on_any_machine(plain(settings))):
        raise RelightError(
            f"A begun run keeps its settings ({changes}). Only paths, such as data.root, and train.workers can change."
        )
    with using_device(device):
        return train_and_score(settings, registry, folder)


def load(path: RunPath, overrides: Sequence[str] = (), *, plugins: Iterable[Plugin] = ()) -> Model:
    """Load a run's best weights as a model, without the run's data.

    Args:
        path: A run folder, `pretrained:NAME` or `hf://USER/REPO`.
        overrides: They may change the settings that are marked `inference`, and give secrets.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The model, on the CPU and in eval mode.

    Example:
        >>> import relightlab, torch
        >>> from relightlab.physics import direction
        >>> model = relightlab.load("pretrained:portrait")
        >>> model.relight(torch.rand(1, 3, 64, 64), direction(45, 20)).shape
        torch.Size([1, 3, 64, 64])
    """
    return _load(Run(Path(path)), parse_overrides(overrides), Registry(plugins))[0]


def evaluate(
    path: RunPath,
    overrides: Sequence[str] = (),
    *,
    split: str = "test",
    out: str | Path | None = None,
    predictions: str | Path | None = None,
    device: str = "auto",
    plugins: Iterable[Plugin] = (),
) -> dict[str, Any]:
    """Score a run again, without changing it.

    Args:
        path: A run folder, `pretrained:NAME` or `hf://USER/REPO`.
        overrides: They may change `data`, `eval`, `name` and the model's settings that are marked `inference`.
        split: The subjects to score: val, test or all.
        out: A new run folder for the same weights and these scores, which `compare` takes.
        predictions: A new folder for each pair's relit image, for `score` or for other tools.
        device: cpu, cuda, cuda:N or mps. `auto` takes a GPU where there is one.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        Each metric's mean by name, with the means by `subjects` and `groups`, and the `protocol`.

    Example:
        >>> import relightlab
        >>> scores = relightlab.evaluate("runs/ours", ["~eval.metrics.lpips", "eval.max_pairs=2"])
        >>> scores["pairs"], 0 < scores["dssim"] < 1
        (2, True)
    """
    if split not in _SCORED_SPLITS:
        raise RelightError(f"There is no split `{split}` to score. {suggest(split, _SCORED_SPLITS)}")
    folder, registry, changes = Run(Path(path)), Registry(plugins), parse_overrides(overrides)
    of_model = {key: changes.pop(key) for key in changes.keys() - {"data", "eval", "name"}}
    if out is not None:
        if split == "all":
            raise RelightError("Comparisons are made on val or test. Choose one of them, or leave out --out.")
        check_free(Path(out))
    with using_device(device):
        processes = current_processes()
        if predictions is not None:
            processes.on_main(lambda: check_destination(Path(predictions), out))
        return processes.with_cpu_fallback(
            lambda: _evaluate(folder, changes, of_model, split, out, predictions, registry)
        )


def _evaluate(
    folder: Run,
    changes: Tree,
    of_model: Tree,
    split: str,
    out: str | Path | None,
    predictions: str | Path | None,
    registry: Registry,
) -> dict[str, Any]:
    if folder.record.get("outside"):
        from relightlab.evaluation.external.scoring import score_again  # slow to import

        return score_again(folder, changes | of_model, split, out, predictions, registry)
    training = folder.results["training"] if out is not None else {}
    processes = current_processes()
    model, parts = _load(folder, of_model, registry)
    model.to(processes.device)
    settings = scoring_settings(folder, changes, registry)
    data = Splits(settings.data.create())
    mask = settings.eval.mask
    scorer = Scorer(model, settings.eval.metrics, mask, settings.eval.protocol)
    data.dataset.expect(wanted_guidance(model, scorer.metrics.values(), [mask]), registry.guidance)
    if mask and "mask" not in changes.get("eval", {}) and lacking(data[split], [mask]):
        say(f"This data has no `{mask}`, so it is scored under its own mask, or whole.")
        scorer.mask = mask = "mask"
    scorer.excuse_unguided(
        data[split], settings.eval.metrics.keys() - changes.get("eval", {}).get("metrics", {})
    )
    keep = None if predictions is None else PredictionWriter(predictions, Task(settings, data, split))
    with memory_advice("Lower data.size, or leave out LPIPS with eval.metrics.lpips=null."):
        scores = scorer.score(data, split, settings.eval.max_pairs, show_progress=True, keep=keep)
    if (count := len(data.pairs(split))) > len(scores.pairs):
        say(f"Scored {len(scores.pairs)} of {count} pairs. eval.max_pairs=null scores them all.")
    recorded = folder.record["data"]
    if split in recorded and not same_data(recorded[split], data.describe(split)):
        say(f"These {split} captures differ from those that the run was scored on.")
    scores.leak = find_leak(seen_by(folder), data, split)
    if scores.leak:
        say(f"The model was {scores.leak.cause}, so these scores flatter it and are never ranked.")
    if out is not None and processes.is_main:
        from relightlab.evaluation.images import PairImages
        from relightlab.evaluation.results import write_results  # slow to import

        settings.model = parts
        settings.eval.splits, settings.eval.mask = [split], mask  # type: ignore[list-item]
        with _copying(folder, Path(out), settings, {split: data.describe(split)}, registry) as copy:
            write_results(copy, PairImages(model, data, processes.device), {split: scores}, training)
    return scores.summary()


@contextmanager
def _copying(
    run: Run, out: Path, scoring: Experiment, data: dict[str, Description], registry: Registry
) -> Iterator[Run]:
    """A new run with the weights, log and provenance of `run`, to be scored by other settings."""
    config, record = run.config, run.record
    trained = plain(check_experiment({key: config[key] for key in ("preset", "data")}, registry).data)
    if without_paths(trained) != without_paths(plain(scoring.data)):
        for owner in config["train"].get("sources", {}).values() or [config["train"]]:
            owner["data"] = owner["data"] or config["data"]
    config |= {key: plain(getattr(scoring, key)) for key in ("name", "data", "model", "eval")}
    chosen = [scoring.data, *scoring.eval.metrics.values()]
    parts = [key for key in record["code"] if not key.startswith(("loss ", "optimizer ", "augmentation "))]
    record = record | {
        "data": {key: one for key, one in record["data"].items() if key not in _OF_SCORING} | data,
        "components": record["components"] | {choice.key: choice.package for choice in chosen},
        "code": record["code"] | {key: registry.code(key) for key in parts},
        "seen": seen_by(run),
    }
    with Run.creating(out, config, record) as copy:
        copy.save_weights(run.weights())
        write_text(copy.log, run.log.read_text("utf-8") if run.log.is_file() else "")
        yield copy


def _load(folder: Run, changes: Tree, registry: Registry) -> tuple[Model, ModelSettings]:
    if folder.record.get("outside"):
        raise RelightError(f"{folder.path} holds an outside method's scores and no model. Use `compare`.")
    registry.remember_packages(folder.record["components"])
    registry.warn_of_changed_code(folder.record["code"])
    if not folder.finished:
        say(f"{folder.path} has not finished: these are its best weights so far.")
    of_photo = {key: changes[key] for key in changes.keys() & {"photo"}}
    of_model = {key: changes[key] for key in changes.keys() - {"photo"}}
    settings = model_for_inference(folder.config["model"], of_model, registry)
    with torch.random.fork_rng(devices=[]):
        model = Model(settings, folder.record["size"])
    try:
        model.load_state_dict(folder.weights())
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise RelightError(
            f"The weights in {folder.path} do not fit its config.yaml ({cause}). If a plugin has changed, go "
            "back to its code of that time; run.json lists the versions. Or else restore config.yaml."
        ) from error
    model.path = folder.path
    model.photo = photo_for_inference(
        folder.config.get("photo", {}), of_photo, model.parts.get("encoder"), registry
    )
    model.appearance, model.seen = folder.record.get("appearance"), seen_by(folder)
    if model.appearance is None and (entry := registry.entries["dataset"].get(folder.config["data"]["type"])):
        model.appearance = getattr(entry.component, "appearance", None)  # the first runs recorded none
    return model.to(memory_format=torch.channels_last).eval(), settings
