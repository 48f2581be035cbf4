"""Weights & Biases: online when the user has a key, otherwise offline. Its failures never cost a run."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from relightlab.config.schema import Choice, WandbSettings
from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.interfaces.hooks import hookimpl
from relightlab.runs.anonymous import refuse_stored_pictures, write_anonymous
from relightlab.runs.folder import Run
from relightlab.runs.log import score_keys
from relightlab.runs.redacted import Redaction
from relightlab.utils.files import read_json, write_json
from relightlab.utils.shell import command_line

#: The longest wait for the server, once at the start and once at the end.
TIMEOUT_SECONDS = 15
#: A model that was asked for gets further time to upload, as at this rate.
_BYTES_PER_SECOND = 1_000_000
_LONGEST_TAG = 64
#: In the run folder: its W&B run, which every resume continues.
_IDENTITY = Path("wandb", "identity.json")
#: In the run folder: the files of an offline artifact.
_ARTIFACT = Path("wandb", "artifact")


def run_config(run: Run, redaction: Redaction) -> dict[str, Any]:
    """The run's settings, and beside them the flat fields by which runs are grouped and filtered."""
    config = redaction.config(run)
    return config | {
        "method": config.get("method") or config["name"],
        "loss": "unknown" if run.record.get("outside") else _loss(config),
        "dataset": config["data"]["type"],
        "oracle": run.record["oracle"],
        "parameters": run.record["parameters"],
    }


def _loss(config: dict[str, Any]) -> str:
    """`vars.loss` if a loss is of that type, else the types in use."""
    types = list(dict.fromkeys(loss["type"] for loss in config["losses"].values()))
    return config["vars"]["loss"] if config["vars"].get("loss") in types else "+".join(types) or "none"


