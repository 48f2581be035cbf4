"""Small helpers that know nothing of relighting."""
