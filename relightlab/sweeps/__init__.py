"""Sweeps: many experiments, settings and seeds from one file."""
