"""The call behind `relightlab.score`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from relightlab.config.loading import parse_overrides
from relightlab.config.schema import Choice, ModelSettings
from relightlab.data.pairs import scoring_batch
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.external.predictions import Predictions
from relightlab.evaluation.external.task import Task
from relightlab.evaluation.pictures import SAMPLE_PAIRS, outcome_pictures
from relightlab.evaluation.samples import write_samples
from relightlab.evaluation.scores import Scorer, spread
from relightlab.files import write_json, write_text
from relightlab.imaging.images import Encoding
from relightlab.interfaces.component import schema
from relightlab.interfaces.methods import Renderer
from relightlab.model import Model
from relightlab.objective.terms import wanted_guidance
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import Run, check_free
from relightlab.settings.fields import plain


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
    oracle: bool = False,
    preset: str | None = None,
    plugins: Iterable[Plugin] = (),
) -> Run:
    """Score predictions as a run without weights, in the new folder `out`, by default one under runs/."""
    folder = Path(predictions)
    if not folder.is_dir():
        raise RelightError(f"{folder} is not a folder. Give the folder that holds the predictions.")
    if encoding not in get_args(Encoding):
        raise RelightError(f"There is no encoding `{encoding}`. {suggest(encoding, get_args(Encoding))}")
    if out is not None:
        check_free(Path(out))
    registry = Registry(plugins)
    task = Task(overrides, split, registry, preset)
    settings, data = task.settings, task.data
    if "name" not in parse_overrides(overrides):
        settings.name = folder.resolve().name
    predict = Predictions(folder, task, encoding)
    size = settings.data.config.size
    model = Model(ModelSettings(renderer=Choice(_External, schema(_External)(), "relightlab")), size)
    scorer = Scorer(model, settings.eval.metrics, settings.eval.mask)
    data.dataset.expect(wanted_guidance(model, scorer.metrics.values(), []), registry.guidance)
    scores = scorer.score(data, split, settings.eval.max_pairs, show_progress=True, predict=predict)

    config = {
        key: plain(getattr(settings, key)) for key in ("name", "method", "preset", "seed", "data", "eval")
    }
    record = {
        "outside": True,
        "encoding": predict.used_encoding,
        "seed": settings.seed,
        "size": size,
        "oracle": oracle,
    }
    record |= {"parameters": None, "data": {split: data.describe(split)}}
    shown = spread(scores.pairs, SAMPLE_PAIRS)
    pictures = outcome_pictures(scoring_batch(shown, data.dataset.config), predict(shown))
    with Run.creating(out, config, record) as run:
        write_text(run.path / f"scores_{split}.csv", scores.csv())
        write_samples(run.path, split, shown, pictures)
        write_json(run.path / "results.json", {split: scores.summary()})
    return run
