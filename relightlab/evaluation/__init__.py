"""Scores, images and reports."""
