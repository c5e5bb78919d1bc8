"""Samplers, which choose the configuration of a new trial."""
