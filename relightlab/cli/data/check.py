"""`relightlab data check`."""

import json
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from relightlab.cli.data.source import AsJson, Folder, Only, open_folder, verdict_on
from relightlab.cli.options import Overrides, Plugins
from relightlab.errors import RelightError

if TYPE_CHECKING:
    from relightlab.data.captures import Capture
    from relightlab.data.dataset import Dataset


def command(
    folder: Folder,
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder for the sheets; by default check-N.")
    ] = None,
    only: Only = "*",
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Find mirrored or misordered lights and a wrong gamma, and draw contact sheets. Exits 1 on a fault."""
    from relightlab.capture.filenames import safe_file_name
    from relightlab.capture.layout import IGNORE
    from relightlab.capture.writing import new_folder
    from relightlab.console import progress

    dataset, captures = open_folder(folder, overrides or [], plugins or [], only, size=128)
    out = out or next(path for number in count(1) if not (path := Path(f"check-{number}")).exists())
    reports = []
    with new_folder(out) as scratch, progress("Checking captures", len(captures)) as advance:
        (scratch / IGNORE).touch()
        for capture in captures:
            name = "__".join(map(safe_file_name, capture.name.split("/")))
            reports.append(_report(dataset, capture, scratch / f"{name}.png"))
            advance()
    faulty = sum(bool(report["faults"]) for report in reports)
    if as_json:
        print(json.dumps({"type": dataset.name, "faulty": faulty, "sheets": str(out), "captures": reports}))
    else:
        print(*(line for report in reports for line in _lines(report)), sep="\n")
        subjects = len({capture.subject for capture in captures})
        print(
            f"Read as data.type={dataset.name}. "
            f"Subjects: {subjects}; captures: {len(captures)}; faulty: {faulty}."
        )
        print(f"Contact sheets: {out}")
    if faulty:
        raise typer.Exit(1)


def _report(dataset: "Dataset", capture: "Capture", sheet: Path) -> dict[str, Any]:
    import numpy as np

    from relightlab.capture.contact_sheet import contact_sheet
    from relightlab.capture.faults import Fault
    from relightlab.imaging.encoders import save_pixels

    try:
        frames = dataset.load(capture)
        frames.check(capture.name)
    except RelightError as error:  # one bad file should not hide what is wrong with the other captures
        fault = Fault("unreadable", str(error), sure=True)
        return {"name": capture.name, "faults": [asdict(fault)], "remarks": []}
    verdict = verdict_on(dataset, capture, frames)
    marked = {index for finding in verdict.faults + verdict.remarks for index in finding.frames}
    save_pixels(sheet, np.asarray(contact_sheet(frames, capture.name, marked)))
    return {
        "name": capture.name,
        "frames": len(frames.names),
        "has": ["mask"] * (frames.mask is not None) + sorted(frames.truth.keys() | frames.frame_truth.keys()),
        **asdict(verdict),
    }


def _lines(report: dict[str, Any]) -> list[str]:
    facts = []
    if "frames" in report:
        facts = [f"{report['frames']} frames" + (f" with {', '.join(report['has'])}" * bool(report["has"]))]
        if report["unexplained"] is not None:
            facts.append(f"a Lambertian fit explains {max(0, 1 - report['unexplained']):.0%}")
        elif not report["faults"]:
            facts.append("too few lights or lit pixels to judge")
    return [
        f"{report['name']}: {'; '.join(facts)}".rstrip(),
        *(f"  FAULT {fault['message']}" for fault in report["faults"]),
        *(f"  note  {remark['message']}" for remark in report["remarks"]),
    ]
