"""The pluggy hooks: two that offer components and guidance, and four that tell listeners of a run's progress."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    import numpy as np

    from relightlab.data.specs import Guidance
    from relightlab.runs.folder import Run

#: Marks a function as the implementation of a hook.
hookimpl = pluggy.HookimplMarker("relightlab")
hookspec = pluggy.HookspecMarker("relightlab")


@hookspec
def relightlab_components() -> list[type] | None:
    """Return the component classes that the plugin offers, of any kinds."""


@hookspec
def relightlab_guidance() -> list[Guidance] | None:
    """Return the guidance that the plugin describes or derives, for any dataset."""


@hookspec
def relightlab_run_start(run: Run, step: int) -> None:
    """Training starts, or resumes, with `step` steps done."""


@hookspec
def relightlab_step(run: Run, step: int, values: dict[str, float]) -> None:
    """Every `train.log_every` steps, with the mean losses, the learning rate and the speed."""


@hookspec
def relightlab_evaluation(
    run: Run, step: int, split: str, scores: dict[str, Any], panels: dict[str, np.ndarray], final: bool
) -> None:
    """A check on validation during training or, with `final`, the kept weights' scores on a whole split.

    `panels` holds sRGB uint8 images, (H, W, 3), by layer; each shows the same pairs side by side.
    """


@hookspec
def relightlab_run_end(run: Run, finished: bool) -> None:
    """The run is over, or was stopped by an error or an interrupt."""
