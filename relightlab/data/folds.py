"""Cross-validation: the splits of one fold."""

from relightlab.errors import RelightError
from relightlab.utils.files import digest


def divide_for_fold(usual: dict[str, list[str]], fold: int, folds: int) -> dict[str, list[str]]:
    """Divide the subjects of the `usual` splits so that each is tested in one of the folds 1 to `folds`.

    They are shuffled by their names and cut into blocks. The usual validation subjects come last, so that they go on
    validating until their own block is tested: settings that were tuned on them are then tuned on nobody else.
    """
    order = [*sorted(usual["train"] + usual["test"], key=digest), *sorted(usual["val"], key=digest)]
    if folds < 2 or fold > folds:
        raise RelightError(
            f"data.test_fold is [{fold}, {folds}]. Write the fold and then the number of folds, at least 2: [1, 4]."
        )
    if folds > len(order) or len(order) * (folds - 1) // folds < 2:
        raise RelightError(
            f"{len(order)} subjects cannot be divided into {folds} folds, since each fold needs one to test, one to "
            "validate and one to train. Change the number of folds, or add subjects."
        )
    start, stop = (len(order) * edge // folds for edge in (fold - 1, fold))
    others = order[:start] + order[stop:]
    training = len(others) - max(1, min(len(usual["val"]), len(others) // 2))
    return {
        "train": sorted(others[:training]),
        "val": sorted(others[training:]),
        "test": sorted(order[start:stop]),
    }
