"""Scoring the photo pipeline on real faces."""
