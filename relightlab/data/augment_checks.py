"""Before the first step: whether a run's guidance can follow its augmentation."""

from collections.abc import Collection, Sequence

from relightlab.data.augment import Augmenter
from relightlab.data.cache import CachedCapture
from relightlab.data.pairs import read_pair
from relightlab.errors import RelightError


def check_augmentation(
    entry: CachedCapture, wanted: Collection[str], augmenters: Sequence[Augmenter]
) -> None:
    """Refuse an augmentation that would make the guidance false. One capture stands for all."""
    wanted = set(wanted).union(*(augmenter.needs_guidance for augmenter in augmenters))
    sample, specs = read_pair(entry, 0, entry, 0, wanted, aligned=False)
    for augmenter in augmenters:
        augmenter.check(sample, specs)
    for name, spec in specs.items():
        is_mixed = entry.dataset.config.augment.mix and name.replace("source_", "frame/", 1) in entry.keys
        if is_mixed and spec.role in ("light", "other", "mask") and not spec.light_invariant:
            raise RelightError(
                f"The guidance `{name}` belongs to one light's frame, and only radiance has a sum over lights. Set "
                'data.augment.mix=0, or give its LayerSpec role="radiance" or light_invariant=True if that is so.'
            )