class WandbLogger:
    """Sends a run to W&B. Its `components` are those of all its stages."""

    redaction: Redaction

    def __init__(self, settings: WandbSettings, components: Iterable[Choice]) -> None:
        self.settings = settings
        # Training data counts too: the checks show it, and a model such as the mean face shows what it has learnt.
        is_public = all(
            vars(one.component).get("public") for one in components if one.component.kind == "dataset"
        )
        self.logs_images = is_public if settings.pictures is None else settings.pictures
        self.wandb_run: Any = None
        #: The W&B run is one that the user's script has opened, and will finish.
        self.borrowed = False
        #: An online artifact's files, until they are uploaded.
        self.staged: Path | None = None

    @contextmanager
    def _catching_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"W&B failed, and the run goes on with its local log alone: {' '.join(str(error).split())}")
            wandb_run, self.wandb_run = self.wandb_run, None
            if not self.borrowed:
                with suppress(Exception):  # left open, it would hold up the process's exit
                    wandb_run.finish(exit_code=1)

    @hookimpl
    def relightlab_run_start(self, run: Run) -> None:
        modes = {self.settings.mode, os.environ.get("WANDB_MODE", "").lower()}
        if "disabled" in modes:
            return
        with self._catching_errors():
            import wandb

            user_settings = wandb.setup().settings  # from W&B's variables and settings files
            if user_settings.mode == "disabled":
                return
            self.redaction = Redaction([run])
            # An agent's trial has one run, where it seeks the score.
            if user_settings.sweep_id and wandb.run is not None:
                self.wandb_run, self.borrowed = wandb.run, True
                self.wandb_run.config.setdefaults(run_config(run, self.redaction))
                self.wandb_run.name = self.redaction.text(self.settings.name or "") or self.wandb_run.name
                self.wandb_run.tags = list(dict.fromkeys([*(self.wandb_run.tags or ()), *self._tags()]))
            else:
                self._connect(run, offline=bool({*modes, user_settings.mode} & {"offline", "dryrun"}))
            # W&B drops steps that go backwards, as they do after a resume, so the step is a plain value.
            self.wandb_run.define_metric("*", step_metric="step")

    def _connect(self, run: Run, offline: bool) -> None:
        import wandb

        identity = self._identity(run)
        try:
            if not offline and _logged_in():
                self._open(run, identity, online=True)
                say(f"W&B: {self.wandb_run.url}")
                return
        except wandb.Error as error:
            say(f"W&B cannot be reached: {' '.join(str(error).split())}")
            identity["id"] += f"-{secrets.token_hex(2)}"  # W&B's service holds on to the id that failed
        self._open(run, identity, online=False)
        folders = sorted(run.path.resolve().glob("wandb/offline-run-*"))
        command = command_line("wandb", "sync", *folders)
        if self.settings.artifact:  # its files are found from the run folder
            within = command_line("wandb", "sync", *(Path("wandb", folder.name) for folder in folders))
            command = f"{command_line('cd', run.path.resolve())} && {within}"
        say(f"W&B is offline. To upload this run later: {command}")

    def _identity(self, run: Run) -> dict[str, Any]:
        """Our settings come first, then W&B's own, such as WANDB_PROJECT, and then our defaults."""
        import wandb

        if (run.path / _IDENTITY).is_file():
            return read_json(run.path / _IDENTITY)
        user_settings = wandb.setup().settings
        return {
            "id": run.record["id"],
            "name": self.redaction.text(
                self.settings.name or user_settings.run_name or run.path.resolve().name
            ),
            "project": self.settings.project or user_settings.project or "relightlab",
            "entity": self.settings.entity,
            "group": self.redaction.text(self.settings.group or user_settings.run_group or "") or None,
        }

    def _tags(self) -> list[str]:
        return [self.redaction.text(tag)[:_LONGEST_TAG] for tag in self.settings.tags]

    def _open(self, run: Run, identity: dict[str, Any], online: bool) -> None:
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
        is_resumed = (run.path / _IDENTITY).is_file()
        self.wandb_run = wandb.init(
            mode="online" if online else "offline",
            dir=run.path.resolve(),
            resume="allow",  # offline too, or `wandb sync` would replace the history with a resumed run's
            reinit="create_new",
            config=run_config(run, self.redaction),
            settings=options,
            # They would replace those that the user has given the run on the site since.
            tags=None if online and is_resumed else self._tags() or None,
            **identity,
        )
        if not is_resumed:
            write_json(run.path / _IDENTITY, {key: getattr(self.wandb_run, key) or None for key in identity})

    @hookimpl
    def relightlab_step(self, step: int, values: dict[str, float]) -> None:
        if self.wandb_run is not None:
            with self._catching_errors():
                self.wandb_run.log({"step": step, **values})

    @hookimpl
    def relightlab_evaluation(
        self, step: int, split: str, scores: dict[str, Any], panels: dict[str, np.ndarray], final: bool
    ) -> None:
        if self.wandb_run is not None:
            with self._catching_errors():
                import wandb

                images = {
                    f"{split if final else 'check'}_images/{name}": wandb.Image(p)
                    for name, p in panels.items()
                    if self.logs_images
                }
                self.wandb_run.log({"step": step, **score_keys(split, scores, final), **images})

    @hookimpl
    def relightlab_run_end(self, run: Run, finished: bool) -> None:
        if self.wandb_run is not None and finished and self.settings.artifact:
            with self._catching_errors():
                self._log_model(run)
        if self.wandb_run is not None and not self.borrowed:
            with self._catching_errors():
                command = command_line("wandb", "sync", self.wandb_run.settings.sync_dir, "--include-online")
                try:
                    self.wandb_run.finish(exit_code=0 if finished else 1)
                    if self.staged:
                        shutil.rmtree(self.staged)
                except TimeoutError:
                    say(f"W&B has not taken the whole run in time. To upload the rest later: {command}")

    def _log_model(self, run: Run) -> None:
        """The copy that `push` uploads too, without the samples."""
        import wandb

        try:
            if not self.logs_images:
                refuse_stored_pictures(run, "wandb.pictures=true")
        except RelightError as error:
            say(f"W&B gets no artifact. {error}")
            return
        # W&B uploads each file's local path too, so that must name neither the user's home nor the run folder.
        if self.wandb_run.offline:
            (folder := run.path / _ARTIFACT).mkdir(parents=True, exist_ok=True)
        else:
            folder = self.staged = Path(mkdtemp())
        write_anonymous(run, folder, Redaction([run]))
        artifact = wandb.Artifact(f"model-{run.record['id']}", type="model")
        for file in sorted(folder.iterdir()):
            entry = artifact.add_file(str(file), policy="immutable", skip_cache=True)
            if self.wandb_run.offline:  # `wandb sync` then finds it from the run folder, wherever that lies
                entry.local_path = (_ARTIFACT / file.name).as_posix()
        self.wandb_run.log_artifact(artifact)


def _logged_in() -> bool:
    """`wandb.login` says no whenever the user's script has a run open. Ours is then online if that one is."""
    import wandb

    if wandb.run is not None:
        return not (wandb.run.offline or wandb.run.disabled)
    return wandb.login(prompt=False, verify=False)
