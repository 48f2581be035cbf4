"""Weights & Biases: online when the user has a key, otherwise offline. Its failures never cost a run."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from relightlab.config.schema import WandbSettings
from relightlab.console import say
from relightlab.hooks import hookimpl
from relightlab.tracking.local import score_keys
from relightlab.training.folder import Run

_TIMEOUT_SECONDS = 20


class WandbLog:
    def __init__(self, settings: WandbSettings) -> None:
        self.settings = settings
        self.session: Any = None

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.session = None
            say(f"W&B failed, and the run goes on with its local log alone: {' '.join(str(error).split())}")

    @hookimpl
    def relightlab_run_start(self, run: Run) -> None:
        asked = os.environ.get("WANDB_MODE", "online").lower()
        if "disabled" in (asked, self.settings.mode):
            return
        with self._harmless():
            import wandb

            may_connect = self.settings.mode == "auto" and asked not in ("offline", "dryrun")
            if may_connect and wandb.login(prompt=False, verify=False):
                try:
                    self._open(run, online=True)
                    say(f"W&B: {self.session.url}")
                    return
                except wandb.Error as error:
                    say(f"W&B cannot be reached: {' '.join(str(error).split())}")
            self._open(run, online=False)
            folder = shlex.quote(str(Path(self.session.dir).parent))
            say(f"W&B is offline. To upload this run later: wandb sync {folder}")

    def _open(self, run: Run, online: bool) -> None:
        import wandb

        config = run.config
        options = wandb.Settings(
            silent=True,
            console="off",
            save_code=False,
            disable_git=True,
            x_disable_meta=True,  # the command line, user name and host are not ours to send
            x_save_requirements=False,
            init_timeout=_TIMEOUT_SECONDS,
            finish_timeout=_TIMEOUT_SECONDS,
        )
        self.session = wandb.init(
            mode="online" if online else "offline",
            dir=run.path.resolve(),
            id=run.record["id"],
            resume="allow" if online else None,
            reinit="create_new",
            name=run.path.resolve().name,
            project=self.settings.project,
            entity=self.settings.entity,
            group=self.settings.group,
            config=config,
            settings=options,
        )
        # W&B drops steps that go backwards, as they do after a resume, so the step is a value like the others.
        self.session.define_metric("*", step_metric="step")

    @hookimpl
    def relightlab_step(self, step: int, values: dict[str, float]) -> None:
        if self.session is not None:
            with self._harmless():
                self.session.log({"step": step, **values})

    @hookimpl
    def relightlab_evaluation(
        self, step: int, split: str, scores: dict[str, Any], panels: dict[str, np.ndarray], final: bool
    ) -> None:
        if self.session is not None:
            with self._harmless():
                import wandb

                images = {
                    f"{split if final else 'check'}_images/{name}": wandb.Image(p)
                    for name, p in panels.items()
                }
                self.session.log({"step": step, **score_keys(split, scores, final), **images})

    @hookimpl
    def relightlab_run_end(self, finished: bool) -> None:
        if self.session is not None:
            with self._harmless():
                self.session.finish(exit_code=0 if finished else 1)
