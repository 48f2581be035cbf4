"""Methods that are not ported: their inputs go out as files, and their predictions come back to be scored."""
