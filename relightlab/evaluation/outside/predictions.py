"""A folder of predictions: one picture for each pair, named as its input is."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from relightlab.capture.names import entries, pictures
from relightlab.data.images import Encoding, read_image
from relightlab.data.pairs import Pair
from relightlab.errors import RelightError
from relightlab.evaluation.outside.task import Task

_MOST_NAMED = 5


class Predictions:
    """Every file is read once on opening, so that a bad one is named before any slow metric runs."""

    def __init__(self, folder: Path, task: Task, encoding: Encoding) -> None:
        self.task, self.encoding = task, encoding
        self.files: dict[str, list[Path]] = defaultdict(list)
        for path in pictures(entries(folder)):
            self.files[path.stem.lower()].append(path)
        missing = sorted(name for name in map(task.name, task.pairs) if name not in self.files)
        if missing:
            fix = (
                "Add a picture of each name."
                if len(missing) < len(task.pairs)
                else "Give the pictures' own folder, and the settings and --split that `data pairs` had."
            )
            named = ", ".join(missing[:_MOST_NAMED]) + (", …" if len(missing) > _MOST_NAMED else "")
            raise RelightError(
                f"{folder} lacks {len(missing)} of {len(task.pairs)} predictions: {named}. {fix}"
            )
        for pair in task.pairs:
            self._read(pair)

    def __call__(self, pairs: Sequence[Pair]) -> Tensor:
        """(len(pairs), 3, H, W), linear."""
        return torch.stack([self._read(pair) for pair in pairs])

    def _read(self, pair: Pair) -> Tensor:
        path, *others = self.files[self.task.name(pair)]
        if others:
            raise RelightError(f"Both {path} and {others[0].name} predict one pair. Remove one.")
        image = read_image(path, self.encoding)
        height, width = self.task.data.dataset.config.crop_size
        if image.shape[1:] != (height, width):
            raise RelightError(
                f"{path} is {image.shape[2]}×{image.shape[1]}, but the pairs are {width}×{height}. "
                "Resize it, or give the data.size that `data pairs` had."
            )
        return image
