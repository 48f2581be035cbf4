"""A dataset's captures, divided by subject."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, overload

import torch

from relightlab.console import say
from relightlab.data.cache import CachedCapture, cached, recipe
from relightlab.data.captures import Capture, Frames
from relightlab.data.dataset import Dataset
from relightlab.data.envmaps import Envmaps
from relightlab.data.fingerprints import Description, file_digests
from relightlab.data.folds import divide_for_fold
from relightlab.data.held_out import is_held_out
from relightlab.data.pairs import Pair, pairs_under_envmaps, scored_pairs
from relightlab.errors import RelightError, suggest
from relightlab.interfaces.revisions import code_of
from relightlab.utils.files import digest

SPLITS = ("train", "val", "test")


class Splits:
    """Lists and divides the captures at once; reads a split's pixels when it is first asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        listed = list(dataset.captures() or ())
        if not all(isinstance(capture, Capture) for capture in listed):
            raise RelightError(
                f"dataset {dataset.name}: captures() must return Capture(subject, name) objects."
            )
        self._listed = sorted(listed, key=lambda capture: capture.name)
        if not self._listed:
            paths = [(key, path) for key, path in vars(dataset.config).items() if isinstance(path, Path)]
            absent = [
                f": data.{key} is {path}, which does not exist" for key, path in paths if not path.exists()
            ]
            raise RelightError(
                f"The dataset `{dataset.name}` has no captures{''.join(absent[:1])}. Check its settings."
            )
        name, count = Counter(capture.name for capture in self._listed).most_common(1)[0]
        if count > 1:
            raise RelightError(f"The dataset `{dataset.name}` has {count} captures named {name}. Rename one.")
        everyone = sorted({capture.subject for capture in self._listed})
        self.subjects = _divide(dataset, everyone) | {"all": everyone}
        self._ready: dict[str, list[CachedCapture]] = {}
        self._pairs: dict[str, list[Pair]] = {}

    def captures(self, split: str) -> list[Capture]:
        subjects = set(self.subjects[split])
        return [capture for capture in self._listed if capture.subject in subjects]

    def prepare(self, splits: Iterable[str]) -> None:
        """Read several splits under one progress bar."""
        wanted = {split: set(self.subjects[split]) for split in splits if split not in self._ready}
        for split, subjects in wanted.items():
            if not subjects:
                cached(self.dataset, self._listed[:1])[0].require_lights()
                raise RelightError(
                    f"The {split} split has no subjects (the data has {len(self.subjects['all'])}). Training "
                    f"needs at least three, one for each split; choose them with data.{split}=[NAME]."
                )
        anyone = set().union(*wanted.values())
        reduced = set(self.subjects["train"]) if self.dataset.config.hold_out_lights else set()
        entries = cached(
            self.dataset, [capture for capture in self._listed if capture.subject in anyone], reduced
        )
        strength = entries[0].lights().norm(dim=1).median() if entries and not entries[0].is_photo else 1
        if not 0.05 < strength < 20:
            say(
                f"The lights of {entries[0].capture.name} have a length of {strength:.3g}. A light is its direction "
                "times its intensity, and models expect that near 1: scale positions to unit length."
            )
        for split, subjects in wanted.items():
            self._ready[split] = [entry for entry in entries if entry.capture.subject in subjects]

    def __getitem__(self, split: str) -> list[CachedCapture]:
        if split not in self._ready:
            self.prepare([split])
        return self._ready[split]

    @cached_property
    def scored_maps(self) -> Envmaps | None:
        source = self.dataset.config.envmaps
        return Envmaps(source, "data.envmaps") if source else None

    @cached_property
    def training_maps(self) -> Envmaps | None:
        options = self.dataset.config.augment
        is_used = options.target_mix and options.target_maps
        return Envmaps(options.target_maps, "data.augment.target_maps") if is_used else None

    def describe_maps(self) -> dict[str, Any]:
        """Return what scoring under environment maps adds to the protocol."""
        if self.scored_maps is None:
            return {}
        settings, maps = self.dataset.config, self.scored_maps
        described = {"count": len(maps.maps), "fingerprint": maps.fingerprint}
        return {
            "envmaps": described
            | {"rotations": settings.envmap_rotations, "sources": settings.envmap_sources}
        }

    def pairs(self, split: str) -> list[Pair]:
        """Return the pairs on which a split is scored."""
        self[split][0].require_lights()
        if split not in self._pairs:
            self._pairs[split] = [pair for entry in self[split] for pair in self._pairs_of(entry)]
        if not self._pairs[split]:
            raise RelightError(
                f"No light of the {split} split lies in the held-out patches. Set data.hold_out_lights=false."
            )
        return list(self._pairs[split])

    def _pairs_of(self, entry: CachedCapture) -> list[Pair]:
        settings, lights = self.dataset.config, entry.lights()
        usable = (
            is_held_out(lights) if settings.hold_out_lights else torch.ones(len(lights), dtype=torch.bool)
        )
        if self.scored_maps is None or not usable.any():
            frames = usable.nonzero()[:, 0].tolist()
            return [pair for pair in scored_pairs([entry], settings.pair_offsets) if pair.target in frames]
        targets = self.scored_maps.targets(lights, settings.envmap_rotations, usable)
        return pairs_under_envmaps(entry, targets, settings.envmap_sources)

    def describe(self, split: str) -> Description:
        """Return the split's subjects and a fingerprint of its content, which does not depend on where it lies."""
        entries, code = self[split], code_of(type(self.dataset))

        def over(part: Callable[[CachedCapture], str]) -> str:
            return digest([(entry.capture.name, entry.frame_names, part(entry)) for entry in entries])

        def as_in_format_1(entry: CachedCapture) -> str:
            known = entry.capture.format_1
            return digest(known[0], file_digests(known[1])) if known else entry.source

        fingerprint, aliases = over(lambda entry: entry.content), {}
        if code.get("revision", 1) > 1:
            fingerprint = digest(fingerprint, code)
        elif (former := over(as_in_format_1)) != fingerprint:
            aliases["format_1"] = former
        if "hash" in code:
            aliases["recipe"] = over(lambda entry: recipe(self.dataset, entry.capture, entry.source))
            aliases |= {"file": code["file"]} if "file" in code else {}
        described = {"subjects": self.subjects[split], "fingerprint": fingerprint}
        return described | ({"aliases": aliases} if aliases else {})


