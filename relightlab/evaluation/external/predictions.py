"""A folder of predictions: one image for each pair, named as its input is."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from relightlab.capture.filenames import IMAGE_SUFFIXES, list_folder, short_list
from relightlab.data.pairs import Pair, scoring_batch
from relightlab.errors import RelightError
from relightlab.evaluation.external.task import Task
from relightlab.imaging.colour import LINEAR, SRGB
from relightlab.imaging.decoders import read_header
from relightlab.imaging.images import Encoding, linear_to_srgb, read_image, srgb_to_linear, tagged_space
from relightlab.imaging.resample import resize

#: A method may overshoot, but not past this range with such a share of all its values, or of one file's.
_PLAUSIBLE, _MAX_OUTLIERS, _MAX_OUTLIERS_IN_ONE = (-0.25, 4.0), 0.1, 0.5
#: Where 0..255 in a 16-bit file ends, and 0..1 in an 8-bit one.
_DIMMEST_WHITE = 1.01 / 255
#: The other encoding is clearly better if it leaves at most this share of the error, and takes off that much.
#: Floats are nearly always linear, so it takes more to doubt them.
_SHARE_LEFT, _SHARE_LEFT_OF_FLOATS, _MIN_GAIN = 0.6, 0.38, 0.02
_QUANTILES = torch.linspace(0.02, 0.98, 49)
#: About so many values of each pair are compared.
_SAMPLES = 1000


class Predictions:
    """Every file is read once on opening, so that a bad one is named before any slow metric runs."""

    def __init__(self, folder: Path, task: Task, encoding: Encoding, may_resize: bool) -> None:
        self.task, self.encoding, self.may_resize = task, encoding, may_resize
        #: The (H, W) of the files that were resized.
        self.other_sizes: set[tuple[int, int]] = set()
        self.files: dict[str, list[Path]] = defaultdict(list)
        for path in list_folder(folder):
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir():
                self.files[path.stem.lower()].append(path)
        missing = sorted(name for name in map(task.name, task.pairs) if name not in self.files)
        if missing:
            fix = (
                "Add an image of each name."
                if len(missing) < len(task.pairs)
                else "Give the images' own folder, and the settings and --split that `data pairs` had."
            )
            raise RelightError(
                f"{folder} lacks {len(missing)} of {len(task.pairs)} predictions: {short_list(missing)}. {fix}"
            )
        self._check_range(folder)
        by_encoding: dict[tuple[str, bool], list[Pair]] = defaultdict(list)
        for pair in task.pairs:
            by_encoding[self._encoding_of(pair)].append(pair)
        for (name, is_guess), pairs in by_encoding.items():
            if is_guess:
                self._check_guess(folder, name, pairs)
        #: How the files were read: `linear`, `srgb` or `profile`, joined by + where they differ.
        self.used_encoding = "+".join(sorted({name for name, _ in by_encoding}))

    def __call__(self, pairs: Sequence[Pair]) -> Tensor:
        """(len(pairs), 3, H, W), linear."""
        return torch.stack([self._read(pair) for pair in pairs])

    def _check_range(self, folder: Path) -> None:
        """Scores are taken on values clamped to 0..1, which would hide another scale."""
        low, high = _PLAUSIBLE
        outliers, darkest, lightest = {}, 0.0, 0.0
        for pair in self.task.pairs:
            image = self._read(pair)
            outliers[self._file(pair)] = float(((image < low) | (image > high)).float().mean())
            darkest, lightest = min(darkest, float(image.min())), max(lightest, float(image.max()))
        worst = max(outliers, key=outliers.__getitem__)
        too_many = (
            sum(outliers.values()) > _MAX_OUTLIERS * len(outliers) or outliers[worst] > _MAX_OUTLIERS_IN_ONE
        )
        if too_many or 0 < lightest < _DIMMEST_WHITE:
            raise RelightError(
                f"The predictions in {folder}, such as {worst.name}, run from {darkest:.3g} to {lightest:.3g}. "
                "Save them with 0 as black, and as white 1 or an integer's largest value: take (x + 1) / 2 for "
                "floats of −1..1 and x / 255 for 0..255, or clamp what merely overshoots."
            )

    def _encoding_of(self, pair: Pair) -> tuple[str, bool]:
        """The encoding by which a pair's file is read, and whether only its depth speaks for that."""
        if self.encoding != "auto":
            return self.encoding, False
        path = self._file(pair)
        header = read_header(path)
        if (space := tagged_space(path, header)) is None:
            return "srgb" if header.is_8_bit else "linear", True
        return {SRGB: "srgb", LINEAR: "linear"}.get(space, "profile"), False

    def _check_guess(self, folder: Path, guess: str, pairs: Sequence[Pair]) -> None:
        """Compare the spread of brightness over all pairs with the targets'.

        Errors pixel by pixel would not tell: a weak method often scores better when it is read too dark.
        """
        predicted, true = [], []
        for pair in pairs:
            guidance = scoring_batch([pair], self.task.data.dataset.config).guidance
            target = guidance["image"][0]
            counts = (guidance.get("mask", torch.ones(1))[0] > 0.5).expand_as(target)
            step = int(counts.sum()) // _SAMPLES | 1
            predicted.append(self._read(pair)[counts][::step].clamp(0, 1))
            true.append(target[counts][::step].clone())
        if not any(map(len, true)):
            return
        levels, wanted = (_quantiles(torch.cat(values)) for values in (predicted, true))
        other, convert = ("linear", linear_to_srgb) if guess == "srgb" else ("srgb", srgb_to_linear)
        error, other_error = (float((each - wanted).abs().mean()) for each in (levels, convert(levels)))
        share = _SHARE_LEFT if read_header(self._file(pairs[0])).is_integer else _SHARE_LEFT_OF_FLOATS
        if other_error < min(share * error, error - _MIN_GAIN):
            raise RelightError(
                f"{len(pairs)} predictions in {folder} have no colour tag. By their depth they are {guess}, but read "
                f"as {other} their brightness is much nearer to the targets' ({other_error:.3f} off, against "
                f"{error:.3f}). Say which they are: --encoding {other} or --encoding {guess}."
            )

    def _file(self, pair: Pair) -> Path:
        path, *others = self.files[self.task.name(pair)]
        if others:
            raise RelightError(f"Both {path} and {others[0].name} predict one pair. Remove one.")
        return path

    def _read(self, pair: Pair) -> Tensor:
        path = self._file(pair)
        image = read_image(path, self.encoding)
        height, width = self.task.data.dataset.config.crop_size
        _, rows, columns = image.shape
        if (rows, columns) == (height, width):
            return image
        sizes = f"{path} is {columns}×{rows}, but the pairs are {width}×{height}."
        if not self.may_resize:
            raise RelightError(f"{sizes} Pass --resize, or give the data.size that `data pairs` had.")
        # Rounding a side to whole pixels, at either size, changes the proportions by less than this.
        if abs(columns * height - rows * width) > (max(rows, columns) + max(height, width)) / 2:
            raise RelightError(f"{sizes} --resize keeps the proportions, so crop it to the input's framing.")
        self.other_sizes.add((rows, columns))
        if rows >= height and columns >= width:
            return resize(image, (height, width))  # as the targets were shrunk
        return F.interpolate(image[None], (height, width), mode="bicubic", antialias=True)[0]


def _quantiles(values: Tensor) -> Tensor:
    """`torch.quantile` refuses large tensors."""
    return values.sort().values[(_QUANTILES * (len(values) - 1)).long()]
