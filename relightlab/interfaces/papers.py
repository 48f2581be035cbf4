"""The paper that a component comes from, and its wording in a citation."""

from dataclasses import dataclass
from typing import Any

#: The attributes in which a component names papers.
CITING = ("paper", "builds_on")


@dataclass(frozen=True)
class Paper:
    """A publication, for a component's `paper` or `builds_on`. `str` gives its full citation.

    Example:
        >>> from relightlab import Paper
        >>> print(Paper("Doe, Jane and Roe, Richard", "Soft Shadows", "CVPR", 2026))
        Jane Doe and Richard Roe (2026). Soft Shadows. CVPR.
    """

    #: As in BibTeX: `"Doe, Jane and Roe, Richard"`.
    authors: str
    title: str
    #: The conference or journal.
    venue: str
    year: int

    @property
    def names(self) -> list[tuple[str, str]]:
        """Each author's given and family names. A name without a comma is all family name."""
        parted = (name.partition(",") for name in self.authors.split(" and "))
        return [(given.strip(), family.strip()) for family, _, given in parted]

    @property
    def short(self) -> str:
        """Such as `Doe and Roe 2026`, or with more authors `Doe et al. 2026`."""
        families = [family for _, family in self.names]
        authors = " and ".join(families) if len(families) < 3 else f"{families[0]} et al."
        return f"{authors} {self.year}"

    def __str__(self) -> str:
        *others, last = (" ".join(name).strip() for name in self.names)
        authors = f"{', '.join(others)} and {last}" if others else last
        return f"{authors} ({self.year}). {self.title}. {self.venue}."


def as_papers(declared: object) -> list[Paper] | None:
    """Return a paper or a tuple of papers as a list, and None for anything else."""
    papers: list[Any] = list(declared) if isinstance(declared, tuple) else [declared]
    return papers if all(map(_is_paper, papers)) else None


def _is_paper(value: object) -> bool:
    return (
        isinstance(value, Paper)
        and isinstance(value.year, int)
        and all(isinstance(text, str) for text in (value.authors, value.title, value.venue))
    )
