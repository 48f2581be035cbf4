"""The contract of an Augmenter."""

from collections.abc import Sequence

import torch

from relightlab.data.augment import augment
from relightlab.data.pairs import read_pair
from relightlab.data.rng import BatchRng
from relightlab.data.specs import SURFACE
from relightlab.data.splits import Splits
from relightlab.interfaces.layers import Layers
from relightlab.registry import Registry
from relightlab.testing.cases import ODD_SIZE, SIZE
from relightlab.testing.checker import Checker, allclose
from relightlab.testing.harness import splits_at
from relightlab.utils.rng import rng_state

_PAIRS, _CPU = 8, torch.device("cpu")


def check_augmenter(checker: Checker, data: Sequence[str], registry: Registry) -> None:
    for height, width in (SIZE, ODD_SIZE):
        with checker.case(f"at {height}×{width}"):
            guidance = dict.fromkeys(checker.create().needs_guidance)
            _check_on(checker, splits_at((height, width), data, guidance, registry))


def _check_on(checker: Checker, data: Splits) -> None:
    augmenter, entry = checker.create(), data["train"][0]
    wanted = {*SURFACE, *augmenter.needs_guidance}
    frames = [(index % len(entry), (index + 1) % len(entry)) for index in range(_PAIRS)]
    pairs = [read_pair(entry, source, entry, target, wanted, aligned=False) for source, target in frames]
    first, specs = pairs[0]
    augmenter.check(first, specs)

    def augmented(places: range) -> Layers:
        given = {name: torch.stack([pairs[place][0][name] for place in places]) for name in first}
        state = rng_state(_CPU)
        result = checker.call(augment, given, specs, [augmenter], BatchRng(0, 0, places))
        checker.require(
            rng_state(_CPU) == state,
            "it draws from a global generator, so a resumed run would differ. Draw from `rng` alone.",
        )
        for name, value in result.items():
            checker.require_finite(value, f"`{name}`")
        return result

    whole = augmented(range(_PAIRS))
    checker.require(
        allclose(whole, augmented(range(_PAIRS))),
        "it changes the same batch otherwise the next time, so a resumed run would differ. Keep no state.",
    )
    for place in range(_PAIRS):
        checker.require(
            allclose(
                augmented(range(place, place + 1)), {name: one[place, None] for name, one in whole.items()}
            ),
            "a pair's result depends on the others in its batch, so it would differ between ranks. Draw the "
            "same numbers for every pair, and choose with torch.where.",
        )
