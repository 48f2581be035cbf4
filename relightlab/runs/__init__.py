"""The run folder, its versions and its provenance."""
