"""Runs trials in the calling process, without Ray: `workers=0`."""
