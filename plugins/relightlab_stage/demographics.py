"""Who is in the dataset: each subject's split, skin tone, sex and age group.

These follow from a subject's number alone, so adding subjects never moves one to another split. Within a
split, every 6 subjects in a row are balanced in each trait, and every 18 hold each combination once.
"""

from typing import NamedTuple

SKIN_TONES = ("I-II", "III-IV", "V-VI")  # after Fitzpatrick's types
SEXES = ("female", "male")
AGES = {"18-34": (18, 35), "35-54": (35, 55), "55-80": (55, 81)}
SPLITS = ("train", "val", "test")


class Traits(NamedTuple):
    """The groups that scores are reported by."""

    skin_tone: str
    sex: str
    age: str


def split_of(number: int) -> str:
    """Of every ten subjects, the second validates, the third tests and the rest train."""
    return {1: "val", 2: "test"}.get(number % 10, "train")


def traits_of(number: int) -> Traits:
    """The traits of a subject."""
    split = split_of(number)
    ten, place = divmod(number, 10)
    rank = 8 * ten + max(place - 2, 0) if split == "train" else ten
    rank += 6 * SPLITS.index(split)  # the splits start at different combinations
    return Traits(SKIN_TONES[rank % 3], SEXES[rank % 2], list(AGES)[(rank + rank // 6 + rank % 6 // 3) % 3])
