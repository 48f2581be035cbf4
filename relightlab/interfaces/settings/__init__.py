"""Typed settings, presets, and plain trees of them."""
