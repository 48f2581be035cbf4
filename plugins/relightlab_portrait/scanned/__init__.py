"""A stage of scan-based heads that wear the skin, hair and clothes of real portraits."""
