"""`relightlab data stereo`."""

import json
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from relightlab.cli.data.source import AsJson, Folder, Only, open_folder, verdict_on
from relightlab.cli.options import Overrides, Plugins


def command(
    folder: Folder,
    out: Annotated[Path, typer.Option("--out", "-o", help="A new folder for the results.")],
    overrides: Overrides = None,
    only: Only = "*",
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Write albedo, normals and residuals by photometric stereo. data.stereo chooses the fit."""
    from relightlab.capture.decomposition import write_decomposition
    from relightlab.capture.layout import IGNORE
    from relightlab.capture.writing import capture_path, new_folder
    from relightlab.console import progress, say

    dataset, captures = open_folder(folder, overrides or [], plugins or [], only, size=512)
    scores = {}
    with new_folder(out) as scratch, progress("Fitting captures", len(captures)) as advance:
        (scratch / IGNORE).touch()
        for capture in captures:
            frames = dataset.load(capture)
            frames.check(capture.name)
            for fault in verdict_on(dataset, capture, frames).faults:
                say(f"{capture.name}: {fault.message}")
            place = scratch / capture_path(capture.name) if len(captures) > 1 else scratch
            scores[capture.name] = write_decomposition(frames, dataset.config, place, capture.name)
            advance()
    if as_json:
        keys = sorted({key for score in scores.values() for key in score})
        means = {key: fmean(score[key] for score in scores.values() if key in score) for key in keys}
        print(json.dumps({**means, "method": dataset.config.stereo, "out": str(out), "captures": scores}))
        return
    for name, score in scores.items():
        error = score.get("normal_error_degrees")
        truth = "" if error is None else f", normals {error:.2f}° from the truth"
        print(f"{name}: mean absolute residual {score['residual']:.4f}{truth}")
    print(f"Results: {out}")
