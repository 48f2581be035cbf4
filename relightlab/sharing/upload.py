"""The call behind `relightlab.push`."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard, get_token

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.evaluation.samples import Samples, read_samples, write_grid
from relightlab.interfaces.settings.trees import flatten
from relightlab.runs.anonymous import refuse_stored_pictures, write_anonymous
from relightlab.runs.folder import Run
from relightlab.runs.redacted import Redaction
from relightlab.sharing.card import model_card
from relightlab.utils.files import write_text
from relightlab.utils.pretrained import RUN_FILES, hub_errors, repository_name


def push(
    path: str | os.PathLike[str],
    repository: str,
    *,
    public: bool = False,
    pictures: bool = False,
    license: str | None = None,
) -> str:
    """Upload a finished run to the Hugging Face Hub in one commit, without its paths, private names and secrets.

    Args:
        path: The run folder.
        repository: A model repository, as `USER/REPO`. It is made if there is none.
        public: Whether the repository is public. By default it is private.
        pictures: Whether images of people may be uploaded: the samples, and weights that are images.
        license: One of the Hub's identifiers, such as `mit`. By default the repository keeps its licence.

    Returns:
        The name that loads this very upload, `hf://USER/REPO@COMMIT`.

    Example:
        >>> import relightlab
        >>> relightlab.push("runs/ours", "me/relighting", license="mit")  # doctest: +SKIP
        'hf://me/relighting@...'
    """
    run, repository = Run(Path(path)), repository_name(repository)
    if run.record.get("outside"):
        raise RelightError(f"{run.path} holds an outside method's scores and no model. Push a trained run.")
    if not (token := get_token()):
        raise RelightError(
            "A push needs a Hugging Face token that may write. Run `hf auth login`, or set HF_TOKEN."
        )
    if not pictures:
        refuse_stored_pictures(run, "--pictures")
    with TemporaryDirectory() as scratch:
        copy = _write_copy(run, Path(scratch), Redaction([run], secrets=[token]), pictures)
        with hub_errors(f"Nothing was pushed to {repository}"):
            return _commit(copy, repository, public, license)


def _write_copy(run: Run, folder: Path, redaction: Redaction, pictures: bool) -> Run:
    copy = write_anonymous(run, folder, redaction)
    before, after = (flatten(one.config | {"vars": {}, "wandb": {}}) for one in (run, copy))
    if changed := [key for key in before if before[key] != after.get(key)]:
        say(f"The upload leaves out the paths, names and secrets in {', '.join(changed)}.")
    for split in ("val", "test") if pictures else ():
        if samples := read_samples(run.path, split):
            pairs = [redaction.pair(one, run.results[split]["protocol"]) for one in samples.pairs]
            write_grid(folder, split, Samples(pairs, samples.pictures))
    return copy


def _commit(run: Run, repository: str, public: bool, license: str | None) -> str:
    hub = HfApi()
    address = hub.create_repo(repository, private=not public, exist_ok=True)
    found = hub.model_info(repository)
    _check_visibility(repository, is_public=not found.private, wanted=public)
    present = {file.rfilename for file in found.siblings or ()}
    card = RepoCard("---\n{}\n---\n")
    if "README.md" in present:
        card = RepoCard.load(hub.hf_hub_download(repository, "README.md", revision=found.sha))
    # The Hub's site makes a repository with a card that holds only the licence.
    foreign = present - {".gitattributes", "LICENSE"} - (set() if card.text.strip() else {"README.md"})
    if foreign and "run.json" not in present:
        raise RelightError(
            f"{repository} holds {max(foreign)} and no run, so it belongs to another kind of model. "
            "Choose another name."
        )
    write_text(run.path / "README.md", model_card(run, repository, card.data.to_dict(), license))
    files = {file.name: file for file in sorted(run.path.iterdir())}
    # An earlier run's files go. It may also have been uploaded by hand, with its report and checkpoints.
    earlier = {
        name for name in present if name in (*RUN_FILES, "report.html") or name.startswith("checkpoints/")
    }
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
