"""Objectives: what is trained for each configuration."""
