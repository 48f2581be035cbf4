"""Experiment files: reading, merging, presets and typed settings."""
