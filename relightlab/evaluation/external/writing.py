"""`eval --predictions`: the scored images as files, which `score` takes as an outside method's."""

from pathlib import Path

from torch import Tensor

from relightlab.data.pairs import Pair
from relightlab.errors import RelightError
from relightlab.evaluation.external.task import Task
from relightlab.imaging.encoders import save_pixels
from relightlab.utils.distributed import current_processes
from relightlab.utils.files import csv_text, write_text


def check_destination(folder: Path, out: str | Path | None) -> None:
    """`out` is the run folder that the same command will make."""
    if out is not None and folder.resolve().is_relative_to(Path(out).resolve()):
        raise RelightError(f"The predictions cannot lie in the new run {out}. Give them a folder beside it.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RelightError(
            f"{folder} already exists and is left as it is. Choose another folder for --predictions."
        )


class PredictionWriter:
    """Writes each image that it is called with, into a folder that `check_destination` has accepted."""

    def __init__(self, folder: str | Path, task: Task) -> None:
        self.folder, self.task = Path(folder), task
        rows = [[task.name(pair), pair.entry.capture.subject, *pair.names] for pair in task.pairs]
        current_processes().on_main(lambda: self._begin(rows))

    def _begin(self, rows: list[list[str]]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_text(
            self.folder / "names.csv", csv_text([["name", "subject", "capture", "source", "target"], *rows])
        )

    def __call__(self, pair: Pair, image: Tensor) -> None:
        """The tag spares `score` a guess at the encoding, which a weak method would mislead."""
        pixels = image.permute(1, 2, 0).contiguous().numpy()
        save_pixels(self.folder / f"{self.task.name(pair)}.exr", pixels, tagged_linear=True)
