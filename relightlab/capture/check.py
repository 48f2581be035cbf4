"""Checking a dataset's captures: the faults of each, and its contact sheet."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from relightlab.capture.contact_sheet import contact_sheet
from relightlab.capture.faults import Fault, Verdict, examine
from relightlab.capture.filenames import safe_file_name
from relightlab.capture.layout import IGNORE
from relightlab.capture.writing import new_folder
from relightlab.console import progress
from relightlab.data.captures import Capture, Frames
from relightlab.data.dataset import Dataset, load_frames
from relightlab.errors import RelightError
from relightlab.imaging.encoders import save_pixels


def check_captures(dataset: Dataset, captures: list[Capture], out: Path) -> dict[str, Any]:
    """Write the contact sheets to the new folder `out`, and return a report on each capture."""
    reports = []
    with new_folder(out) as scratch, progress("Checking captures", len(captures)) as advance:
        (scratch / IGNORE).touch()
        for capture in captures:
            name = "__".join(map(safe_file_name, capture.name.split("/")))
            reports.append(_report(dataset, capture, scratch / f"{name}.png"))
            advance()
    faulty = sum(bool(report["faults"]) for report in reports)
    return {"type": dataset.name, "faulty": faulty, "sheets": str(out), "captures": reports}


def examine_capture(dataset: Dataset, capture: Capture, frames: Frames) -> Verdict:
    """Ask the dataset's own `examine`, if it has one, since that knows its settings and its files' names."""
    return dataset.examine(capture, frames) if hasattr(dataset, "examine") else examine(frames, axes=None)


def _report(dataset: Dataset, capture: Capture, sheet: Path) -> dict[str, Any]:
    try:
        frames = load_frames(dataset, capture)
    except RelightError as error:  # one bad file should not hide what is wrong with the other captures
        fault = Fault("unreadable", str(error), sure=True)
        return {"name": capture.name, "faults": [asdict(fault)], "remarks": []}
    verdict = examine_capture(dataset, capture, frames)
    marked = {index for finding in verdict.faults + verdict.remarks for index in finding.frames}
    save_pixels(sheet, np.asarray(contact_sheet(frames, capture.name, marked)))
    return {
        "name": capture.name,
        "frames": len(frames.names),
        "has": ["mask"] * (frames.mask is not None) + sorted(frames.truth.keys() | frames.frame_truth.keys()),
        **asdict(verdict),
    }
