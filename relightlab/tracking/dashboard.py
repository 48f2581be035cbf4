"""The W&B workspace that compares runs, built on the fields and keys that `tracking.wandb` logs."""

import os
from collections.abc import Sequence
from typing import Any

from relightlab.errors import RelightError, suggest

METRICS = ("l1", "l2", "lpips", "dssim", "ms_dssim", "psnr")

_SPLITS = ("val", "test")
_CURVES = ("check/dssim", "check/l1", "check/psnr", "loss/image", "speed/samples_per_second")
_IMAGES = ("input", "truth", "result", "error")
_MAX_RUNS = 50


def build_workspace(
    entity: str, project: str, group: str | None = None, split: str = "test", metrics: Sequence[str] = METRICS
) -> Any:
    """A wandb_workspaces Workspace. Building it needs no server."""
    if split not in _SPLITS:
        raise RelightError(f"Runs log no scores for a split `{split}`. {suggest(split, _SPLITS)}")
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as views
    except ImportError as error:
        raise RelightError(
            "The dashboard needs wandb-workspaces. Install it with: pip install wandb-workspaces"
        ) from error

    scores = [f"{split}/{metric}" for metric in metrics]
    # `name` is the row of a comparison, so that nothing but seeds is averaged.
    by_row: dict[str, Any] = {
        "groupby": panels.Config("name"),
        "aggregate": True,
        "groupby_aggfunc": "mean",
        "groupby_rangefunc": "stddev",
        "max_runs_to_show": _MAX_RUNS,
    }
    sections: dict[str, list[Any]] = {
        "Scores": [panels.BarPlot(title=key, metrics=[key], **by_row) for key in scores],
        "Curves": [panels.LinePlot(title=key, x="step", y=[key], **by_row) for key in _CURVES],
        "Images": [
            panels.MediaBrowser(
                title=name, media_keys=[f"{split}_images/{name}"], mode="gallery", gallery_axis="run"
            )
            for name in _IMAGES
        ],
        "Settings": [panels.RunComparer(diff_only=True)],
    }
    return views.Workspace(
        entity=entity,
        project=project,
        name=f"relightlab {split}",
        sections=[views.Section(name=name, panels=shown, is_open=True) for name, shown in sections.items()],
        settings=views.WorkspaceSettings(x_axis="step", max_runs=_MAX_RUNS),
        # The runs table, grouped so and with the scores pinned, is the loss × metric table.
        runset_settings=views.RunsetSettings(
            filters=f"Metric('Group') == {_literal(group)}" if group else "",
            groupby=[views.Config(field) for field in ("method", "loss", "name")],
            pinned_columns=[f"summary:{key}" for key in scores],
        ),
    )


def _literal(text: str) -> str:
    """Filters are parsed as Python after `=`, `<` and `>` have been rewritten, also within quotes."""
    return "'" + "".join(mark if mark.isalnum() else f"\\U{ord(mark):08x}" for mark in text) + "'"


def save_dashboard(
    entity: str | None, project: str, group: str | None, split: str, metrics: Sequence[str]
) -> str:
    """Add the workspace to a project as a new saved view, and return its address."""
    import wandb

    workspace = build_workspace(entity or "", project, group, split, metrics)
    if (mode := os.environ.get("WANDB_MODE", "online").lower()) in ("offline", "dryrun", "disabled"):
        raise RelightError(f"WANDB_MODE is {mode}, but a dashboard is saved on W&B's server. Unset it.")
    try:
        if not wandb.login(prompt=False, verify=False):
            raise RelightError("A dashboard needs a W&B key. Run `wandb login`, or set WANDB_API_KEY.")
        workspace.entity = entity or wandb.Api().default_entity or ""
        if not workspace.entity:
            raise RelightError("Your W&B account has no default team. Pass --entity.")
        return str(workspace.save().url)
    except RelightError:
        raise
    except Exception as error:  # the client's errors share no base class
        raise RelightError(
            f"W&B did not save the dashboard ({' '.join(str(error).split())}). Check the connection, "
            "--entity and --project; a project exists once a run has been uploaded to it."
        ) from error
