"""The calls behind `relightlab.run`, `resume`, `evaluate` and `load`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from relightlab.config.experiment import check_experiment, check_model, load_experiment
from relightlab.config.loading import merge, parse_overrides
from relightlab.console import say
from relightlab.data.guidance import lacking
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.scores import Scorer
from relightlab.model import Model
from relightlab.registry import Plugin, Registry
from relightlab.team import current_team
from relightlab.training.folder import Run, check_free
from relightlab.training.hardware import memory_advice

RunPath = str | os.PathLike[str]

_SCORED_SPLITS = ("val", "test", "all")


def run(
    experiment: str | Path,
    overrides: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    plugins: Iterable[Plugin] = (),
) -> Run:
    """Train and score an experiment in the new folder `out`, by default one under runs/."""
    registry = Registry(plugins)
    settings = load_experiment(experiment, overrides, registry, preset)
    if out is not None:
        check_free(Path(out))
    from relightlab.training.session import start  # slow to import, and `load` needs none of it

    return start(settings, registry, out)


def resume(path: RunPath, *, plugins: Iterable[Plugin] = ()) -> Run:
    """Continue a run from its newest checkpoint. A finished run is returned as it is."""
    folder = Run(Path(path))
    if folder.finished:
        return folder
    from relightlab.training.session import carry_on

    registry = Registry(plugins)
    registry.note_changes(folder.record)
    carry_on(check_experiment(folder.config, registry), registry, folder)
    return folder


def load(path: RunPath, *, plugins: Iterable[Plugin] = ()) -> Model:
    """A run's best weights as a model on the CPU, ready to relight. The run's data is not needed."""
    return _load(Run(Path(path)), Registry(plugins))


def evaluate(
    path: RunPath, overrides: Sequence[str] = (), *, split: str = "test", plugins: Iterable[Plugin] = ()
) -> dict[str, Any]:
    """Score a run on `val`, `test` or `all` subjects. Overrides of `data` and `eval` apply; the run is not changed."""
    if split not in _SCORED_SPLITS:
        raise RelightError(f"There is no split `{split}` to score. {suggest(split, _SCORED_SPLITS)}")
    folder, registry, changes = Run(Path(path)), Registry(plugins), parse_overrides(overrides)
    for key in sorted(changes.keys() - {"data", "eval"}):
        raise RelightError(
            f"`{key}` cannot change once a run is trained. Only data.* and eval.* can be overridden."
        )
    team = current_team()
    model = _load(folder, registry).to(team.device)
    config = folder.config
    settings = check_experiment(
        merge({key: config[key] for key in ("preset", "data", "eval")}, changes), registry
    )
    data = Splits(settings.data.create())
    mask = settings.eval.mask
    if mask and "mask" not in changes.get("eval", {}) and lacking(data[split], [mask]):
        say(f"This data has no `{mask}`, so it is scored under its own mask, or whole.")
        mask = "mask"
    scorer = Scorer(model, settings.eval.metrics, folder.record["size"], team, mask)
    scorer.excuse_unguided(
        data[split], settings.eval.metrics.keys() - changes.get("eval", {}).get("metrics", {})
    )
    with memory_advice("Lower data.size, or leave out LPIPS with eval.metrics.lpips=null."):
        summary = scorer.score(data, split, settings.eval.max_pairs, show_progress=True).summary()
    if (count := len(data.pairs(split))) > summary["pairs"]:
        say(f"Scored {summary['pairs']} of {count} pairs. eval.max_pairs=null scores them all.")
    recorded = folder.record["data"]
    if split in recorded and recorded[split] != data.describe(split):
        say(f"These {split} captures differ from those that the run was scored on.")
    if settings.data.config.hold_out_lights and not config["data"].get("hold_out_lights"):
        say("The run did not hold these lights out of its training, so they are not new to it.")
    trained_on = (config["train"]["data"] or config["data"])["type"] == data.dataset.name
    if trained_on and (seen := sorted(set(recorded["train"]["subjects"]) & set(data.subjects[split]))):
        summary["seen_in_training"] = seen
        say(
            f"{len(seen)} of these subjects bear the names of training subjects, so the scores may flatter the model."
        )
    return summary


def _load(folder: Run, registry: Registry) -> Model:
    if folder.record.get("outside"):
        raise RelightError(f"{folder.path} holds an outside method's scores and no model. Use `compare`.")
    registry.note_changes(folder.record)
    if not folder.finished:
        say(f"{folder.path} has not finished: these are its best weights so far.")
    with torch.random.fork_rng(devices=[]):
        model = Model(check_model(folder.config["model"], registry), folder.record["size"])
    try:
        model.load_state_dict(folder.weights())
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise RelightError(
            f"The weights in {folder.path} do not fit its config.yaml ({cause}). If a plugin has changed, go "
            "back to its code of that time; run.json lists the versions. Or else restore config.yaml."
        ) from error
    model.appearance = folder.record.get("appearance")
    return model.to(memory_format=torch.channels_last).eval()
