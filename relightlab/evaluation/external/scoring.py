"""The call behind `relightlab.score`, and what `relightlab.evaluate` does with the rows that it makes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from relightlab.config.loading import Tree, parse_overrides
from relightlab.config.schema import Choice, ModelSettings
from relightlab.data.pairs import scoring_batch
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.external.archive import Archive, write_archive
from relightlab.evaluation.external.predictions import Predictions
from relightlab.evaluation.external.task import Task
from relightlab.evaluation.external.writing import PredictionWriter
from relightlab.evaluation.images import SAMPLE_PAIRS, outcome_images
from relightlab.evaluation.measurement import Keep, Predict
from relightlab.evaluation.reopening import require_as_scored, scoring_settings
from relightlab.evaluation.samples import write_samples
from relightlab.evaluation.scores import Scorer, Scores, spread
from relightlab.imaging.images import Encoding
from relightlab.interfaces.component import schema
from relightlab.interfaces.methods import Renderer
from relightlab.interfaces.settings.fields import plain
from relightlab.model import Model
from relightlab.model.objective.terms import wanted_guidance
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import Run, check_free
from relightlab.tracking.wandb import WandbLogger
from relightlab.utils.distributed import current_processes
from relightlab.utils.files import write_json, write_text

#: What an outside row's run.json says of its predictions.
_ORIGIN = ("encoding", "resized_from", "oracle")


class _External(Renderer):
    """Tells the metrics which layers an outside method gives."""

    name = "outside"
    gives = {"image": 3}


def score(
    predictions: str | Path,
    overrides: Sequence[str] = (),
    *,
    split: str = "test",
    out: str | Path | None = None,
    encoding: Encoding = "auto",
    resize: bool = False,
    oracle: bool = False,
    preset: str | None = None,
    plugins: Iterable[Plugin] = (),
) -> Run:
    """Score an outside method's predictions, and store them as a run without weights, which `compare` takes.

    Args:
        predictions: A folder with one image for each pair, named as `relightlab data pairs` named its input.
        overrides: The `data.*` and `eval.*` settings that `data pairs` had, and labels such as `name`. The
            scores go to W&B only if a `wandb.*` setting is given.
        split: The subjects to score: val or test.
        out: The new run folder; by default one under runs/.
        encoding: `linear` or `srgb`. `auto` follows the files' colour tags, or else their bit depth.
        resize: Whether to resample predictions that have another size than the pairs.
        oracle: Whether the method has seen the ground truth. It is then marked and never ranked.
        preset: smoke, quick (the default), paper or highres.
        plugins: Plugin files, or objects with hooks, beyond those that are installed.

    Returns:
        The new run.

    Example:
        >>> import relightlab
        >>> few = ["eval.metrics.lpips=null", "eval.max_pairs=2"]
        >>> own = relightlab.evaluate("runs/ours", few, predictions="relit")
        >>> data = ["data.type=yale_b", "data.root=CroppedYale"]
        >>> row = relightlab.score("relit", [*data, *few], preset="smoke")
        >>> abs(row.results["test"]["l1"] - own["l1"]) < 1e-3
        True
    """
    folder, given = Path(predictions), parse_overrides(overrides)
    if not folder.is_dir():
        raise RelightError(f"{folder} is not a folder. Give the folder that holds the predictions.")
    if encoding not in get_args(Encoding):
        raise RelightError(f"There is no encoding `{encoding}`. {suggest(encoding, get_args(Encoding))}")
    if out is not None:
        check_free(Path(out))
    registry = Registry(plugins)
    task = Task.usual(overrides, split, registry, preset)
    if task.settings.wandb.artifact:
        raise RelightError("An outside method has no model to log. Leave out wandb.artifact.")
    if "name" not in given:
        task.settings.name = folder.resolve().name
    predict = Predictions(folder, task, encoding, resize)
    scores = current_processes().with_cpu_fallback(
        lambda: _scorer(task, registry).score(
            task.data, split, task.settings.eval.max_pairs, show_progress=True, predict=predict
        )
    )
    origin: dict[str, Any] = {"encoding": predict.used_encoding, "oracle": oracle}
    origin |= {"resized_from": sorted(predict.other_sizes)} if predict.other_sizes else {}
    return _write_row(out, task, scores, predict, origin, to_wandb="wandb" in given)


def score_again(
    row: Run,
    changes: Tree,
    split: str,
    out: str | Path | None,
    predictions: str | Path | None,
    registry: Registry,
) -> dict[str, Any]:
    """An outside row's own images take the place of a model, so the pairs must stay as they were."""
    predict = Archive(row)
    if split not in row.results:
        raise RelightError(
            f"{row.path} has an outside method's images of one split alone. Pass --split {next(iter(row.results))}."
        )
    for key in sorted(changes.keys() - {"data", "eval", "name"}):
        raise RelightError(f"`{key}` has no effect on an outside row. Only data.*, eval.* and name do.")
    settings = scoring_settings(row, changes, registry)
    task = Task(settings, Splits(settings.data.create()), split)
    scorer = _scorer(task, registry)
    require_as_scored(row, task.data, split)
    predict.require(task.pairs)
    keep: Keep | None = None if predictions is None else PredictionWriter(predictions, task)
    scores = scorer.score(task.data, split, settings.eval.max_pairs, True, predict, keep)
    if out is not None and current_processes().is_main:
        origin = {key: row.record[key] for key in _ORIGIN if key in row.record}
        _write_row(out, task, scores, predict, origin, to_wandb=False)
    return scores.summary()


def stand_in(size: int) -> Model:
    """An outside method as a model, which is never run."""
    return Model(ModelSettings(renderer=Choice(_External, schema(_External)(), "relightlab")), size)


def _scorer(task: Task, registry: Registry) -> Scorer:
    model, mask = stand_in(task.settings.data.config.size), task.settings.eval.mask
    scorer = Scorer(model, task.settings.eval.metrics, mask, task.settings.eval.protocol)
    task.data.dataset.expect(wanted_guidance(model, scorer.metrics.values(), [mask]), registry.guidance)
    return scorer


def _write_row(
    out: str | Path | None,
    task: Task,
    scores: Scores,
    predict: Predict,
    origin: dict[str, Any],
    to_wandb: bool,
) -> Run:
    settings, split = task.settings, task.split
    keys = ["name", "method", "preset", "seed", "data", "eval", *["wandb"] * to_wandb]
    record = {"outside": True, **origin, "seed": settings.seed, "size": settings.data.config.size}
    record |= {"parameters": None, "data": {split: task.data.describe(split)}}
    shown = spread(scores.pairs, SAMPLE_PAIRS)
    images = outcome_images(scoring_batch(shown, task.data.dataset.config), predict(shown))
    with Run.creating(out, {key: plain(getattr(settings, key)) for key in keys}, record) as run:
        write_text(run.path / f"scores_{split}.csv", scores.csv())
        write_samples(run.path, split, shown, images)
        write_archive(run, scores.pairs, predict)
        write_json(run.path / "results.json", {split: scores.summary()})
    if to_wandb:
        logger, panels = (
            WandbLogger(settings.wandb, settings.components()),
            {name: np.hstack(list(one)) for name, one in images.items()},
        )
        logger.relightlab_run_start(run)
        logger.relightlab_evaluation(0, split, scores.summary(), panels, final=True)
        logger.relightlab_run_end(run, finished=True)
    return run
