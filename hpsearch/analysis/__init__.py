"""Numbers from a study's record, as pandas frames."""
