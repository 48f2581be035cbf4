"""The listener that records a run in W&B, and its dashboard."""
