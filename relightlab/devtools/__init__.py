"""Tools for those who write plugins and the manual."""
