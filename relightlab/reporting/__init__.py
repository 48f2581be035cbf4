"""Finished runs side by side: comparisons and figures."""
