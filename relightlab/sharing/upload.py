"""The call behind `relightlab.push`."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.files import write_text
from relightlab.pretrained import RUN_FILES, hub_errors, repository_name
from relightlab.runs.folder import Run
from relightlab.sharing.anonymous import write_anonymous
from relightlab.sharing.card import model_card


def push(
    path: str | os.PathLike[str],
    repository: str,
    *,
    public: bool = False,
    pictures: bool = False,
    license: str | None = None,
) -> str:
    """Upload a finished run to the model repository USER/REPO in one commit, and return `hf://USER/REPO@COMMIT`.

    The repository is made if there is none, and is private unless `public`. `pictures` lets pictures of people go:
    the samples, and weights that are pictures. `license` is one of the Hub's identifiers, such as `mit`.
    """
    run, repository = Run(Path(path)), repository_name(repository)
    if run.record.get("outside"):
        raise RelightError(f"{run.path} holds an outside method's scores and no model. Push a trained run.")
    if not (token := get_token()):
        raise RelightError(
            "A push needs a Hugging Face token that may write. Run `hf auth login`, or set HF_TOKEN."
        )
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        copy = write_anonymous(run, folder, pictures, secrets=[token])
        write_text(folder / "README.md", model_card(copy, repository, license))
        with hub_errors(f"Nothing was pushed to {repository}"):
            return _commit(folder, repository, public)


def _commit(folder: Path, repository: str, public: bool) -> str:
    hub = HfApi()
    address = hub.create_repo(repository, private=not public, exist_ok=True)
    found = hub.model_info(repository)
    _check_visibility(repository, is_public=not found.private, wanted=public)
    earlier = _run_files(file.rfilename for file in found.siblings or ())
    if earlier and "run.json" not in earlier:
        raise RelightError(
            f"{repository} holds {min(earlier)} of another kind of model. Choose another name."
        )
    files = {file.name: file for file in sorted(folder.iterdir())}
    commit = hub.create_commit(
        repository,
        [
            *(CommitOperationAdd(name, file) for name, file in files.items()),
            *(CommitOperationDelete(name) for name in sorted(earlier - files.keys())),
        ],
        commit_message="Upload a relightlab run",
        parent_commit=found.sha,  # or the files of a push in between would stay
    )
    say(f"Pushed {', '.join(files)} to the {'public' if public else 'private'} repository {address}")
    return f"hf://{repository}@{commit.oid}"


def _check_visibility(repository: str, is_public: bool, wanted: bool) -> None:
    if is_public and not wanted:
        raise RelightError(
            f"{repository} is public. Pass --public to publish this run, or choose another name."
        )
    if wanted and not is_public:
        raise RelightError(
            f"{repository} is private, and its earlier commits would become public with it. Leave out --public, "
            "choose another name, or make it public in its settings on the Hub."
        )


def _run_files(names: Iterable[str]) -> set[str]:
    """Those of an earlier run, which may also have been uploaded by hand."""
    return {name for name in names if name in (*RUN_FILES, "report.html") or name.startswith("checkpoints/")}
