"""The library's own errors. The command line prints them as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMES = 24


class RelightError(Exception):
    """Something that the user can put right. The message names the file or key, and the fix.

    Example:
        >>> import relightlab
        >>> try:
        ...     relightlab.run("ours_dssim", ["train.stpes=5"])
        ... except relightlab.RelightError as error:
        ...     print(error)
        There is no setting `train.stpes`. Did you mean `steps`?
    """


class Unavailable(RelightError):
    """A resource such as pretrained weights cannot be had. Training stops; a metric is recorded as missing.

    Example:
        >>> from relightlab import RelightError, Unavailable
        >>> isinstance(Unavailable("The weights cannot be downloaded. Set `weights` to a copy."), RelightError)
        True
    """


class Diverged(RelightError):
    """A loss or its gradient is no longer finite.

    Example:
        >>> import relightlab
        >>> from relightlab.errors import Diverged
        >>> settings = ["data.type=yale_b", "data.root=CroppedYale", "~eval.metrics.lpips"]
        >>> try:
        ...     relightlab.run("direct", [*settings, "losses.image.weight=1e300"], preset="smoke")
        ... except Diverged:
        ...     print("diverged")
        diverged
    """


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or all of them when none is near.

    Example:
        >>> from relightlab.errors import suggest
        >>> suggest("albdo", ["albedo", "normals"])
        'Did you mean `albedo`?'
    """
    by_lower = {choice.lower(): choice for choice in valid}
    if near := get_close_matches(name.lower(), by_lower, n=1, cutoff=0.6):
        return f"Did you mean `{by_lower[near[0]]}`?"
    names = sorted(by_lower.values())
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"Choose from: {', '.join(names[:_MOST_NAMES])}{more}." if names else "There is none to choose."
