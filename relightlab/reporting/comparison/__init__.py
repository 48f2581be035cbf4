"""Comparing finished runs, from their folders alone."""

from relightlab.reporting.comparison.api import RunComparison, compare

__all__ = ["RunComparison", "compare"]
