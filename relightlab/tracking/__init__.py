"""Listeners that record a run: the local log and W&B."""
