"""Picture files, colour and resampling."""
