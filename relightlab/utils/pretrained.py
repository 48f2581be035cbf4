"""Runs that go by a name: `pretrained:NAME` from an installed plugin, and `hf://USER/REPO` from the Hub.

`published:NAME` is likewise a plugin's file of scores.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relightlab.errors import RelightError, suggest
from relightlab.utils.installed import shipped_folders

#: What relights photos where no run is named, and what makes the matte for every other run.
DEFAULT_RUN = "pretrained:portrait"
#: What does so where a new viewpoint is asked for.
DEFAULT_VIEW_RUN = "pretrained:field"
#: A Path has made one slash of the two.
_HUB = re.compile(r"hf:(?:[/\\]{1,2}|$)(.*)")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
#: All that is ever fetched from the Hub.
RUN_FILES = (
    *("run.json", "config.yaml", "model.safetensors", "results.json", "metrics.jsonl"),
    *("scores_val.csv", "samples_val.json", "samples_val.png"),
    *("scores_test.csv", "samples_test.json", "samples_test.png"),
)
#: By HTTP status.
_ANSWERS = {
    401: "the Hub refuses the token ({}). Run `hf auth login`.",
    403: "the Hub does not allow this ({}). Check USER, the token's permissions and the account's storage quota.",
    412: "another commit reached the repository meanwhile ({}). Look at that commit, and push again to replace it.",
    429: "the Hub's rate limit is reached ({}). Wait some minutes, and try again.",
}


def is_named(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("pretrained:") or bool(_HUB.fullmatch(os.fspath(path)))


def locate(path: str | os.PathLike[str]) -> Path:
    """The folder of a run that goes by a name. Any other path is returned as it is."""
    if os.fspath(path).startswith("published:"):
        raise RelightError(
            f"`{os.fspath(path)}` holds only scores, and no weights or images. Give it to `compare`."
        )
    if not is_named(path):
        return Path(path)
    if hub := _HUB.fullmatch(text := os.fspath(path)):
        return _download(hub[1].replace("\\", "/").rstrip("/"))
    runs = {
        f"pretrained:{record.parent.name}": record.parent
        for folder in shipped_folders("pretrained")
        for record in folder.glob("*/run.json")
    }
    if text not in runs:
        raise RelightError(f"No installed plugin ships `{text}`. {suggest(text, runs)}")
    return runs[text]


def locate_scores(path: str | os.PathLike[str]) -> Path:
    """As `locate`, but `published:NAME` is the file of scores that an installed plugin ships."""
    if not (text := os.fspath(path)).startswith("published:"):
        return locate(path)
    folders = shipped_folders("published")
    files = {f"published:{file.stem}": file for folder in folders for file in folder.glob("*.jsonl")}
    if text not in files:
        raise RelightError(f"No installed plugin ships `{text}`. {suggest(text, files)}")
    return files[text]


def folder_label(folder: Path) -> str:
    """The folder's own name, or `USER/REPO@COMMIT` for one in the Hub's cache."""
    folder = folder.resolve()
    kind, *repository = folder.parent.parent.name.split("--")
    is_cached = kind == "models" and folder.parent.name == "snapshots"
    return f"{'/'.join(repository)}@{folder.name[:7]}" if is_cached else folder.name


def repository_name(text: str) -> str:
    """USER/REPO, which may have hf:// before it."""
    if not _REPOSITORY.fullmatch(name := text.removeprefix("hf://")):
        raise RelightError(f"`{text}` names no repository of the Hugging Face Hub. Write hf://USER/REPO.")
    return name


@contextmanager
def hub_errors(failure: str) -> Iterator[None]:
    """Turn whatever the Hub's client raises into one message, which begins with `failure`."""
    try:
        yield
    except RelightError:
        raise
    except Exception as error:  # the client has no common base for its errors
        raise RelightError(f"{failure}: {_advice(error)}") from error


def _advice(error: Exception) -> str:
    from huggingface_hub import errors

    if isinstance(error.__cause__, errors.HfHubHTTPError):  # the client wraps it where the cache has nothing
        return _advice(error.__cause__)
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such branch, tag or commit. Check what follows the @."
    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Ask for access on its page, and run `hf auth login`."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such repository, or it is private. Check its name, or run `hf auth login`."
    cause = " ".join(str(getattr(error, "server_message", None) or error.__cause__ or error).split())[:200]
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        other = "the Hub fails ({}). Try again later." if status >= 500 else "the Hub refuses ({})."
        return _ANSWERS.get(status, other).format(f"{status}: {cause}")
    if isinstance(error, ValueError):
        return f"the Hub does not accept it ({' '.join(str(error).split())[:200]}). Put that right."
    return f"the Hub cannot be reached ({cause}). Check the connection and HF_HUB_OFFLINE, and try again."


def _download(name: str) -> Path:
    """Only a run's data files are fetched, never code. Without a connection, the Hub's cache serves."""
    from huggingface_hub import HfApi, snapshot_download

    text, _, revision = name.partition("@")
    repository = repository_name(f"hf://{text}")
    with hub_errors(f"hf://{name} cannot be had"):
        # Left to itself, the download takes a refusal for a lost connection, and serves an older commit.
        commit = HfApi().resolve_revision(repository, revision=revision or None)
        folder = Path(snapshot_download(repository, revision=commit, allow_patterns=list(RUN_FILES)))
    # An unfinished one could be resumed, which would write into the cache.
    for lacking in (file for file in ("run.json", "results.json") if not (folder / file).is_file()):
        raise RelightError(
            f"hf://{name} is no finished run: it has no {lacking}. Name a repository that `relightlab push` wrote."
        )
    return folder
