"""`score_on`: each run's scores on other data, under environment maps and on the photo measures."""

from dataclasses import dataclass
from typing import Any

from relightlab.api import evaluate, load
from relightlab.config.experiment import check_experiment
from relightlab.config.loading import parse_overrides
from relightlab.config.merging import merge
from relightlab.config.schema import Experiment, PhotoSettings
from relightlab.console import say
from relightlab.data.fingerprints import file_digests
from relightlab.data.splits import Splits
from relightlab.errors import RelightError
from relightlab.interfaces.revisions import code_of
from relightlab.interfaces.settings.fields import plain
from relightlab.interfaces.settings.trees import without_paths
from relightlab.model import Model
from relightlab.photos.inputs import checked_box
from relightlab.photos.scoring.scores import CAPTURE_SIZE, describe_pipeline, list_photos, score_photos
from relightlab.registry import Plugin, Registry
from relightlab.runs.folder import Run
from relightlab.sweeps.file import Photos, Scoring
from relightlab.sweeps.stored import scoring_overrides, scoring_tree
from relightlab.utils.distributed import current_processes
from relightlab.utils.files import digest

#: Raise this when the photo measures or their leakage check change, so that stored scores are taken again.
_PHOTO_SCORING = {"revision": 3}


@dataclass(frozen=True)
class FurtherScoring:
    """One entry of `score_on`, as it applies to one run."""

    #: Only its `data` and `eval` count.
    settings: Experiment
    split: str
    photos: Photos | None
    #: Of the photo measures, all that decides their scores.
    protocol: dict[str, Any]
    #: A digest of all that decides the scores but the run's photo pipeline. Stored scores with it are current.
    key: str


def plan_scoring(scoring: Scoring, own: Experiment, split: str, registry: Registry) -> FurtherScoring:
    """Check its settings and read its data."""
    photos, changes = scoring.photos, parse_overrides(scoring.overrides or ())
    tree = {key: plain(getattr(own, key)) for key in ("preset", "data", "eval")}
    changes = merge({"data": {"size": CAPTURE_SIZE}} if photos else {}, changes)
    settings = check_experiment(merge(merge(tree, {"eval": {"protocol": None}}), changes), registry)
    protocol: dict[str, Any] = {"data": "photos", "split": split, "subjects": [], "fingerprint": ""}
    if photos is None or photos.captures:
        data = Splits(settings.data.create())
        if photos and photos.box:
            checked_box(photos.box, data.dataset.config.crop_size, "a frame")
        protocol |= {"data": data.dataset.name, **data.describe(split), **data.describe_maps()}
        protocol |= {
            "size": list(data.dataset.config.crop_size),
            "fold": plain(data.dataset.config.test_fold),
        }
    if photos is not None:
        pairs, singles = list_photos(photos.shadowed, photos.clear, photos.portraits, photos.only)
        if not (photos.captures or pairs or singles):
            raise RelightError("`photos` has nothing to score. Give `portraits`, or `shadowed` and `clear`.")
        files = [*(path for pair in pairs for path in pair), *singles]
        protocol |= {"box": plain(photos.box), "photos": digest(file_digests(files)) if files else None}
    code = [code_of(metric.component) for metric in settings.eval.metrics.values()]
    code += [_PHOTO_SCORING] if photos else []
    return FurtherScoring(
        settings, split, photos, protocol, digest(protocol, without_paths(scoring_tree(settings)), code)
    )


def score_further(
    run: Run, scorings: dict[str, FurtherScoring], pipeline: PhotoSettings, plugins: list[Plugin]
) -> None:
    """Store in the run those of the scores that it lacks. An oracle needs its own data's guidance, and gets none.

    Photos are scored with the `pipeline` that is planned now, which need not be the one that the run has stored.
    """
    for name, scoring in () if run.record["oracle"] else scorings.items():
        stored = current_processes().on_main(lambda: run.further_scores)
        overrides: list[Any] = [{"photo": plain(pipeline)}]
        model = load(run, overrides, plugins=plugins) if scoring.photos else None
        then = stored.get(name, {})
        if then.get("key") == scoring.key and then.get("pipeline") == (model and describe_pipeline(model)):
            continue
        say(f"Scoring on {name}")
        try:
            scores = (
                _photo_scores(model, scoring, scoring.photos, plugins)
                if model and scoring.photos
                else _scores(run, scoring, plugins)
            )
        except RelightError as error:
            raise type(error)(f"score_on.{name}: {error}") from error
        if current_processes().is_main:
            run.save_further_scores(stored | {name: scores | {"key": scoring.key}})


def _scores(run: Run, scoring: FurtherScoring, plugins: list[Plugin]) -> dict[str, Any]:
    return evaluate(run, scoring_overrides(run, scoring.settings), split=scoring.split, plugins=plugins)


def _photo_scores(
    model: Model, scoring: FurtherScoring, photos: Photos, plugins: list[Plugin]
) -> dict[str, Any]:
    data, options = scoring.settings.data, vars(photos).copy()
    overrides: list[Any] = [{"data": plain(data)}] if options.pop("captures") else []
    scores = score_photos(model, overrides, split=scoring.split, plugins=plugins, **options)
    scores.pop("seen_in_training", None)  # it holds paths, and these scores may be published
    return scores | {"protocol": scoring.protocol}
