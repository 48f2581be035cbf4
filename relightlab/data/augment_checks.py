"""Before the first step: whether a run's guidance can follow its augmentation."""

from collections.abc import Collection, Sequence

from torch import Tensor

from relightlab.console import say
from relightlab.data.augment import possible
from relightlab.data.cache import CachedCapture
from relightlab.data.dataset import Augmentation
from relightlab.data.pairs import read_pair
from relightlab.data.specs import Specs
from relightlab.errors import RelightError


def check_augmentation(
    entries: Sequence[CachedCapture], wanted: Collection[str], options: Augmentation
) -> None:
    """Say what is left out, and refuse what would train on false guidance. The first capture stands for all."""
    entry = entries[0]
    sample, specs = read_pair(entry, 0, entry, 0, wanted, aligned=False)
    used = possible(options, specs)
    if left_out := [key for key, value in vars(used).items() if value != getattr(options, key)]:
        maps = ", ".join(f"`{name}`" for name, spec in specs.items() if spec.space == "uv")
        say(f"Guidance in UV space ({maps}) cannot follow data.augment's {', '.join(left_out)}: left out.")
    for name, spec in specs.items() if used.flip_horizontal or used.flip_vertical else ():
        if spec.space == "image" and spec.role == "other" and _holds_unit_vectors(sample[name]):
            raise RelightError(
                f"The guidance `{name}` holds unit vectors, which a flip must turn. Declare it in the `gives` of "
                f'its data set or of the part that predicts it: "{name.removeprefix("source_")}": '
                'LayerSpec(3, role="normal", signed=True). For vectors that do not turn, use role="geometry".'
            )
    if options.mix:
        _require_mixable(entry, specs)


def _holds_unit_vectors(picture: Tensor) -> bool:
    """Resizing shortens those at edges, and the background is often 0."""
    lengths = picture.norm(dim=0)
    return len(picture) == 3 and bool(
        picture.min() < 0 and (lengths[lengths > 0.1] - 1).abs().median() < 0.02
    )


def _require_mixable(entry: CachedCapture, specs: Specs) -> None:
    with entry.open() as file:
        keys = set(file.keys())
    for name in (name for name in specs if name.replace("source_", "frame/", 1) in keys):
        spec = specs[name]
        if spec.role in ("light", "other", "mask") and not spec.light_invariant:
            raise RelightError(
                f"The guidance `{name}` belongs to one lamp's frame, and only radiance has a sum over lamps. Set "
                'data.augment.mix=0, or give its LayerSpec role="radiance" or light_invariant=True if that is so.'
            )