class LazyFrames(Sequence[Frames]):
    """Captures that are read one at a time, as `prepare` steps through them."""

    def __init__(self, entries: Sequence[CachedCapture]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> Frames: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyFrames": ...
    def __getitem__(self, index: int | slice) -> "Frames | LazyFrames":
        return LazyFrames(self._entries[index]) if isinstance(index, slice) else self._entries[index].frames()


def _divide(dataset: Dataset, everyone: list[str]) -> dict[str, list[str]]:
    """Take the dataset's own split, except that a subject whom the user names goes where the user says."""
    chosen = {split: names for split in SPLITS if (names := getattr(dataset.config, split)) is not None}
    for split, names in chosen.items():
        for name in sorted(set(names) - set(everyone)):
            raise RelightError(
                f"data.{split} names `{name}`, who is not in the data. {suggest(name, everyone)}"
            )
    taken = {name for names in chosen.values() for name in names}
    own = dataset.split(everyone)
    subjects = {split: sorted(set(chosen.get(split, set(own[split]) - taken))) for split in SPLITS}
    for first, second in combinations(SPLITS, 2):
        if shared := sorted(set(subjects[first]) & set(subjects[second])):
            raise RelightError(
                f"The {first} and {second} splits share {', '.join(shared)}. Keep each subject in one split."
            )
    return divide_for_fold(subjects, *dataset.config.test_fold) if dataset.config.test_fold else subjects
