"""The commands that score and rank: eval, score and compare."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import relightlab
from relightlab.cli.options import AsJson, Device, Overrides, Plugins, Preset, RunFolder, SharedSplit
from relightlab.cli.output import is_main, print_scores
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.utils.files import check_new_file, write_text

_BY_SUFFIX = {
    ".md": "markdown",
    ".csv": "csv",
    ".tex": "latex",
    ".html": "html",
    ".htm": "html",
    ".jsonl": "scores",
}


def evaluate(
    run: RunFolder,
    overrides: Overrides = None,
    split: Annotated[str, typer.Option(help="val, test, or all subjects.")] = "test",
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A new folder for these scores, as a run for `compare`."),
    ] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A new folder for the images, as linear EXR files that `score` takes."
        ),
    ] = None,
    as_json: AsJson = False,
    device: Device = "auto",
    plugins: Plugins = None,
) -> None:
    """Score a run, on its own data or on other data. The run is not changed.

    Settings may change data.*, eval.*, name and the model's inference settings. An outside method's row is scored on
    the images that it keeps.
    """
    scores = relightlab.evaluate(
        run,
        overrides or (),
        split=split,
        out=out,
        predictions=predictions,
        device=device,
        plugins=plugins or (),
    )
    if not is_main():
        return
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores({split: scores})


def score(
    predictions: Annotated[
        Path, typer.Argument(help="A folder of images, named as `data pairs` named the inputs.")
    ],
    overrides: Overrides = None,
    split: Annotated[str, typer.Option(help="val or test.")] = "test",
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder for the scores; by default under runs/.")
    ] = None,
    encoding: Annotated[
        Literal["auto", "linear", "srgb"],
        typer.Option(help="auto goes by the tags; untagged 8 bits are sRGB, and more linear."),
    ] = "auto",
    resize: Annotated[
        bool, typer.Option("--resize", help="Resample predictions of another size, in linear light.")
    ] = False,
    oracle: Annotated[
        bool, typer.Option("--oracle", help="The method saw the ground truth: never rank it.")
    ] = False,
    as_json: AsJson = False,
    preset: Preset = None,
    plugins: Plugins = None,
) -> None:
    """Score an outside method's predictions, as a row for `compare`.

    It writes a run folder that has a copy of the images in place of weights. The row takes the name of the
    predictions' folder unless name= is given. Scores with one name and different seed= are one row with its spread.
    It goes to W&B only if a wandb.* setting is given, such as wandb.mode=auto.
    """
    run = relightlab.score(
        predictions,
        overrides or (),
        split=split,
        out=out,
        encoding=encoding,
        resize=resize,
        oracle=oracle,
        preset=preset,
        plugins=plugins or (),
    )
    if as_json:
        print(json.dumps(run.results[split], indent=2))
        say(f"Run: {run.path}")
    else:
        print_scores({split: run.results[split]})
        print(f"Run: {run.path}")


def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN_OR_DIR...", help="Runs, folders of runs, files of scores, or published:NAME."
        ),
    ],
    split: SharedSplit = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="table, markdown, csv, latex (for booktabs), html or scores; by default as --out's suffix says."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new file, in place of standard output.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")] = False,
    metric: Annotated[
        str | None, typer.Option(help="Of the differences, groups and spheres; by default dssim.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The row to take differences from; by default the best."),
    ] = None,
    on: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rank by this entry of the sweep's score_on.")
    ] = None,
) -> None:
    """Put finished runs side by side, if they were scored by one protocol.

    Runs are looked for up to three levels down, and unfinished ones are named and left out.
    """
    if out is not None:
        check_new_file(out, force)
    if format is None and out is not None and out.suffix.lower() not in (*_BY_SUFFIX, ".txt", ""):
        raise RelightError(
            f"No format has the suffix of {out}. Use {', '.join(_BY_SUFFIX)} or .txt, or pass --format."
        )
    comparison = relightlab.compare(runs, split=split, metric=metric, against=against, on=on)
    format = format or _BY_SUFFIX.get(out.suffix.lower() if out else "", "table")
    text = comparison.render(format)
    if out is None:
        typer.echo(text if format == "table" else text.encode(), nl=False)  # files are UTF-8 in any locale
    else:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_text(out, text)
        print(out)
