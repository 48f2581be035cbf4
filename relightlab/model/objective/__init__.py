"""Losses and metrics, bound to a model."""
