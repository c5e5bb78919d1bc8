"""Files, locks, text, and loading users' code. Nothing here knows of searches."""
