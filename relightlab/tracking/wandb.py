"""Weights & Biases: online when the user has a key, otherwise offline. Its failures never cost a run."""

import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from relightlab.config.schema import WandbSettings
from relightlab.console import say
from relightlab.hooks import hookimpl
from relightlab.tracking.local import score_keys
from relightlab.training.folder import Run

#: The longest wait for the server, once at the start and once at the end.
TIMEOUT_SECONDS = 15
#: A model that was asked for gets further time to upload, as at this rate.
_BYTES_PER_SECOND = 1_000_000
#: What `relightlab.load` reads, and the scores.
_ARTIFACT = ("model.safetensors", "config.yaml", "run.json", "results.json")


def fields(run: Run) -> dict[str, Any]:
    """The run's settings, and beside them the flat fields by which runs are grouped and filtered."""
    config = _without_folders(run.config)
    return config | {
        "method": config.get("method") or config["name"],
        "loss": _loss(config),
        "dataset": config["data"]["type"],
        "oracle": run.record["oracle"],
        "parameters": run.record["parameters"],
    }


def _loss(config: dict[str, Any]) -> str:
    """`vars.loss` if a loss is of that type, else the types in use."""
    types = list(dict.fromkeys(loss["type"] for loss in config["losses"].values()))
    return config["vars"]["loss"] if config["vars"].get("loss") in types else "+".join(types) or "none"


def _without_folders(value: Any) -> Any:
    """An absolute path usually holds the user's name, so only its last part is sent."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


class WandbLog:
    def __init__(self, settings: WandbSettings) -> None:
        self.settings = settings
        self.session: Any = None

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"W&B failed, and the run goes on with its local log alone: {' '.join(str(error).split())}")
            session, self.session = self.session, None
            with suppress(Exception):  # left open, it would hold up the process's exit
                session.finish(exit_code=1)

    @hookimpl
    def relightlab_run_start(self, run: Run) -> None:
        asked = os.environ.get("WANDB_MODE", "online").lower()
        if "disabled" in (asked, self.settings.mode):
            return
        with self._harmless():
            import wandb

            may_connect = self.settings.mode == "auto" and asked not in ("offline", "dryrun")
            identifier = run.record["id"]
            try:
                if may_connect and wandb.login(prompt=False, verify=False):
                    self._open(run, identifier, online=True)
                    say(f"W&B: {self.session.url}")
                    return
            except wandb.Error as error:
                say(f"W&B cannot be reached: {' '.join(str(error).split())}")
                identifier += f"-{secrets.token_hex(2)}"  # W&B's service holds on to the id that failed
            self._open(run, identifier, online=False)
            say(f"W&B is offline. To upload this run later: {self._sync_command()}")

    def _sync_command(self) -> str:
        return f"wandb sync {shlex.quote(str(Path(self.session.settings.sync_dir)))}"

    def _open(self, run: Run, identifier: str, online: bool) -> None:
        import wandb

        upload = 4 * run.record["parameters"] / _BYTES_PER_SECOND if self.settings.artifact else 0
        options = wandb.Settings(
            silent=True,
            console="off",
            save_code=False,
            disable_git=True,
            host="",  # the host, command line and user name are not ours to send
            program="relightlab",
            x_disable_meta=True,
            x_save_requirements=False,
            init_timeout=TIMEOUT_SECONDS,
            finish_timeout=TIMEOUT_SECONDS + upload,
            finish_timeout_raises=True,
        )
        self.session = wandb.init(
            mode="online" if online else "offline",
            dir=run.path.resolve(),
            id=identifier,
            resume="allow" if online else None,
            reinit="create_new",
            name=run.path.resolve().name,
            project=self.settings.project,
            entity=self.settings.entity,
            group=self.settings.group,
            config=fields(run),
            settings=options,
        )
        # W&B drops steps that go backwards, as they do after a resume, so the step is a plain value.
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
    def relightlab_run_end(self, run: Run, finished: bool) -> None:
        if self.session is not None and finished and self.settings.artifact:
            with self._harmless():
                self._log_model(run)
        if self.session is not None:
            with self._harmless():
                command = self._sync_command()
                try:
                    self.session.finish(exit_code=0 if finished else 1)
                except TimeoutError:
                    say(f"W&B has not taken the whole run in time. To upload the rest later: {command}")

    def _log_model(self, run: Run) -> None:
        import wandb

        artifact = wandb.Artifact(f"model-{run.record['id']}", type="model")
        for name in _ARTIFACT:
            artifact.add_file(str(run.path / name))
        self.session.log_artifact(artifact)
