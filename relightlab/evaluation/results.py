"""A model's scores, pictures and report as files of a run folder."""

from typing import Any

import torch

from relightlab.data.splits import Splits
from relightlab.evaluation.pictures import SAMPLE_PAIRS, pair_pictures
from relightlab.evaluation.report import write_report
from relightlab.evaluation.samples import write_samples
from relightlab.evaluation.scores import Scores, spread
from relightlab.files import write_json, write_text
from relightlab.model import Model
from relightlab.runs.folder import Run


def write_results(
    run: Run,
    model: Model,
    data: Splits,
    scored: dict[str, Scores],
    training: dict[str, Any],
    device: torch.device,
) -> None:
    """`results.json` is written last: it marks a finished run."""
    for split, scores in scored.items():
        write_text(run.path / f"scores_{split}.csv", scores.csv())
        shown = spread(scores.pairs, SAMPLE_PAIRS)
        write_samples(run.path, split, shown, pair_pictures(model, data, shown, device))
    write_report(run, model, data, scored, training, device)
    results = {split: scores.summary() for split, scores in scored.items()}
    write_json(run.path / "results.json", results | {"training": training})
