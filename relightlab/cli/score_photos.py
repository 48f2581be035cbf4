"""relightlab score-photos"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import relightlab
from relightlab.cli.options import AsJson, Overrides, Plugins, RunFolder, parse_numbers
from relightlab.console import table_text


def command(
    run: RunFolder,
    overrides: Overrides = None,
    split: Annotated[str, typer.Option(help="The captures' subjects: val, test or all.")] = "val",
    box: Annotated[
        str | None,
        typer.Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="The face in the captures' frames, at data.size."),
    ] = None,
    shadowed: Annotated[Path | None, typer.Option(metavar="DIR", help="Faces in an object's shadow.")] = None,
    clear: Annotated[Path | None, typer.Option(metavar="DIR", help="The same photos without it.")] = None,
    portraits: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Photos of faces, also in subfolders.")
    ] = None,
    only: Annotated[
        str, typer.Option(metavar="PATTERN", help="Only the portraits with such a name, without its suffix.")
    ] = "*",
    labels: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Score only the portraits that its first column lists, by group."),
    ] = None,
    group_by: Annotated[
        str, typer.Option(metavar="COLUMN", help="The column of --labels that holds the groups.")
    ] = "group",
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a PNG or JPEG with up to ten examples of each measure."),
    ] = None,
    face_sheet: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write a PNG or JPEG with up to 14 of the relit portraits at 100%."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="A sheet may replace any file but a scored photo.")
    ] = False,
    as_json: AsJson = False,
    plugins: Plugins = None,
) -> None:
    """Score how well a run relights real photos. data.* settings name captures, and photo.* change the pipeline."""
    scores = relightlab.score_photos(
        run,
        overrides or (),
        split=split,
        box=parse_numbers(box, "--box", "LEFT,TOP,WIDTH,HEIGHT"),
        shadowed=shadowed,
        clear=clear,
        portraits=portraits,
        only=only,
        labels=labels,
        group_by=group_by,
        sheet=sheet,
        face_sheet=face_sheet,
        force=force,
        plugins=plugins or (),
    )
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    _print_rows("measure", scores["measures"])
    _print_rows("cheeks", scores["cheeks"])
    print(
        "The control is a grey ramp towards the light, sent through the same pipeline. The model helps only where "
        "its share is clearly below both the control's and 1."
    )
    if scores["shape"]:
        _print_rows("normals", {"shape": scores["shape"]})
    if scores["portraits"]:
        _print_portraits(scores["portraits"])
    print("Photo pipeline:", ", ".join(f"{key} {value}" for key, value in scores["pipeline"].items()))
    if scores["faces"]["photos"]:
        print("Faces were found in {found} of {photos} photos.".format(**scores["faces"]))
    if "leak" in scores:
        print(f"Leak: the model was {scores['leak']}.")


def _print_portraits(scores: dict[str, Any]) -> None:
    groups = [scores["all"], *scores["groups"].values()]
    cells = [[name, *(_cell(group.get(name)) for group in groups)] for name in scores["all"]]
    print(table_text(cells, ["portraits", "all", *scores["groups"]]))
    if scores["skin_tone"] is not None:
        print(f"Skin tone: the groups' changes of L* differ by up to {scores['skin_tone']:.1f}.")


def _cell(value: float | None) -> str:
    return "missing" if value is None else f"{value:.4g}"


def _print_rows(title: str, rows: dict[str, dict[str, Any]]) -> None:
    if rows:
        cells = [[name, *map(_cell, row.values())] for name, row in rows.items()]
        print(table_text(cells, [title, *next(iter(rows.values()))]))
