"""A model's scores, images and report as files of a run folder."""

from typing import Any

from relightlab.evaluation.cost import measure_cost
from relightlab.evaluation.images import SAMPLE_PAIRS, PairImages
from relightlab.evaluation.report import write_report
from relightlab.evaluation.samples import write_samples
from relightlab.evaluation.scores import Scores, spread
from relightlab.runs.folder import Run
from relightlab.utils.distributed import current_processes
from relightlab.utils.files import write_json, write_text


def write_results(run: Run, images: PairImages, scored: dict[str, Scores], training: dict[str, Any]) -> None:
    """`results.json` is written last: it marks a finished run."""
    for split, scores in scored.items():
        write_text(run.path / f"scores_{split}.csv", scores.csv())
        shown = spread(scores.pairs, SAMPLE_PAIRS)
        write_samples(run.path, split, shown, images(shown))
    write_report(run, images, scored, training)
    results = {split: scores.summary() for split, scores in scored.items()}
    for split in list(scored)[:1]:
        results["cost"] = measure_cost(images.model, images.data, split, current_processes().device)
    write_json(run.path / "results.json", results | {"training": training})
