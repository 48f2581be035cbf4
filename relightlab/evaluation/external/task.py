"""What `data pairs` and `score` must agree on: the settings, the pairs, and the name of each pair's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from relightlab.config.experiment import load_experiment
from relightlab.config.loading import SHIPPED, parse_overrides
from relightlab.config.schema import Experiment
from relightlab.data.pairs import Pair
from relightlab.data.splits import Splits
from relightlab.errors import RelightError, suggest
from relightlab.evaluation.scores import spread
from relightlab.registry import Registry
from relightlab.utils.files import digest

_SPLITS = ("val", "test")
_KEYS = ("data", "eval", "preset", "name", "method", "seed", "wandb")


@dataclass
class Task:
    """The pairs of one split that these settings score."""

    settings: Experiment
    data: Splits
    split: str

    @classmethod
    def usual(cls, overrides: Sequence[str], split: str, registry: Registry, preset: str | None) -> "Task":
        """By the protocol that the shipped experiments have under the same overrides."""
        if split not in _SPLITS:
            raise RelightError(f"There is no split `{split}` to score. {suggest(split, _SPLITS)}")
        for key in sorted(parse_overrides(overrides).keys() - set(_KEYS)):
            raise RelightError(f"`{key}` has no effect on an outside method. {suggest(key, _KEYS)}")
        settings = load_experiment(
            SHIPPED / "base.yaml", [*overrides, f"eval.splits=[{split}]"], registry, preset
        )
        return cls(settings, Splits(settings.data.create()), split)

    @cached_property
    def pairs(self) -> list[Pair]:
        return spread(self.data.pairs(self.split), self.settings.eval.max_pairs)

    def name(self, pair: Pair) -> str:
        """A digest, so that it tells nothing of the target, and predictions of other pairs are not found."""
        entry, settings, maps = pair.entry, self.data.dataset.config, self.data.scored_maps
        frames = [pair.source_name, pair.target_name]
        frames += [maps.fingerprint, settings.hold_out_lights] if maps else []
        # The letter keeps a spreadsheet or a CSV reader from taking the digest for a number.
        return "p" + digest(entry.content, entry.capture.name, frames, settings.margin)[:15]
