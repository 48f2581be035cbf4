"""Figures for a paper: the rows of a comparison, shown on the same pairs."""
