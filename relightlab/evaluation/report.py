"""A run's report: one HTML file that works offline."""

from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
import numpy as np
import torch

from relightlab.data.pairs import Pair, scoring_batch
from relightlab.data.splits import Splits
from relightlab.evaluation.charts import line_chart
from relightlab.evaluation.images import PairImages, data_uri, sample_pairs, show
from relightlab.evaluation.precision import full_precision
from relightlab.evaluation.scores import Scores
from relightlab.interfaces.settings.yaml_io import yaml_text
from relightlab.model import Model
from relightlab.physics import direction
from relightlab.runs.folder import Run
from relightlab.runs.log import read_curves
from relightlab.runs.redacted import Redaction
from relightlab.utils.files import write_text

_GALLERY_SIZE = 4
_AZIMUTHS = (-75, -50, -25, 0, 25, 50, 75)

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("relightlab.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["png"] = data_uri


def write_report(run: Run, images: PairImages, scored: dict[str, Scores], training: dict[str, Any]) -> None:
    """Scores, curves, and every layer of the last split's sample, typical and worst pairs."""
    redaction = Redaction([run])
    config, model, data = redaction.config(run), images.model, images.data
    galleries, sweep = {}, []
    if scored:
        split, scores = list(scored.items())[-1]
        metric = next(name for name in (config["train"]["select"], *scores.values) if name in scores.values)
        order = np.argsort(scores.values[metric])
        if scores.protocol["metrics"][metric]["higher_is_better"]:
            order = order[::-1]
        middle = max(0, (len(order) - _GALLERY_SIZE) // 2)
        chosen = {
            "Typical": list(order[middle : middle + _GALLERY_SIZE]),
            "Worst": _one_per_target(order[::-1], scores.pairs),
        }

        def gallery(pairs: Sequence[Pair], notes: Sequence[str]) -> dict[str, Any]:
            names = [
                redaction.pair(
                    {"capture": one.entry.capture.name, "source": one.source_name, "target": one.target_name},
                    scores.protocol,
                )
                for one in pairs
            ]
            return {"captions": zip(names, notes, strict=True), "images": images(pairs, brighten=True)}

        for label, rows in chosen.items():
            notes = [f"{metric} {scores.values[metric][row]:.4f}" for row in rows]
            pairs = [scores.pairs[row] for row in rows]
            galleries[f"{label} {split} pairs"] = gallery(pairs, notes)
        samples = sample_pairs(data, split)
        galleries[f"Sample {split} pairs"] = gallery(samples, [""] * len(samples))
        sweep = [] if model.is_oracle else _light_sweep(model, data, split)
    page = templates.get_template("report.html").render(
        config=config,
        config_text=yaml_text(config),
        record=run.record,
        training=training,
        results={split: redaction.scores(scores.summary()) for split, scores in scored.items()},
        metrics=[name for scores in list(scored.values())[:1] for name in (*scores.values, *scores.missing)],
        charts=[line_chart(name, {name: points}) for name, points in read_curves(run).items()],
        galleries=galleries,
        sweep=sweep,
        azimuths=_AZIMUTHS,
    )
    write_text(run.report, page)


def _one_per_target(rows: Iterable[int], pairs: Sequence[Pair]) -> list[int]:
    """The first few rows that differ in their target, or one bad frame would fill the gallery."""
    first: dict[tuple[str, str], int] = {}
    for row in rows:
        first.setdefault((pairs[row].entry.capture.name, pairs[row].target_name), row)
    return list(first.values())[:_GALLERY_SIZE]


@full_precision()
def _light_sweep(model: Model, data: Splits, split: str) -> list[list[np.ndarray]]:
    """For a few captures: the most frontal frame, then it relit from left to right."""
    rows = []
    for entry in data[split][:: max(1, len(data[split]) // 3)][:3]:
        frontal = int(torch.nn.functional.normalize(entry.lights(), dim=1)[:, 2].argmax())
        inputs = scoring_batch([Pair(entry, frontal, frontal)], data.dataset.config).inputs
        photo, source = inputs["source_image"], inputs["source_light"]
        relit = [model.relight(photo, direction(azimuth, 15.0), source) for azimuth in _AZIMUTHS]
        rows.append(list(show(torch.cat([photo, *relit]))))
    return rows
