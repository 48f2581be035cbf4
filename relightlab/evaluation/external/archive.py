"""An outside row's own copy of its predictions, as they were scored. It stands in for a run's weights.

`predictions.npz` holds a linear float32 array (3, H, W) for each pair.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor

from relightlab.data.pairs import Pair
from relightlab.errors import RelightError
from relightlab.evaluation.measurement import Predict
from relightlab.runs.folder import Run
from relightlab.utils.files import digest, replacing

_FILE = "predictions.npz"


def write_archive(run: Run, pairs: Sequence[Pair], predict: Predict) -> None:
    """One image at a time, where `numpy.savez` would want all of them in memory."""
    with (
        replacing(run.path / _FILE) as scratch,
        ZipFile(scratch, "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for pair in pairs:
            with archive.open(_member(pair), "w") as file:
                np.save(file, predict([pair])[0].clamp(0, 1).numpy())


class Archive:
    def __init__(self, run: Run) -> None:
        self.path = run.path / _FILE
        if not self.path.is_file():
            raise RelightError(
                f"{run.path} holds an outside method's scores but not its images ({_FILE}), which earlier "
                "releases did not keep. Give the method's folder of predictions to `relightlab score` again, with "
                f"the data.* and eval.* settings in {run.path / 'config.yaml'}, and use the new row."
            )
        with self._reading():
            self._zip = ZipFile(self.path)
        self._members = set(self._zip.namelist())

    def require(self, pairs: Sequence[Pair]) -> None:
        for pair in (pair for pair in pairs if _member(pair) not in self._members):
            raise RelightError(
                f"{self.path} has no image of {':'.join(pair.names)}. An outside row has only the pairs that it "
                "was scored on, so leave the settings that choose pairs as they were."
            )

    def __call__(self, pairs: Sequence[Pair]) -> Tensor:
        """(len(pairs), 3, H, W)."""
        self.require(pairs)
        with self._reading():
            return torch.stack([self._read(pair) for pair in pairs])

    def _read(self, pair: Pair) -> Tensor:
        return torch.from_numpy(np.load(BytesIO(self._zip.read(_member(pair))), allow_pickle=False))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (BadZipFile, EOFError, ValueError, zlib.error) as error:
            raise RelightError(
                f"{self.path} is damaged ({error}). Restore it from a copy, or score the predictions again."
            ) from error


def _member(pair: Pair) -> str:
    return f"{digest(*pair.names)}.npy"
