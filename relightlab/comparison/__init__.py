"""Comparing finished runs, from their folders alone."""

from relightlab.comparison.result import RunComparison, compare

__all__ = ["RunComparison", "compare"]
